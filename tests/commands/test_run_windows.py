"""What `jitprof run` meets only on Windows, where the program is the launcher's child."""

import json
import subprocess
import sys
import time
import venv

import pytest

import jitprof
from jitprof.base import system
from support.programs import WATCHDOG_SECONDS, command, python, run_program, write_program
from support.stacks import under

pytestmark = pytest.mark.only_on("windows")

SPIN = """
import os, subprocess, sys, time

def spin(seconds=0.3):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(10_000))
"""

# Runs a command on the console that it has itself, and prints its status and the screen.
WATCH_CONSOLE = """
import _winapi, ctypes, json, msvcrt, signal, subprocess, sys
kernel = ctypes.windll.kernel32
kernel.SetConsoleCtrlHandler(None, False)  # whoever runs the tests may have turned Ctrl-C off
signal.signal(signal.SIGINT, signal.SIG_IGN)
handle = _winapi.CreateFile("CONOUT$", 0xC0000000, 3, 0, _winapi.OPEN_EXISTING, 0, 0)
console = msvcrt.open_osfhandle(handle, 0)
status = subprocess.call(sys.argv[1:], stdout=console, stderr=console)
screen, count = ctypes.create_unicode_buffer(8001), ctypes.byref(ctypes.c_ulong())
assert kernel.ReadConsoleOutputCharacterW(ctypes.c_void_p(handle), screen, 8000, 0, count)
print(json.dumps([status, screen.value]))
"""


def on_a_console_of_its_own(folder, *arguments):
    run = sys.executable, "-m", "jitprof", "run", *arguments
    flags = subprocess.CREATE_NO_WINDOW
    result = python("-c", WATCH_CONSOLE, *run, cwd=folder, creationflags=flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_names_in_no_code_page_reach_the_program_the_file_and_the_summary(tmp_path):
    folder = tmp_path / "папка 数据 🐍"
    folder.mkdir()
    source = "def 计算(): spin()\n计算()\nprint(ascii(sys.argv[1:]), os.getpid())"
    script = write_program(folder, f"{SPIN}{source}\nsys.exit(7)", "решить.py")
    arguments = ["数据 🐍", 'a "b" c\\', "%PATH% ^&*"]
    result = command("run", script.name, *arguments, cwd=folder)
    seen, _, pid = result.stdout.rpartition(" ")
    assert (result.returncode, seen) == (7, ascii(arguments))
    assert ascii("计算")[1:-1] in result.stderr  # a pipe has the system's code page
    profile = jitprof.load(folder / f"решить.py.{int(pid)}.jitprof")
    assert under(profile.stacks, "计算")
    assert str(script) in profile._runs[0].sources


def test_ctrl_c_is_the_programs_and_the_summary_follows_on_the_console(tmp_path):
    source = """
import ctypes
def жди(): spin()
жди()
try:
    ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
    time.sleep(100)
except KeyboardInterrupt:
    time.sleep(0.5)  # a launcher that had died would have taken this process along by now
    print("caught")
    raise
"""
    status, screen = on_a_console_of_its_own(tmp_path, write_program(tmp_path, SPIN + source))
    assert status == 0xC000013A  # STATUS_CONTROL_C_EXIT
    assert screen.startswith("caught")
    assert screen.count("KeyboardInterrupt") == 1
    assert "жди" in screen.partition("KeyboardInterrupt")[2]
    assert "Next: jitprof report" in screen


def test_a_refusal_names_the_file_on_a_console(tmp_path):
    status, screen = on_a_console_of_its_own(tmp_path, "нет.py")
    assert status == 2
    assert screen.startswith("jitprof: cannot run нет.py: ")


def test_killing_the_launcher_ends_the_program_and_leaves_its_recording(tmp_path):
    code = f"{SPIN}\nspin()\ntime.sleep(1)\nprint(os.getpid(), flush=True)\ntime.sleep(1000)"
    run = [sys.executable, "-m", "jitprof", "run", "-o", "out", "-c", code]
    with subprocess.Popen(run, cwd=tmp_path, stdout=subprocess.PIPE) as launcher:
        pid = int(launcher.stdout.readline())
        was_running = not system.has_ended(pid) and system.is_being_recorded(tmp_path / "out")
        launcher.kill()
    deadline = time.monotonic() + WATCHDOG_SECONDS
    while not system.has_ended(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert was_running
    assert system.has_ended(pid)
    assert under(jitprof.load(tmp_path / "out").stacks, "spin")


def test_a_virtual_environment_stays_the_programs(tmp_path):
    venv.create(tmp_path / "env", system_site_packages=True)
    code = "import os, sys; print(sys.executable, sys.prefix, sorted(os.environ))"
    plain, profiled = (
        subprocess.check_output(
            [tmp_path / "env/Scripts/python.exe", *launcher, "-c", code],
            cwd=tmp_path,
            timeout=WATCHDOG_SECONDS,
        )
        for launcher in ([], ["-m", "jitprof", "run", "-q", "-o", "out"])
    )
    assert profiled == plain
    assert jitprof.load(tmp_path / "out")._runs[0].finished


def test_children_are_followed_and_a_wildcard_names_their_files(tmp_path):
    source = """
spin()
if depth := int(sys.argv[1]):
    subprocess.run([sys.executable, __file__, str(depth - 1)], check=True)
"""
    (tmp_path / "my runs").mkdir()
    flags = "--subprocesses", "-o", "my runs/out-{pid}"
    result = command("run", *flags, write_program(tmp_path, SPIN + source), 2, cwd=tmp_path)
    assert "3 recordings" in result.stderr
    assert "3 recordings" in command("report", "my runs/out-[0-9]*", cwd=tmp_path).stdout


def test_a_profiler_stops_cleanly_while_a_child_still_records(tmp_path):
    child = f"{SPIN}\nspin()\ntime.sleep(1)\nprint(flush=True)\nsys.stdin.read()"
    source = f"""
import jitprof
with jitprof.Profiler(subprocesses=True) as profiler:
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child = subprocess.Popen([sys.executable, "-c", {child!r}], **pipes)
    child.stdout.readline()
child.communicate()
print(child.returncode, "spin" in [each.name for each in profiler.profile.functions])
"""
    (tmp_path / "temporary").mkdir()
    env = {"TMPDIR": str(tmp_path / "temporary")}
    assert run_program(tmp_path, SPIN + source, env=env) == "0 True\n"
    assert not list((tmp_path / "temporary").rglob("*.jitprof*"))


def test_the_system_tells_the_processor_and_when_this_process_began(tmp_path):
    before = time.time_ns()
    code = "from jitprof.base import system; print(system.process_start())"
    began = int(python("-c", code, cwd=tmp_path).stdout)
    assert before - 10**8 < began < time.time_ns()  # that clock moves in ticks
    assert system.cpu_name()
