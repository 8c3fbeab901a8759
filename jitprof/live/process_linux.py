"""What /proc says of another process."""

import os
from contextlib import suppress
from pathlib import Path

from jitprof.base.system.linux import creation_time, process_start
from jitprof.errors import JitprofError
from jitprof.live.errors import NoSuchProcessError, OtherUserError, UnreachableError
from jitprof.live.origin import Origin


def check_process(pid: int) -> dict[str, list[str]]:
    """Raises unless it is a living process of this user's. Returns the fields of its status."""
    try:
        with open(f"/proc/{pid}/status", errors="replace") as lines:
            fields = (line.partition(":") for line in lines)
            status = {key: value.split() for key, _, value in fields}
    except PermissionError:
        raise OtherUserError(pid) from None
    except OSError:
        raise NoSuchProcessError(pid) from None
    if status["State"][0] in "ZX" and status["Threads"] == ["1"]:
        raise NoSuchProcessError(pid)
    if status["Tgid"] != [str(pid)]:
        raise UnreachableError(f"{pid} is a thread of process {status['Tgid'][0]}; name that")
    if int(status["Uid"][1]) != os.geteuid():
        raise OtherUserError(pid)
    return status


def is_stopped(pid: int, or_traced: bool = False) -> bool:
    """Whether a signal, or optionally a debugger, has stopped it. Raises like `check_process`."""
    return check_process(pid)["State"][0] in ("Tt" if or_traced else "T")


def namespace_pid(pid: int) -> int:
    """Its id inside its own container. Raises like `check_process`."""
    return int(check_process(pid).get("NSpid", [str(pid)])[-1])


def origin_of(pid: int) -> Origin:
    """As much as can be read; it never raises."""
    command, directory, root = [], "", ""
    with suppress(OSError):
        command = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
        directory = os.readlink(f"/proc/{pid}/cwd")
        # Not "/", which an emulator may turn into its own libraries' folder.
        if not os.path.samefile(f"/proc/{pid}/root", "/proc/self/root"):
            root = f"/proc/{pid}/root"
    started, forked = _program_start(pid)
    return Origin(started, command, directory, root, forked)


def _program_start(pid: int) -> tuple[int, int]:
    """`Origin.started` and `Origin.forked`."""
    first, started = pid, 0
    with suppress(JitprofError):
        while not (started := process_start(pid)):
            first, pid = pid, int(check_process(pid)["PPid"][0])
    return started, 0 if started and _is_same_program(first, pid) else creation_time(first)


def _is_same_program(pid: int, other: int) -> bool:
    """Each exec makes a new auxiliary vector, and a fork copies it."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/auxv").read_bytes() == Path(f"/proc/{other}/auxv").read_bytes()
    return False
