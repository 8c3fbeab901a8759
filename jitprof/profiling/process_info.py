"""What a recording says of its process."""

import os
import shlex
import sys
from functools import cache

from jitprof._native import lib
from jitprof.base import __version__, command_line, host, system
from jitprof.profiling.packages import profiled_packages
from jitprof.recording.format import pack_text
from jitprof.recording.info import PACKAGES_KEY, PROCESSORS_KEY
from jitprof.recording.source import NO_SOURCE_KEY, STARTED_KEY
from jitprof.sources.freshness import PROGRAM_STARTED

lib.jp_cpython_install()

command_name: str | None = None
"""What the user typed for a command on PATH. It is recorded in place of the script's path."""


def describe(keeps_source: bool, keeps_arguments: bool) -> dict[str, str]:
    """The info records with which a recording of this process begins."""
    info = {
        "jitprof": __version__,
        "python": sys.version.split()[0],
        "system": host.SYSTEM,
        "host": host.name(),
        "cpu": _cpu_name(),
        PROCESSORS_KEY: str(_processors()),
        "command": _command(keeps_source, keeps_arguments),
        "directory": working_directory(),
        STARTED_KEY: str(PROGRAM_STARTED),
        "interpreter_code": str(lib.jp_cpython_library_id()),
    }
    if packages := profiled_packages(info["directory"]):
        info[PACKAGES_KEY] = " ".join(packages)
    if not keeps_source:
        info[NO_SOURCE_KEY] = "1"
    return info


def _command(keeps_source: bool, keeps_arguments: bool) -> str:
    """Arguments may hold secrets. The code after `-c` is both an argument and source."""
    words = sys.orig_argv
    _, program, arguments = command_line.split(words[1:])
    # A host that embeds Python has arguments of its own kind, and Python leaves those in `argv`.
    if not program or getattr(sys, "argv", [])[:1] == words[:1]:
        program, arguments = words[:1], words[1:]
    if command_name:
        program = [command_name]
    if program[:1] == ["-c"] and not (keeps_source and keeps_arguments):
        return "-c ..."
    return shlex.join([*program, *arguments] if keeps_arguments else program)


def payloads(info: dict[str, str]) -> list[bytes]:
    """The payload of an INFO record for each item."""
    return [pack_text(key) + pack_text(value) for key, value in info.items()]


def working_directory() -> str:
    """The working directory, or an empty string if it has been deleted."""
    try:
        return os.getcwd()
    except OSError:
        return ""


def _processors() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 0


@cache
def _cpu_name() -> str:
    return system.cpu_name() or host.MACHINE
