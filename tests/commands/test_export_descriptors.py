"""Exporting to a name that stands for an open descriptor."""

import subprocess
import sys

import pytest

from support.programs import WATCHDOG_SECONDS, command
from support.recordings import Recording


@pytest.mark.parametrize("output", ["/dev/stdout", "/dev/fd/1 --force", "link --force"])
def test_an_export_to_stdout_is_appended_to_a_log(tmp_path, output):
    Recording().busy("a", 0, 5).progress(5).write(tmp_path / "in")
    export = ["export", "in", "-f", "folded"]
    (tmp_path / "link").symlink_to("/dev/stdout")
    (log := tmp_path / "log").write_text("mine\n")
    with log.open("a") as stream:
        call = [sys.executable, "-m", "jitprof", *export, "-o", *output.split()]
        subprocess.run(call, cwd=tmp_path, stdout=stream, timeout=WATCHDOG_SECONDS, check=True)
    assert log.read_text() == "mine\n" + command(*export, cwd=tmp_path).stdout != "mine\n"
