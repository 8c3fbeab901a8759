"""Recognising jitprof's own Python functions in a recording, whichever release or machine made it.

A recording keeps the paths and names of the release that made it. So after moving or renaming
something that `PATTERNS` lists, add its new pattern there and move the old one to
`FORMER_PATTERNS`. A test fails if a pattern of `PATTERNS` matches nothing in the package.
"""

import enum
import os
import re
from fnmatch import fnmatchcase
from functools import lru_cache

from jitprof.base.paths import slashed


class OwnRole(enum.Enum):
    """What one of jitprof's functions is, to the views."""

    GLUE = enum.auto()
    """It runs inside `with` statements and decorated functions, and is plumbing."""
    ADAPTER = enum.auto()
    """It watches a runtime, or starts or stops a recording."""
    WRAPPER = enum.auto()
    """An adapter's function that passes the program's own call on."""
    HOST = enum.auto()
    """It runs the user's code, so the default views start below it."""
    ALLOCATION_NOTE = enum.auto()
    """It reports a runtime's allocation, which belongs to its caller."""


# Each is a glob for "path in the package:qualified name". With `*` for one, that may change freely.
PATTERNS = {
    "authoring/virtual.py:*": OwnRole.GLUE,
    "authoring/states.py:*": OwnRole.GLUE,
    "runtimes/*": OwnRole.ADAPTER,
    "core/hooks.py:*": OwnRole.ADAPTER,
    "*:Profiler.*": OwnRole.ADAPTER,
    "profiling/session.py:*": OwnRole.ADAPTER,
    "tuning/calls.py:*": OwnRole.ADAPTER,
    "tuning/calls.py:*.watched": OwnRole.WRAPPER,
    "*:surrounded.<locals>.*": OwnRole.WRAPPER,
    "*:replaced.<locals>.*": OwnRole.WRAPPER,
    "*:attempt.<locals>.*": OwnRole.WRAPPER,
    "*:_execute": OwnRole.HOST,
    "*:_profile": OwnRole.HOST,
    "*:_time_calls": OwnRole.HOST,
    "tuning/program_process.py:_main": OwnRole.HOST,
    "profiling/memory/notes.py:*": OwnRole.ALLOCATION_NOTE,
}
FORMER_PATTERNS = {
    "virtual.py:*": OwnRole.GLUE,
    "states.py:*": OwnRole.GLUE,
    "memory/notes.py:*": OwnRole.ALLOCATION_NOTE,
}
# Where modules were that are there no longer: whole folders, and then single files.
_FORMER_MODULES = re.compile(
    r"(commands|comparison|integrations|live|machine|macho|memory|recording|reports|runtimes"
    r"|source_files|symbols|system|trampolines|unwind)/.*"
    r"|(c_api|children(_entry|_exits|_files)?|code_description|elf(_writing)?|host|labels|leb128"
    r"|harness(_compiles|_recording|_result)?|lines|listening|model|native_calls|own_memory|paths"
    r"|pe|perf|process_info|profiler|registry|sampled_code|session|snapshot|sources|states"
    r"|threads|virtual|command_line|exits|harness_rounds|margins|perf_writers|stopwatch"
    r"|variants)\.py"
)

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_IN_A_PACKAGE = re.compile(r"(?:.*/)?jitprof/((?:\w+/)*\w+\.py)")


@lru_cache(maxsize=4096)
def own_module(file: str | None) -> str | None:
    """The path within the package, if `file` is jitprof's, wherever that is installed; else None.

    A user's folder may be called "jitprof" too, so the module must be one that exists or existed.
    """
    found = _IN_A_PACKAGE.fullmatch(slashed(file))
    if found and (_FORMER_MODULES.fullmatch(found[1]) or os.path.isfile(f"{_PACKAGE}/{found[1]}")):
        return found[1]
    return None


def has_own_role(file: str | None, name: str, role: OwnRole) -> bool:
    """Whether the function `name` of `file` is jitprof's, and has `role`."""
    module = own_module(file)
    return module is not None and role in _roles(f"{module}:{name}")


@lru_cache(maxsize=4096)
def _roles(function: str) -> set[OwnRole]:
    patterns = PATTERNS | FORMER_PATTERNS
    return {role for pattern, role in patterns.items() if fnmatchcase(function, pattern)}
