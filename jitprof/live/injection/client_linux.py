"""The client's side of an injection, on Linux."""

import fcntl
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO

from jitprof.errors import warn_once
from jitprof.live.client import check_listening, tracks_memory
from jitprof.live.errors import (
    DisconnectedError,
    NoSuchProcessError,
    NotListeningError,
    UnreachableError,
)
from jitprof.live.injection import script
from jitprof.live.process_linux import check_process, namespace_pid
from jitprof.live.transport.posix import address_of

_TIMEOUT_SECONDS = 3
_POLL_SECONDS = 0.02
_PACKAGES = ("jitprof", "_cffi_backend")
_PYTHON_FILE = re.compile(rb"/(?:lib)?python(\d)\.(\d+)t?(?:\.so[.\d]*)?$", re.MULTILINE)
_OTHER_WAYS = "start it with `jitprof run`, or have it call jitprof.listen()"


@contextmanager
def ensure_listening(pid: int, memory: bool = False) -> Iterator[None]:
    """Inside this block the process listens. Raises `UnreachableError` if it cannot be made to."""
    path = _script_path(pid)
    while True:
        was_listening = _is_listening(pid)
        if not was_listening:
            _check_versions(pid)
        with ExitStack() as held:
            file = None
            if was_listening:
                with suppress(OSError):  # keep another client's injection alive
                    file = held.enter_context(_locked(path, 0))
            else:
                file = _inject(pid, path, held, memory)
            if _is_listening(pid):  # otherwise that injection has just ended, so try again
                if file and memory:
                    _ask_for_memory(pid, file)
                yield
                return


def can_inject(pid: int) -> bool:
    """Whether the process runs a Python that has `sys.remote_exec`."""
    return (_python_of(pid) or (0, 0)) >= (3, 14)


def _is_listening(pid: int) -> bool:
    try:
        check_listening(pid)
    except (NotListeningError, DisconnectedError):
        return False
    return True


def _script_path(pid: int) -> Path:
    """Beside the socket. The process may have a /tmp of its own."""
    own_pid = namespace_pid(pid)
    path = Path(address_of(own_pid)).with_name(f"inject-{own_pid}.py")
    inside = Path(f"/proc/{pid}/root{path}")
    with suppress(OSError):
        if not inside.parents[1].samefile(path.parents[1]):
            return inside
    return path


