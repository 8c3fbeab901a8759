import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import jitprof
from jitprof.live.transport.posix import address_of
from jitprof.recording.contents import parse
from support.live import RECORDING, running, started, wait_for
from support.programs import WATCHDOG_SECONDS, command, write_program
from support.sources import texts

needs_remote_exec = pytest.mark.skipif(
    not hasattr(sys, "remote_exec"), reason="sys.remote_exec came with Python 3.14"
)

# It works in bursts until its input ends, and answers each line with that line's value.
WORK = """
import math, os, select, sys

def hot():
    for _ in range(20_000): math.erf(0.5)

print("ready", flush=True)
while True:
    hot()
    if select.select([0], [], [], 0.005)[0]:
        if not (line := sys.stdin.readline()):
            break
        print(eval(line), flush=True)
"""
LISTENING = "import jitprof; jitprof.listen()" + WORK
HOT = "def hot():\n    for _ in range(20_000): math.erf(0.5)\n"


def footprint(pid):
    """Its threads, descriptors and caught signals, less the two that the C library keeps."""
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    caught = int(status["SigCgt"], 16) & ~(0b11 << 31)
    return sorted(os.listdir(f"/proc/{pid}/task")), sorted(os.listdir(f"/proc/{pid}/fd")), caught


def script_of(pid):
    return Path(address_of(pid)).with_name(f"inject-{pid}.py")


def without_jitprof(folder, source, *flags):
    """With no site-packages, so it has no cffi either."""
    program = write_program(folder, source)
    return started([sys.executable, "-S", *flags, program], folder, {"PYTHONPATH": ""})


def contents_of(path):
    return parse(path.read_bytes(), str(path))


@contextmanager
def attaching(target, path, *flags):
    arguments = [sys.executable, "-m", "jitprof", "attach", str(target.pid), "-qo", path, *flags]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as client:
        try:
            yield client
        finally:
            client.kill()


def await_samples(path, count=50):
    wait_for(lambda: path.exists() and path.stat().st_size > 200)
    wait_for(lambda: sum(each.total() for each in contents_of(path).samples.values()) >= count)


def end(client, ending=signal.SIGINT):
    client.send_signal(ending)
    return client.wait(WATCHDOG_SECONDS), client.stderr.read()


def record(target, path, *flags):
    with attaching(target, path, *flags) as client:
        await_samples(path)
        assert end(client) == (0, "")
    return contents_of(path)


def names_in(path):
    return {function.name for function in jitprof.load(path).functions}


@pytest.fixture(scope="module")
def listening(tmp_path_factory):
    with running(tmp_path_factory.mktemp("listening"), LISTENING) as target:
        yield target


