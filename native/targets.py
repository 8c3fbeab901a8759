"""Which sources and flags make up a build. Run it from the checkout's root.

A file's path says whom it is for, by the words below: `clock_linux.c`, `x86_64/decode.c`. A file
with none of them is for everyone.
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

# Parts that only some platforms have, by the word that begins their files' or folder's name. The
# others build native/absent/PART.c.
PARTS = {
    "announced": {"linux"},
    "gdb": {"linux"},
    "jitlink": {"linux", "x86_64"},
    "jumps": {"linux"},
    "luajit": {"linux", "x86_64"},
    "perf": {"linux"},
    "protection": {"linux", "x86_64"},
    "v8": {"linux", "x86_64"},
    "verify": {"linux", "x86_64"},
}

# Readers of one system's unwind tables. They call no system, so tests build them anywhere.
TABLES = {"pe": {"windows"}, "macho": {"macos"}}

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
        found = [*root.glob("native/**/*.c"), *root.glob("trampolines/*.[cS]")]
        inside = (path.relative_to(root) for path in found)
        return sorted((root / path).as_posix() for path in inside if self._is_in_core(path))

    def module_sources(self) -> list[str]:
        found = Path("native/cpython").glob("*.c")
        return sorted(path.as_posix() for path in found if self._has(_named_in(path)))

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

    def _has(self, needs: set[str]) -> bool:
        return needs <= SYSTEMS[self.system] | {self.machine}

    def _is_in_core(self, path: Path) -> bool:
        folder = path.parent.name
        if folder == "absent":
            return not self._has(PARTS[path.stem])
        part = PARTS.get(folder) or PARTS.get(path.stem.partition("_")[0]) or TABLES.get(folder)
        return folder != "cpython" and self._has(_named_in(path) | (part or set()))


CORE_DEFINES = ["-DJITPROF_PRIVATE_BUILDING"]

# Lazy binding would run the loader inside the signal handler.
_BIND_AT_LOAD = ["-pthread", "-Wl,-z,now"]
# See allocator_linux.c.
_OWN_HEAP = [
    f"-Wl,--wrap={name}" for name in ("malloc", "calloc", "realloc", "free", "strdup", "qsort")
]
BIND_AT_LOAD_ON_MACOS = "-Wl,-bind_at_load"


def _named_in(path: Path) -> set[str]:
    return _PLATFORM_WORDS.intersection(_WORD.findall(path.as_posix()))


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
        raise SystemExit(f"jitprof does not run on {system} {name}; see docs/platforms.md")
    return Target(system, machine)
