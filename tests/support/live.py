"""Programs that keep running while a test looks into them."""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from unittest import mock

from jitprof.live import client
from jitprof.live.transport.posix import address_of
from support.programs import WATCHDOG_SECONDS, write_program

RECORDING = "out.jitprof"


class Target:
    """A process with pipes for its input and output."""

    def __init__(self, process):
        self.process = process
        self.pid = process.pid

    def has_output(self, seconds=0):
        if sys.platform != "win32":
            return bool(select.select([self.process.stdout], [], [], seconds)[0])
        deadline = time.monotonic() + seconds
        while not (is_ready := _can_be_read(self.process.stdout)) and time.monotonic() < deadline:
            time.sleep(0.01)
        return is_ready

    def read_line(self):
        """Empty once the output has ended."""
        assert self.has_output(WATCHDOG_SECONDS), "it says nothing"
        return self.process.stdout.readline().decode().rstrip("\r\n")

    def tell(self, line):
        self.process.stdin.write(f"{line}\n".encode())

    def ask(self, line=""):
        """Send a line, and return the line that it prints next."""
        self.tell(line)
        return self.read_line()

    def finish(self):
        """End its input. It must then succeed and leave stderr empty. Returns its last output."""
        output, errors = self.process.communicate(timeout=WATCHDOG_SECONDS)
        assert (self.process.returncode, errors) == (0, b""), errors.decode()
        return output.decode().replace(os.linesep, "\n")


def _can_be_read(pipe):
    """On Windows, `select` is for sockets alone."""
    import _winapi
    import msvcrt

    try:
        return _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0] > 0
    except BrokenPipeError:
        return True


@contextmanager
def started(arguments, cwd, env=None):
    """Yield a `Target` once it has printed "ready". At the end, kill it and its children."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        list(map(str, arguments)),
        cwd=cwd,
        env={**os.environ, "PYTHONUNBUFFERED": "1", **(env or {})},
        bufsize=0,
        start_new_session=True,
        **pipes,
    ) as process:
        try:
            target = Target(process)
            first = target.read_line()
            assert first == "ready", first or process.stderr.read().decode()
            if sys.platform == "win32":
                from jitprof.live.process_psutil import launched_by

                *_, target.pid = process.pid, *launched_by(process.pid)
            yield target
        finally:
            if sys.platform == "win32":
                process.kill()  # a launcher takes its program along
            elif process.returncode is None:  # so the id is still its own
                os.killpg(process.pid, signal.SIGKILL)
                with suppress(FileNotFoundError):
                    os.unlink(address_of(process.pid))


def running(folder, source, *, run=None, env=None):
    """`started` for Python source: plain or, if `run` is a list of flags, under `jitprof run`."""
    launcher = [] if run is None else ["-m", "jitprof", "run", "-q", "-o", RECORDING, *run]
    return started([sys.executable, *launcher, write_program(folder, source)], folder, env)


def wait_for(condition):
    """The first true result of `condition()`."""
    deadline = time.monotonic() + WATCHDOG_SECONDS / 5
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def answered(pid):
    """The sections from one request, with the patience that a busy machine needs."""
    with mock.patch.object(client, "_SAFE_POINT_SECONDS", WATCHDOG_SECONDS / 10):
        sections = dict(client.sections(pid))
    assert None not in sections.values(), sections
    return sections