@contextmanager
def _locked(path: Path, flags: int) -> Iterator[BinaryIO]:
    # Whoever else could write here could run code in the process.
    folder = path.parent.lstat()
    if not stat.S_ISDIR(folder.st_mode) or folder.st_uid != os.geteuid() or folder.st_mode & 0o77:
        raise PermissionError(0, "it is not this user's alone")
    while True:
        with open(os.open(path, os.O_RDWR | flags, 0o600), "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            if os.fstat(file.fileno()).st_nlink:  # otherwise the listener has just removed it
                yield file
                return


def _check_versions(pid: int) -> None:
    ours, theirs = sys.version_info[:2], _python_of(pid)
    if theirs and theirs >= (3, 14) and theirs != ours:
        raise _not_listening(
            pid, f"run jitprof on its Python, {theirs[0]}.{theirs[1]}, to reach it"
        )
    if (theirs or ours) < (3, 14):
        raise _not_listening(pid, f"{_OTHER_WAYS}; Python 3.14 and later need neither")


def _python_of(pid: int) -> tuple[int, int] | None:
    with suppress(OSError):
        if found := _PYTHON_FILE.search(Path(f"/proc/{pid}/maps").read_bytes()):
            return int(found[1]), int(found[2])
    return None


def _inject(pid: int, path: Path, held: ExitStack, memory: bool) -> BinaryIO:
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        file = held.enter_context(_locked(path, os.O_CREAT))
    except OSError as error:
        raise _cannot_write(pid, path, error) from None
    with _exclusively(pid, file):
        found = os.fstat(file.fileno())
        if not found.st_nlink:  # the client before this one has failed
            return file
        if not _is_listening(pid):
            _send(pid, path, file, memory)
        elif not found.st_size:  # the program itself has begun to listen
            path.unlink()
    return file


@contextmanager
def _exclusively(pid: int, file: BinaryIO) -> Iterator[None]:
    """One client injects at a time. This kind of lock is independent of the shared one."""
    for _ in _polling(pid):
        with suppress(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
    try:
        yield
    finally:
        fcntl.lockf(file, fcntl.LOCK_UN)


def _send(pid: int, path: Path, file: BinaryIO, memory: bool) -> None:
    seen_as = str(path).removeprefix(f"/proc/{pid}/root")
    text = _script_text(seen_as) + script.WANTS_MEMORY * memory
    try:
        old_text = file.read()
        if old_text != text:  # the process may be reading it for an earlier client
            os.pwrite(file.fileno(), text, 0)
            file.truncate(len(text))
    except OSError as error:
        raise _cannot_write(pid, path, error) from None
    try:
        sys.remote_exec(pid, seen_as)  # type: ignore[attr-defined]
    except (OSError, RuntimeError, NotImplementedError) as error:
        if not old_text:
            path.unlink(missing_ok=True)
        check_process(pid)
        raise _not_listening(pid, _advice(pid, error)) from None
    # From here the script is the process's to remove: if it were gone, Python would complain.
    try:
        _await_listening(pid, file, len(text))
    except NoSuchProcessError:
        with suppress(OSError):
            path.unlink()
        raise


def _script_text(path: str) -> bytes:
    folders = {}
    for name in _PACKAGES:
        if (spec := find_spec(name)) and spec.origin:
            folders[name] = str(Path(spec.origin).parents[bool(spec.submodule_search_locations)])
    call = f"\nmain({path!a}, {folders!a})\n"
    return Path(script.__file__).read_bytes() + call.encode()


def _await_listening(pid: int, file: BinaryIO, script_size: int) -> None:
    for _ in _polling(pid):
        if _is_listening(pid):
            return
        if failure := os.pread(file.fileno(), 4096, script_size).partition(script.FAILURE)[2]:
            raise UnreachableError(f"process {pid} could not load jitprof: {failure.decode()}")


def _ask_for_memory(pid: int, file: BinaryIO) -> None:
    """Ask a running listener to track memory too. It polls the script for this line."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    file.seek(0)
    if script.WANTS_MEMORY not in file.read():
        file.write(script.WANTS_MEMORY)
    while not tracks_memory(pid):
        if time.monotonic() > deadline:
            raise UnreachableError(
                f"process {pid} has not begun to track its memory, which takes the GIL; try again"
            )
        time.sleep(_POLL_SECONDS)


def _polling(pid: int) -> Iterator[None]:
    began = time.monotonic()
    while True:
        yield
        if time.monotonic() - began > _TIMEOUT_SECONDS:
            warn_once(
                f"waiting for process {pid} to run Python in its main thread, which sleeps or is"
                " in native code; Ctrl-C gives up"
            )
        time.sleep(_POLL_SECONDS)


def _advice(pid: int, error: BaseException) -> str:
    if _is_denial(error) or not os.access(f"/proc/{pid}/exe", os.F_OK):
        return f"ptrace is denied: allow it (see kernel.yama.ptrace_scope), or {_OTHER_WAYS}"
    if "PyRuntime" in str(error):
        return f"it does not look like Python 3.14 or later, so {_OTHER_WAYS}"
    return f"{_OTHER_WAYS} ({error})"


def _is_denial(error: BaseException | None) -> bool:
    """CPython wraps it in errors of its own."""
    while error and not isinstance(error, PermissionError):
        error = error.__cause__ or error.__context__
    return error is not None


def _cannot_write(pid: int, path: Path, error: OSError) -> UnreachableError:
    return _not_listening(pid, f"cannot write in {path.parent}: {error.strerror}")


def _not_listening(pid: int, advice: str) -> UnreachableError:
    return UnreachableError(f"process {pid} is not listening; {advice}")
