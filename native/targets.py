"""Which sources and flags make up a build. Run it from the checkout's root.

A file's path says which platforms build it, by the words below: `clock_linux.c`, `x86_64/decode.c`.
A file with none of them is built everywhere. `PREFIXabsent.c` is the fallback for the platforms
that build no other file whose path starts with PREFIX.
"""

import os
import platform
import re
import sys
from pathlib import Path
from typing import NamedTuple

SYSTEMS = {
    "linux": {"linux", "posix"},
    "macos": {"macos", "posix", "suspending"},
    "windows": {"windows", "suspending"},
}
MACHINES = {"x86_64", "aarch64"}

# Folders that only some platforms build.
FOLDERS = {
    "gdb_jit": {"linux"},
    "luajit": {"linux", "x86_64"},
    "macho": {"macos"},
    "pe": {"windows"},
    "perf_export": {"linux"},
    "perf_files": {"linux"},
    "v8": {"linux"},
    "verify": {"linux", "x86_64"},
}
# This goes into the extension module, so that the core has no Python in it.
_MODULE_FOLDER = "native/runtimes/cpython/"
# The reader's own extension module, which needs no core.
_TREES_FOLDER = "native/trees/"
_FALLBACK = "absent.c"

_PLATFORM_WORDS = MACHINES.union(*SYSTEMS.values())
_WORD = re.compile(r"x86_64|[a-z0-9]+")


class Target(NamedTuple):
    system: str
    machine: str

    @property
    def library(self) -> str:
        """The file name of the core."""
        return {"linux": "libjitprof.so", "macos": "libjitprof.dylib", "windows": "jitprof.dll"}[
            self.system
        ]

    def core_sources(self, root: Path = Path()) -> list[str]:
        """The sources of libjitprof, in the checkout at `root`."""
        modules = _MODULE_FOLDER, _TREES_FOLDER
        core = (path for path in self._sources(root) if not path.startswith(modules))
        return [(root / path).as_posix() for path in core]

    def module_sources(self) -> list[str]:
        """The sources of `jitprof._native`, apart from the one that cffi generates."""
        return [path for path in self._sources(Path()) if path.startswith(_MODULE_FOLDER)]

    def trees_sources(self) -> list[str]:
        """The sources of `jitprof._trees`."""
        return [path for path in self._sources(Path()) if path.startswith(_TREES_FOLDER)]

    def compiler_flags(self, is_msvc: bool = False) -> list[str]:
        is_strict = bool(os.environ.get("JITPROF_WERROR"))
        if is_msvc:
            quiet = ["/D_CRT_SECURE_NO_WARNINGS", "/D_CRT_NONSTDC_NO_WARNINGS"]
            return ["/std:c11", "/experimental:c11atomics", "/O2", "/utf-8", *quiet]
        flags = ["-std=gnu11", "-O2", "-Wall", "-Wextra", *["-Werror"] * is_strict]
        if self.system == "linux":
            flags.append("-D_GNU_SOURCE=1")
        # GCC 12 takes MinGW's NtCurrentTeb for a read through a null pointer.
        return [*flags, "-Wno-array-bounds" if self.system == "windows" else "-fvisibility=hidden"]

    def core_linker_flags(self, is_msvc: bool = False) -> list[str]:
        if self.system == "windows":
            return [] if is_msvc else ["-static-libgcc"]
        if self.system == "macos":
            return [f"-Wl,-install_name,@rpath/{self.library}", BIND_AT_LOAD_ON_MACOS]
        # Its signal handler and fork hooks must outlive any dlclose.
        return [*_BIND_AT_LOAD, f"-Wl,-soname,{self.library}", "-Wl,-z,nodelete", *_OWN_HEAP]

    def module_linker_flags(self, is_msvc: bool = False) -> list[str]:
        if self.system == "windows":  # Python looks for a module's libraries beside it
            return [] if is_msvc else ["-static-libgcc"]
        if self.system == "macos":
            return ["-Wl,-rpath,@loader_path", BIND_AT_LOAD_ON_MACOS]
        return [*_BIND_AT_LOAD, "-Wl,-rpath,$ORIGIN"]

    @property
    def core_libraries(self) -> list[str]:
        windows = ["advapi32", "synchronization"]
        return {"linux": ["dl", "m"], "macos": [], "windows": windows}[self.system]

    def _sources(self, root: Path) -> list[str]:
        found = {path.relative_to(root).as_posix() for path in root.glob("native/**/*.[cS]")}
        fallbacks = {path for path in found if path.endswith(_FALLBACK)}
        words = SYSTEMS[self.system] | {self.machine}
        built = [path for path in found - fallbacks if _needs(path) <= words]
        for fallback in sorted(fallbacks):
            if not any(path.startswith(fallback.removesuffix(_FALLBACK)) for path in built):
                built.append(fallback)
        return sorted(built)


CORE_DEFINES = ["-DJITPROF_PRIVATE_BUILDING"]

# Lazy binding would run the loader inside the signal handler.
_BIND_AT_LOAD = ["-pthread", "-Wl,-z,now"]
# See os/allocator_linux.c.
_OWN_HEAP = [
    f"-Wl,--wrap={name}" for name in ("malloc", "calloc", "realloc", "free", "strdup", "qsort")
]
BIND_AT_LOAD_ON_MACOS = "-Wl,-bind_at_load"


def _needs(path: str) -> set[str]:
    named = _PLATFORM_WORDS.intersection(_WORD.findall(path))
    return named | FOLDERS.get(Path(path).parent.name, set())


def this_machine() -> Target:
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    # On a Mac, ARCHFLAGS is how a build is asked for the other architecture.
    asked = set(re.findall(r"-arch +(\S+)", os.environ.get("ARCHFLAGS", "")))
    if len(asked) > 1:
        raise SystemExit("jitprof builds for one architecture at a time, but ARCHFLAGS names more")
    name = asked.pop() if asked else platform.machine().lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(name, name)
    if (
        system not in SYSTEMS
        or machine not in MACHINES
        or (system, machine) == ("windows", "aarch64")
    ):
        raise SystemExit(f"jitprof does not run on {system} {name}; see docs/limits.md")
    return Target(system, machine)