@pytest.mark.short
def test_it_records_for_a_time_and_leaves_the_process_as_it_was(listening, tmp_path):
    before = footprint(listening.pid)
    result = command("attach", listening.pid, "-d", 0.5, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    path = tmp_path / f"attach.{listening.pid}.jitprof"
    assert "hot" in result.stdout
    assert f"Next: jitprof report {path.name}" in result.stdout
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    contents = contents_of(path)
    assert HOT in texts(contents)["program.py"]
    assert b"import math" not in path.read_bytes()
    assert contents.symbols
    assert jitprof.load(path).duration >= 0.5
    wait_for(lambda: footprint(listening.pid) == before)


def test_sigterm_ends_the_recording_and_the_processs_own_is_unharmed(tmp_path):
    path = tmp_path / "attached.jitprof"
    with running(tmp_path, WORK, run=["--no-source"]) as target:
        refused = command("attach", target.pid, "-o", RECORDING, cwd=tmp_path)
        assert (refused.returncode, "is recording to it" in refused.stderr) == (2, True)
        with attaching(target, path) as client:
            await_samples(path)
            assert end(client, signal.SIGTERM) == (0, "")
        target.finish()
    attached, own = jitprof.load(path), jitprof.load(tmp_path / RECORDING)
    assert own.samples >= attached.samples >= 50
    assert all(run.finished and not run.warnings for run in (*own._runs, *attached._runs))
    assert not contents_of(path).sources


def test_the_end_of_the_process_ends_the_recording(tmp_path):
    path = tmp_path / "attached.jitprof"
    with running(tmp_path, LISTENING) as target, attaching(target, path) as client:
        await_samples(path)
        target.finish()
        assert client.wait(WATCHDOG_SECONDS) == 0
        assert client.stderr.read() == f"jitprof: process {target.pid} has ended\n"
    assert jitprof.load(path)._runs[0].finished
    assert HOT in texts(contents_of(path))["program.py"]


def test_a_file_edited_since_the_process_loaded_it_is_not_its_source(tmp_path):
    with running(tmp_path, LISTENING) as target:
        edited = write_program(tmp_path, LISTENING.replace("0.5", "0.7"))
        contents = record(target, tmp_path / "attached.jitprof")
    assert str(edited) not in contents.sources
    assert contents.info["changed_sources"] == str(edited)


@pytest.mark.parametrize("before_fork", ["import jitprof", ""])
def test_a_daemon_whose_parent_has_ended_has_its_source_until_that_is_edited(tmp_path, before_fork):
    detach = f"import os\n{before_fork}\nif os.fork(): os._exit(0)\n"
    with running(tmp_path, detach + LISTENING) as target:
        target.process.wait()  # the daemon has its pipes, and ends with its input
        target.pid = int(target.ask("os.getpid()"))
        assert HOT in texts(record(target, tmp_path / "attached.jitprof"))["program.py"]
        dumped = json.loads(command("dump", target.pid, "--json", cwd=tmp_path).stdout)
        assert dumped["threads"][0]["source"] in WORK
        write_program(tmp_path, detach + LISTENING.replace("0.5", "0.7"))
        assert not texts(record(target, tmp_path / "edited.jitprof"))


def test_a_relative_path_is_the_processs_own(tmp_path):
    write_program(tmp_path, WORK, "work.py")
    source = """
        import jitprof
        jitprof.listen()
        exec(compile(open("work.py").read(), "work.py", "exec"))
    """
    with running(tmp_path, source) as target:
        contents = record(target, tmp_path / "attached.jitprof")
    assert HOT in texts(contents)["work.py"]


def test_no_source_keeps_out_the_code_of_a_command_line(tmp_path):
    path = tmp_path / "attached.jitprof"
    with started([sys.executable, "-c", LISTENING], tmp_path) as target:
        assert HOT in texts(record(target, tmp_path / "with"))["<string>"]
        assert not record(target, path, "--no-source").sources
    assert b"20_000" not in path.read_bytes()


def test_a_refusal_is_one_line_and_changes_no_file(listening, tmp_path):
    notes, earlier = tmp_path / "notes.txt", tmp_path / "earlier.jitprof"
    notes.write_text("mine")
    with jitprof.Profiler(earlier):
        pass
    recorded = earlier.read_bytes()
    with started(["sh", "-c", "echo ready; read line"], tmp_path) as shell:
        for pid, path, cause in [
            (listening.pid, notes, "is not a recording"),
            (shell.pid, earlier, "have it call jitprof.listen()"),
            (shell.pid, "new.jitprof", "is not listening"),
        ]:
            result = command("attach", pid, "-o", path, cwd=tmp_path)
            assert (result.returncode, result.stderr.count("\n")) == (2, 1)
            assert cause in result.stderr
        assert not script_of(shell.pid).exists()
    assert (notes.read_text(), earlier.read_bytes()) == ("mine", recorded)
    assert sorted(tmp_path.iterdir()) == [earlier, notes]


@pytest.mark.skipif(hasattr(sys, "remote_exec"), reason="this Python can reach it")
def test_on_an_older_python_it_says_what_to_do(tmp_path):
    with running(tmp_path, WORK) as target:
        result = command("attach", target.pid, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "`jitprof run`" in result.stderr
    assert "3.14" in result.stderr


@needs_remote_exec
@pytest.mark.short
def test_it_injects_itself_into_a_process_that_has_no_jitprof_and_leaves_again(tmp_path):
    write_program(tmp_path, "print('the program has not asked for me')", "struct.py")
    path = tmp_path / "attached.jitprof"
    with without_jitprof(tmp_path, WORK) as target:
        before, search_path = footprint(target.pid), target.ask("sys.path")
        for _ in range(2):
            record(target, path)
            assert "hot" in names_in(path)
            path.unlink()
            wait_for(lambda: footprint(target.pid) == before)
            assert not os.path.exists(address_of(target.pid))
            assert not script_of(target.pid).exists()
        assert target.ask("sys.path") == search_path
        assert target.ask("'struct' in sys.modules") == "False"
        assert target.finish() == ""


@needs_remote_exec
def test_an_injection_lasts_until_its_last_client_has_gone_even_if_killed(tmp_path):
    paths = tmp_path / "first", tmp_path / "second"
    with without_jitprof(tmp_path, WORK) as target:
        before = footprint(target.pid)
        with attaching(target, paths[0]) as first:
            await_samples(paths[0])
            with attaching(target, paths[1]) as second:
                await_samples(paths[1])
                assert end(first) == (0, "")
                await_samples(paths[1], jitprof.load(paths[1]).samples + 100)
                assert second.poll() is None
        wait_for(lambda: footprint(target.pid) == before)
        assert target.finish() == ""


# The import of jitprof stays half done until the file "go" exists.
HELD_IMPORT = """
import os, sys, time

def hold(event, arguments):
    if event == "import" and arguments[0] == "jitprof.profiling.server":
        open("held", "w").close()
        while not os.path.exists("go"):
            time.sleep(0.01)
    elif event == "open" and "/inject-" in str(arguments[0]):
        open("called", "w").close()

sys.addaudithook(hold)
"""


@needs_remote_exec
@pytest.mark.parametrize("first_stays", [True, False])
def test_a_client_may_come_while_the_process_imports_for_another(tmp_path, first_stays):
    paths = tmp_path / "first", tmp_path / "second"
    with without_jitprof(tmp_path, HELD_IMPORT + WORK) as target:
        before = footprint(target.pid)
        with attaching(target, paths[0]) as first:
            wait_for((tmp_path / "held").exists)
            (tmp_path / "called").unlink()
            if not first_stays:
                end(first)
            with attaching(target, paths[1], "--memory") as second:
                if first_stays:
                    assert "waiting for process" in second.stderr.readline()
                    assert not (tmp_path / "called").exists()
                else:
                    wait_for((tmp_path / "called").exists)
                (tmp_path / "go").touch()
                await_samples(paths[1], 1)
                target.ask("globals().update(kept=bytearray(50_000_000))")
                assert end(second)[0] == 0
            if first_stays:
                await_samples(paths[0], 1)
                assert end(first)[0] == 0
        wait_for(lambda: footprint(target.pid) == before)
        assert target.finish() == ""
    assert jitprof.load(paths[1]).allocations[0].end_bytes == pytest.approx(50e6, rel=0.1)


@needs_remote_exec
def test_dump_names_the_commands_that_reach_a_process_that_does_not_listen(tmp_path):
    with without_jitprof(tmp_path, WORK) as target:
        result = command("dump", target.pid, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "`jitprof top` and `attach` can reach it" in result.stderr


def test_the_summary_says_that_earlier_memory_is_not_counted(tmp_path):
    with running(tmp_path, "import jitprof; jitprof.listen(memory=True)" + WORK) as target:
        result = command("attach", target.pid, "--memory", "-d", 0.1, cwd=tmp_path)
    assert "only what was allocated after the attach" in result.stderr
    assert f"`jitprof dump {target.pid} --memory`" in result.stderr


@needs_remote_exec
def test_a_fork_during_an_injection_does_not_warn_and_the_child_does_not_listen(tmp_path):
    path = tmp_path / "attached.jitprof"
    child = "os._exit(len(os.listdir('/proc/self/task')))"
    with without_jitprof(tmp_path, WORK) as target, attaching(target, path):
        await_samples(path)
        assert target.ask(f"os.waitpid(os.fork() or {child}, 0)[1] >> 8") == "1"
        assert target.finish() == ""
        assert not script_of(target.pid).exists()


@needs_remote_exec
def test_a_process_that_wakes_after_the_client_gave_up_notices_nothing(tmp_path):
    source = "import sys; print('ready'); input(); print(any('jitprof' in x for x in sys.modules))"
    path = tmp_path / "attached.jitprof"
    with without_jitprof(tmp_path, source) as target:
        with attaching(target, path) as client:
            assert "Ctrl-C gives up" in client.stderr.readline()
            assert end(client) == (130, "")
        assert target.ask() == "False"
        target.finish()
    assert not path.exists()
    assert not script_of(target.pid).exists()


@needs_remote_exec
@pytest.mark.parametrize(
    ("opening", "flags", "cause"),
    [
        ("import sys; sys.modules['_cffi_backend'] = None", [], "could not load jitprof"),
        ("", ["-X", "disable-remote-debug"], "not enabled"),
    ],
)
def test_a_failure_is_told_by_the_client_and_not_by_the_process(tmp_path, opening, flags, cause):
    with without_jitprof(tmp_path, opening + WORK, *flags) as target:
        result = command("attach", target.pid, cwd=tmp_path)
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert cause in result.stderr
        assert target.finish() == ""
    assert not script_of(target.pid).exists()


@needs_remote_exec
def test_numba_code_compiled_before_the_injection_has_names_and_stacks(tmp_path):
    pytest.importorskip("numba")
    source = """
        import time, numba

        @numba.njit
        def kernel(count):
            x = 0.0
            for i in range(count):
                x = x * 0.5 + i
            return x

        def drive():
            while True:
                kernel(2_000_000)
                time.sleep(0.005)

        kernel(1)
        print("ready")
        drive()
    """
    path = tmp_path / "attached.jitprof"
    with running(tmp_path, source) as target:
        record(target, path)
    profile = jitprof.load(path)
    assert (profile.functions[0].name, profile.functions[0].kind) == ("kernel", "jit")
    assert profile.stacks[0].complete
    assert "drive" in [frame.name for frame in profile.stacks[0].frames]


@pytest.mark.parametrize("listens", [True, pytest.param(False, marks=needs_remote_exec)])
def test_allocations_are_recorded_on_request(tmp_path, listens):
    path = tmp_path / "attached.jitprof"
    opening = "import jitprof; jitprof.listen(memory=True)" if listens else ""
    with running(tmp_path, f"{opening}\nkept = []{WORK}") as target:
        before = footprint(target.pid)
        with attaching(target, path, "--memory") as client:
            await_samples(path, 1)
            target.ask("kept.append(bytearray(50_000_000))")
            assert end(client) == (0, "")
        wait_for(lambda: footprint(target.pid) == before)
        target.finish()
    assert jitprof.load(path).allocations[0].end_bytes == pytest.approx(50e6, rel=0.1)
