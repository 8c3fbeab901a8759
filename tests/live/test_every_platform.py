"""`top` and `attach` as far as they need neither a terminal, nor signals, nor /proc."""

import re
import subprocess
import sys

import pytest

import jitprof
from jitprof.recording.contents import parse
from support.live import running, wait_for
from support.programs import WATCHDOG_SECONDS, command
from support.sources import texts

pytestmark = pytest.mark.only_on("windows", "aarch64", "macos")

BUSY = """
import sys, threading, time
import jitprof

def hot():
    for _ in range(100_000): pass

def outer():
    while True:
        hot()
        time.sleep(0.01)

jitprof.listen(memory=True)
kept = bytearray(50_000_000)
threading.Thread(target=outer, name="worker", daemon=True).start()
print("ready")
sys.stdin.read()
""".lstrip()


def test_top_in_a_pipe_and_attach_until_the_process_ends(tmp_path):
    path = tmp_path / "größe 大.jitprof"

    def samples():
        data = path.read_bytes() if path.exists() else b""
        return len(data) > 200 and sum(x.total() for x in parse(data, "").samples.values())

    with running(tmp_path, BUSY) as target:
        top = command("top", target.pid, "--mode", "wall", cwd=tmp_path)
        assert (top.returncode, top.stderr, "\x1b" in top.stdout) == (0, "", False)
        assert re.search(r" outer +python +program.py:7\n", top.stdout)
        assert re.search(r"50.\d MB .*python +<module> +program.py:13", top.stdout)

        arguments = [sys.executable, "-m", "jitprof", "attach", str(target.pid), "-qo", path]
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as attach:
            try:
                wait_for(lambda: samples() >= 20)
                target.finish()
                assert attach.wait(WATCHDOG_SECONDS) == 0
            finally:
                attach.kill()
            assert attach.stderr.read() == f"jitprof: process {target.pid} has ended\n"
    profile = jitprof.load(path)
    assert "outer" in {function.name for function in profile.functions}
    assert profile._runs[0].finished
    assert "def hot():" in texts(parse(path.read_bytes(), ""))["program.py"]
