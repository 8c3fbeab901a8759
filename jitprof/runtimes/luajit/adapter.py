"""Starting native/runtimes/luajit, which does the work, and checking it against known code."""

import ctypes
import os
from types import ModuleType

from jitprof._native import ffi, lib
from jitprof.errors import warn_once

# A short loop is interpreted. By the end of a long one it is a trace with `inner` inlined in it,
# whose two tests put a snapshot on either side of the call.
_PROBE = b"""\
local capture = require("ffi").cast("void (*)(int)", ...)
local function inner(flags, i)
    if flags[i] < 2 then capture(flags[i]) end
    if flags[i + 1] > 2 then error() end
end
local function outer(flags, count)
    for i = 1, count do inner(flags, i) end
end
return function(count)
    local flags = {}
    for i = 1, count + 1 do flags[i] = i == count and 1 or 0 end
    jit.flush()
    outer(flags, count)
end
"""
_EXPECTED_BY_COUNT = {
    1: b"LuaJIT interpreter:0 probe:9:13 outer:7 inner:3 native",
    300: b"trace 1 of outer:7 probe:9:13 outer:7 inner:3 native",
}


def install(module: ModuleType) -> None:
    """Given one of lupa's builds of LuaJIT. One that fails the check is left alone."""
    mismatch: str | None = "it has not been checked"
    is_known = module.__name__ == "lupa.luajit21"
    try:
        mismatch = _follow(module) if is_known else "only LuaJIT 2.1 is known"
    finally:
        if mismatch and is_known:
            lib.jp_luajit_unfollow()
    if mismatch:
        warn_once(f"cannot follow {module.__name__}, so Lua functions will not show", mismatch)


def _follow(module: ModuleType) -> str | None:
    """Returns what is not as expected, if anything is."""
    library = ctypes.CDLL(module.__file__, os.RTLD_NOLOAD)
    if refusal := lib.jp_luajit_follow(ctypes.cast(library.lua_loadx, ctypes.c_void_p).value or 0):
        return os.fsdecode(ffi.string(refusal))
    # A state that the program has set would hide the VM's own.
    programs_state = lib.jitprof_set_state(lib.JITPROF_STATE_AUTOMATIC)
    try:
        seen = _misread_probe(module)
    finally:
        lib.jitprof_set_state(programs_state)
    return None if seen is None else f"its VM is not laid out as expected: a test read {seen!r}"


def _misread_probe(module: ModuleType) -> str | None:
    """None if known Lua code, in a VM of our own, is seen as it is. Otherwise what was seen."""
    capture = int(ffi.cast("uintptr_t", ffi.addressof(lib, "jp_luajit_probe_capture")))
    run = module.LuaRuntime().execute(_PROBE, capture, name="=probe")
    for count, expected in _EXPECTED_BY_COUNT.items():
        run(count)
        if (seen := ffi.string(lib.jp_luajit_probe_result())) != expected:
            return os.fsdecode(seen)
    return None
