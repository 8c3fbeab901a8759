"""Making and closing trampolines."""

import functools
import sys
from typing import Any

from jitprof._native import ffi, lib
from jitprof.authoring.trampolines import aarch64, x86_64_sysv, x86_64_windows
from jitprof.authoring.trampolines.layout import StackArguments
from jitprof.authoring.trampolines.signatures import CType, function_type
from jitprof.authoring.virtual import VirtualFunction
from jitprof.base import host
from jitprof.core.native_calls import Handle, check, word
from jitprof.errors import UsageError

# A target may be a callback, whose code is freed with it.
_open: set["Trampoline"] = set()


class Trampoline(Handle):
    """Call `address` in place of the target. It lasts until closed, even if this is dropped."""

    def __init__(self, address: int, function: VirtualFunction, target: object) -> None:
        self.address = address
        self._function = function
        self._target = target
        _open.add(self)

    def close(self) -> None:
        """Give the address up for reuse. Calls that are under way return as usual."""
        try:
            _open.remove(self)  # atomic, so only one of two racing threads closes it
        except KeyError:
            return
        check(lib.jitprof_close_trampoline(ffi.cast("void *", self.address)))

    release = close

    def __repr__(self) -> str:
        closed = "" if self in _open else ", closed"
        return f"<Trampoline {self._function.name!r} at {self.address:#x}{closed}>"


def trampoline(function: VirtualFunction, target: object, signature: str | CType) -> Trampoline:
    """An address that forwards its calls to `target`, under a frame that shows as `function`.

    `target` is an address, or a function pointer of cffi or ctypes. `signature` is C such as
    "double(double, int)", or a cffi function type, which can have structs in it.
    """
    if not isinstance(function, VirtualFunction):
        raise UsageError(f"a trampoline is named by a virtual_function(), not by {function!r}")
    size, alignment = stack_arguments(function_type(signature))
    address = check(lib.jitprof_make_trampoline(function.id, _pointer_to(target), size, alignment))
    return Trampoline(int(ffi.cast("uintptr_t", address)), function, target)


@functools.lru_cache(maxsize=1024)
def stack_arguments(function: CType) -> StackArguments:
    """What a call of this function type puts on the stack here. Raises `UsageError` if unknown."""
    if host.MACHINE == "aarch64":
        return aarch64.stack_arguments(function, is_apple=sys.platform == "darwin")
    if sys.platform == "win32":
        return x86_64_windows.stack_arguments(function)
    return x86_64_sysv.stack_arguments(function)


def _pointer_to(target: Any) -> Any:
    if isinstance(target, ffi.CData) and ffi.typeof(target).kind in ("function", "pointer"):
        return ffi.cast("void *", target)
    ctypes = sys.modules.get("ctypes")
    if ctypes and isinstance(target, ctypes._CFuncPtr | ctypes.c_void_p):
        target = ctypes.cast(target, ctypes.c_void_p).value or 0
    return ffi.cast("void *", word(target, "the target's address"))
