"""What clients on Windows and macOS learn of a process. psutil is the same on Linux."""

import os
import signal
import sys
import time

import pytest

from jitprof.live.errors import NoSuchProcessError
from support.live import started, wait_for

pytest.importorskip("psutil", reason="on Linux it comes with the test extra")

from jitprof.live.process_psutil import check_process, is_stopped, origin_of

pytestmark = pytest.mark.also_on("macos")

FORKS = """
import os, time
print("ready")
input()
time.sleep(0.05)
if not os.fork():
    print(os.getpid())
input()
"""


def test_a_fork_has_the_origin_of_its_parent(tmp_path):
    command = [sys.executable, "-Sc", FORKS]
    with started(command, tmp_path) as target:
        parent, child = origin_of(target.pid), origin_of(int(target.ask()))
    assert child == parent
    assert (parent.command[1:], parent.directory) == (command[1:], str(tmp_path.resolve()))
    assert origin_of(os.getpid()).started <= parent.started < time.time_ns()


def test_a_process_is_running_then_stopped_then_gone(tmp_path):
    with started([sys.executable, "-Sc", FORKS], tmp_path) as target:
        assert not is_stopped(target.pid)
        os.kill(target.pid, signal.SIGSTOP)
        wait_for(lambda: is_stopped(target.pid))
        os.kill(target.pid, signal.SIGKILL)
        with pytest.raises(NoSuchProcessError):  # though it has not been reaped
            wait_for(lambda: check_process(target.pid))
    for pid in (target.pid, 9_999_999_999):
        with pytest.raises(NoSuchProcessError):
            check_process(pid)
    assert not origin_of(target.pid).started
