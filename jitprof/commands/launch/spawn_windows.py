"""Running a helper to its end with built-in modules only, which the program cannot shadow."""

import sys

assert sys.platform == "win32"

import _winapi  # noqa: E402
from _winapi import CreateProcess, WaitForSingleObject  # noqa: E402 (before a program patches them)
from msvcrt import get_osfhandle  # noqa: E402

_STDERR = 2


class _Startup:
    """What `CreateProcess` reads of a `subprocess.STARTUPINFO`."""

    def __init__(self, output: int) -> None:
        self.dwFlags = _winapi.STARTF_USESTDHANDLES
        self.wShowWindow = 0
        self.hStdInput = None
        self.hStdOutput = self.hStdError = output
        self.lpAttributeList = {"handle_list": [output]}


def run_onto_stderr(command: list[str], environment: dict[str, str]) -> None:
    """Run `command` with its stdout on our stderr, and wait for it."""
    us = _winapi.GetCurrentProcess()
    stderr = get_osfhandle(_STDERR)
    output = _winapi.DuplicateHandle(us, stderr, us, 0, True, _winapi.DUPLICATE_SAME_ACCESS)
    line = " ".join(map(_quoted, command))
    try:
        child, thread, _, _ = CreateProcess(
            None, line, None, None, True, 0, environment, None, _Startup(output)
        )
    finally:
        _winapi.CloseHandle(output)
    WaitForSingleObject(child, _winapi.INFINITE)
    _winapi.CloseHandle(thread)
    _winapi.CloseHandle(child)


def _quoted(word: str) -> str:
    """Backslashes are escapes only before a quote, the closing one included."""
    parts = [part + part[len(part.rstrip("\\")) :] for part in word.split('"')]
    return '"' + '\\"'.join(parts) + '"'
