"""One adapter per runtime. Each registers code as any JIT author would.

An adapter is a module with an `install()`, which is called once, when the program has imported the
runtime. It stays installed: between profiles it only keeps track, which costs less than finding
everything again at the next start.

An adapter may wait for several modules, and is installed when the first has arrived. If it has a
`meet(module)`, that is then called with each of them as it arrives, the first included.
"""

import os
import sys
from types import ModuleType
from typing import Protocol

from jitprof._native import ffi, lib
from jitprof.base import host
from jitprof.core.hooks import ImportWatcher, surviving
from jitprof.errors import warn_once


class Follower(Protocol):
    """The part of an adapter that has work to put off while no profiler runs."""

    def resume(self) -> None: ...
    def pause(self) -> None: ...


_IS_LINUX = sys.platform == "linux"
_IS_LINUX_X86_64 = _IS_LINUX and host.MACHINE == "x86_64"

# Each adapter, by the module that it waits for. Numba comes first: it names what llvmlite loads.
_awaited = {
    "numba.core.dispatcher": "numba.adapter",
    "llvmlite.binding.ffi": "llvmlite.listed",
    "lupa.luajit20": "luajit.adapter",
    "lupa.luajit21": "luajit.adapter",
    "wasmtime": "wasmtime.adapter",
    "llvmlite.binding.orcjit": "llvmlite.jitlink" if _IS_LINUX_X86_64 else "llvmlite.unlisted_orc",
    "jax._src.interpreters.pxla": "jax.adapter",
    "py_mini_racer._dll": "v8.adapter",
}
_AWAITED_ON_MACOS = {
    "llvmlite.binding.executionengine": "llvmlite.mcjit",
    "llvmlite.binding.orcjit": "llvmlite.mcjit",
}
if sys.platform == "darwin":
    del _awaited["llvmlite.binding.ffi"]
    _awaited |= _AWAITED_ON_MACOS
# The adapters that this platform lacks, each with its runtime's name and where it is followed.
_LACKING = {
    adapter: (name, where)
    for adapter, name, where, is_here in (
        ("luajit.adapter", "LuaJIT", "Linux x86-64", _IS_LINUX_X86_64),
        ("v8.adapter", "V8", "Linux x86-64", _IS_LINUX_X86_64),
        ("wasmtime.adapter", "wasmtime", "Linux x86-64", _IS_LINUX_X86_64),
        ("jax.adapter", "JAX", "Linux", _IS_LINUX),
    )
    if not is_here
}
_installed: dict[str, object] = {}
_followers: list[Follower] = []
_users: set[str] = set()


class choices:
    """What the user has asked of the adapters."""

    recompiles_cached = False
    """Whether to compile again, for its lines, a function that only the user's cache has."""
    run_id = os.urandom(16).hex()
    """Shared by the processes of one run, which may load what another of them has compiled."""


def is_recording() -> bool:
    return "profiler" in _users


def wants_lines() -> bool:
    """Whether code that is compiled now should get line tables."""
    return not _users.isdisjoint(("profiler", "lines"))


def attach(user: str = "profiler") -> None:
    """Register the code of every runtime that the program has loaded, or loads from now on."""
    _users.add(user)
    # Installing takes long enough for another thread to finish importing a runtime.
    while _install_adapters():
        pass
    _imports.start()
    for follower in _followers:
        follower.resume()


def detach(user: str = "profiler") -> None:
    """Once the last user has left, put off registering new code until the next `attach`."""
    _users.discard(user)
    _tell_of_unfollowed_lists()
    if _users:
        return
    _imports.stop()
    for follower in _followers:
        follower.pause()


def _tell_of_unfollowed_lists() -> None:
    text = ffi.new("char[]", 1024)
    while lib.jp_gdb_take_refusal(text, len(text)):
        library = os.fsdecode(ffi.string(text))
        warn_once(f"code shows as unknown if it came from {library}")


def _install_adapters() -> bool:
    """Install the adapters whose runtime has arrived, and say whether there were any."""
    arrived = [module for module in list(_awaited) if is_imported(module)]
    for module in arrived:
        # Of two threads that get here, only one pops the name.
        if runtime := _awaited.pop(module, None):
            with surviving(f"cannot follow {runtime}, so its code will show in less detail"):
                _introduce(runtime, sys.modules[module])
    return bool(arrived)


def _introduce(runtime: str, module: ModuleType) -> None:
    if runtime in _LACKING:
        name, where = _LACKING[runtime]
        warn_once(f"{name}'s generated code will show as unknown: it is named only on {where}")
        return
    adapter = __import__(f"{__name__}.{runtime}", fromlist=["install"])
    claim = object()  # two threads may each bring a module of one runtime
    if _installed.setdefault(runtime, claim) is claim and (follower := adapter.install()):
        _followers.append(follower)
    if hasattr(adapter, "meet"):
        adapter.meet(module)


def is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and not getattr(module.__spec__, "_initializing", False)


def _on_import() -> None:
    if _install_adapters():
        for follower in _followers:
            follower.resume()


_imports = ImportWatcher(_on_import, _awaited)
