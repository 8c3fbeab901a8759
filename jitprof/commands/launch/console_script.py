"""Finding a command on PATH, and reading from its file which Python is to run it."""

import os
import re
import shlex
import sys
import sysconfig
from typing import NamedTuple

from jitprof.base import command_line
from jitprof.errors import FileAccessError, UsageError

_HEAD_SIZE = 8192
_PYTHON = re.compile(r"(python|pypy)w?[\d.]*[dmt]*(\.exe)?", re.IGNORECASE)
# Installers write this second line, which both sh and Python accept, if #! cannot hold the path.
_SHELL_EXEC = re.compile(r"""^'''exec' (.*) "\$0" "\$@\"""", re.MULTILINE)
# How uv names the script's folder in an environment that can be moved.
_OWN_FOLDER = '"$(dirname -- "$(realpath -- "$0")")"'
_SHIM = re.compile(r"""^exec ["']?((?:.*/)?(?:pyenv|asdf))["']? exec """, re.MULTILINE)


class ConsoleScript(NamedTuple):
    """The system would run it as `python *flags path`."""

    path: str
    python: str
    flags: list[str]
    """Unclustered."""


def find(name: str) -> ConsoleScript | None:
    """The command on PATH or, failing that, among those of this Python. None if there is none.

    Raises `JitprofError` if it is no Python script, or its interpreter is missing.
    """
    # jitprof may have been started by its path, from an environment that is not activated.
    path = _which(name, [*os.get_exec_path(), sysconfig.get_path("scripts")])
    if path is None:
        return None
    if _PYTHON.fullmatch(name):
        raise UsageError(f"leave out `{name}`: give only the SCRIPT, -m MODULE or -c CODE")
    try:
        path = _behind_shim(path, name)
        words = _without_env(_interpreter_line(path))
    except OSError as error:
        raise FileAccessError(f"cannot run {name}: {error.filename}: {error.strerror}") from None
    if not words or not _PYTHON.fullmatch(os.path.basename(words[0])):
        raise UsageError(
            f"cannot run {name}: {path} is not a Python script; "
            "give the script or the -m MODULE that it starts, if there is one"
        )
    python = _which(words[0], [""] if os.path.dirname(words[0]) else os.get_exec_path())
    if python is None:
        raise FileAccessError(
            f"cannot run {name}: its interpreter {words[0]} is missing; install {name} again"
        )
    flags, program, _ = command_line.split(words[1:])
    if program:
        raise UsageError(f"cannot run {name}: its #! line runs `{shlex.join(program)}`; give that")
    return ConsoleScript(path, python, flags)


def _which(name: str, folders: list[str]) -> str | None:
    """As a shell spells it. `shutil.which` would look in the working directory on Windows."""
    endings = [""]
    if sys.platform == "win32" and not name.lower().endswith(".exe"):
        endings = os.environ.get("PATHEXT", ".exe").lower().split(os.pathsep)
    paths = (os.path.join(folder, name + ending) for folder in folders for ending in endings)
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def _head(path: str) -> str:
    with open(path, "rb") as file:
        return file.read(_HEAD_SIZE).decode(sys.getfilesystemencoding(), "surrogateescape")


def _behind_shim(path: str, name: str) -> str:
    """The file that a version manager's shim would run here, or else `path`."""
    shim = _SHIM.search(_head(path))
    if shim is None:
        return path
    import subprocess

    answer = subprocess.run([shim[1], "which", name], stdin=subprocess.DEVNULL, capture_output=True)
    if answer.returncode or not answer.stdout.strip():
        manager = os.path.basename(shim[1])
        raise UsageError(
            f"cannot run {name}: the Python that {manager} has selected lacks it; "
            f"`{manager} which {name}` says more"
        )
    return os.fsdecode(answer.stdout.strip())


def _interpreter_line(path: str) -> list[str]:
    """The words that come before the script's path when the system runs it. Empty if none do."""
    head = _head(path)
    if head.startswith("MZ"):
        return _in_windows_launcher(path)
    if not head.startswith("#!"):
        return []
    words = head[2:].partition("\n")[0].split()
    if words and os.path.basename(words[0]) == "sh" and (line := _SHELL_EXEC.search(head)):
        folder = shlex.quote(os.path.dirname(os.path.realpath(path)))
        return _split(line[1].replace(_OWN_FOLDER, folder))
    return words


def _without_env(words: list[str]) -> list[str]:
    if not words or os.path.basename(words[0]) != "env":
        return words
    return _split(" ".join(words[1:]).removeprefix("-S"))


def _split(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:  # a quote is not closed
        return []


def _in_windows_launcher(path: str) -> list[str]:
    """It holds a zip file. pip puts the #! line before that, and uv in its `__main__.py`."""
    import zipfile

    try:
        with zipfile.ZipFile(path) as archive, open(path, "rb") as file:
            before = file.read(archive.getinfo("__main__.py").header_offset)
            main = archive.read("__main__.py")
    except (zipfile.BadZipFile, KeyError):
        return []
    text = main if main.startswith(b"#!") else before[before.rfind(b"#!") :]
    line = text[2:].partition(b"\n")[0].decode(errors="replace").strip()
    parts = re.fullmatch(r'"([^"]+)"(.*)|(.+?\.exe|\S+)((?: .*)?)', line, re.IGNORECASE)
    if parts is None:
        return []
    python = (parts[1] or parts[3]).removeprefix("<launcher_dir>\\")
    return [os.path.join(os.path.dirname(path), python), *(parts[2] or parts[4] or "").split()]
