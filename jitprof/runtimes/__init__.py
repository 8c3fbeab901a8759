"""One file or folder for each runtime, with all that jitprof knows of it.

Its `RUNTIME` is the table that readers consult; see table.py and lookup.py. Its adapter registers
code as any JIT author would. That is a function `install(module)`, in the same file or in the
folder's `adapter.py`. It is called once with each module that is listed below, as soon as the
program has imported that, and may return a `Follower`. An adapter stays installed: between profiles
it only keeps track, which costs less than finding everything again at the next start.
"""

import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol

from jitprof.base import host
from jitprof.base.paths import slashed
from jitprof.core.hooks import ImportWatcher
from jitprof.errors import warn_on_failure, warn_once

if TYPE_CHECKING:
    from collections.abc import Callable, Collection

    from jitprof.recording.modules import Module
    from jitprof.runtimes.table import Runtime

RUNTIMES: dict[str, tuple[str, ...]] = {
    "numba": ("numba.core.dispatcher",),  # first, since it names what llvmlite loads
    "llvmlite": tuple(f"llvmlite.binding.{x}" for x in ("ffi", "executionengine", "orcjit")),
    "luajit": ("lupa.luajit20", "lupa.luajit21"),
    "wasmtime": ("wasmtime",),
    "jax": ("jax._src.interpreters.pxla",),
    "v8": ("py_mini_racer._dll",),
    "bindings": (),
    "numpy": (),
    "openblas": (),
    "openmp": (),
    "tbb": (),
}
"""The name of each runtime's file or folder, with the modules that its adapter waits for."""


class Follower(Protocol):
    """The part of an adapter that defers its work while nothing is attached."""

    def resume(self) -> None: ...
    def pause(self) -> None: ...


class choices:
    """What the user has asked of the adapters."""

    recompiles_cached = False
    """Whether to compile again, for its lines, a function that only the user's cache has."""
    run_id = os.urandom(16).hex()
    """Shared by the processes of one run, which may load what another of them has compiled."""


_RUNTIME_OF_PACKAGE = {x.partition(".")[0]: key for key, names in RUNTIMES.items() for x in names}

module_finders: "list[Callable[[Collection[str], Collection[str]], list[Module]]]" = []
"""Adapters add theirs. Each takes the symbols of all sampled code, and those of hot code."""

_followers: list[Follower] = []
_users: set[str] = set()


def is_recording() -> bool:
    """Whether a profiler is attached."""
    return "profiler" in _users


def wants_lines() -> bool:
    """Whether code that is compiled now should get line tables."""
    return not _users.isdisjoint(("profiler", "lines"))


def attach(user: str = "profiler") -> None:
    """Register the code of every runtime that the program has loaded, or loads from now on."""
    _users.add(user)
    _imports.start()
    _resume()


def detach(user: str = "profiler") -> None:
    """Once the last user has left, defer registering new code until the next `attach`."""
    _users.discard(user)
    _warn_of_unfollowed_lists()
    if not _users:
        _imports.stop()
        for follower in _followers:
            follower.pause()


def compiler_versions() -> dict[str, str]:
    """The version of each `compiler_package` that the program has imported."""
    imported = (each for each in _RUNTIME_OF_PACKAGE if each in sys.modules and _is_compiler(each))
    found = {each: getattr(sys.modules[each], "__version__", None) for each in imported}
    return {each: version for each, version in found.items() if isinstance(version, str)}


def is_compiler_source(file: str) -> bool:
    """Whether a file is part of an installed `compiler_package`."""
    packages = (part.partition("/")[0] for part in slashed(file).split("-packages/")[1:])
    return any(map(_is_compiler, packages))


def table_of(runtime: str) -> "Runtime":
    """The table of one of `RUNTIMES`."""
    table: Runtime = _load(runtime).RUNTIME
    return table


def part_of(runtime: str, part: str) -> Any:
    """Import a module of a runtime's folder. A runtime that is one file has all its parts there."""
    home = _load(runtime)
    return _load(f"{runtime}.{part}") if hasattr(home, "__path__") else home


def _is_compiler(package: str) -> bool:
    """It loads no table but that of the package's own runtime."""
    runtime = _RUNTIME_OF_PACKAGE.get(package)
    return runtime is not None and table_of(runtime).compiler_package == package


def _load(name: str) -> Any:
    return __import__(f"{__name__}.{name}", fromlist=["__name__"])


def _install(runtime: str, module: ModuleType) -> None:
    with warn_on_failure(f"cannot follow {runtime}, so its code will show in less detail"):
        table = table_of(runtime)
        if not _runs_on(table.platform):
            warn_once(
                f"{table.name}'s generated code will show as unknown: "
                f"it is named only on {table.platform}"
            )
        elif follower := part_of(runtime, "adapter").install(module):
            _followers.append(follower)


def _runs_on(platform: str | None) -> bool:
    if sys.platform == "linux":
        return platform != "Linux x86-64" or host.MACHINE == "x86_64"
    return platform is None


def _resume() -> None:
    for follower in _followers:
        follower.resume()


def _warn_of_unfollowed_lists() -> None:
    from jitprof._native import ffi, lib  # readers import this module, and need no native core

    text = ffi.new("char[]", 1024)
    while lib.jp_gdb_take_refusal(text, len(text)):
        library = os.fsdecode(ffi.string(text))
        warn_once(f"code shows as unknown if it came from {library}")


_imports = ImportWatcher(_install, after_arrivals=_resume)
_imports.await_modules(RUNTIMES)
