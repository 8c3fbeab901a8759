"""Disks, descriptors, sandboxes and users."""

import os
import re
import tempfile
from pathlib import Path

import pytest

import jitprof
from support.programs import command, write_program
from support.stacks import samples, seconds, under

RUN = ("run", "-q", "-r", "10000", "-o")


def test_a_full_disk_is_one_message_at_once_and_what_was_written_opens(tmp_path, child_env):
    source = """
        from hazards.child import *
        import resource
        def before(): busy(0.2)
        before()
        time.sleep(0.6)
        resource.setrlimit(resource.RLIMIT_FSIZE, [os.path.getsize("out") + 30] * 2)
        busy(0.2)
        time.sleep(0.8)
        print("ran on", file=sys.stderr)
    """
    result = command(*RUN, "out", write_program(tmp_path, source), cwd=tmp_path, env=child_env)
    assert result.returncode == 0
    message = f"jitprof: {tmp_path}/out ends early: File too large"
    assert result.stderr.splitlines() == [message, "ran on"]
    profile = jitprof.load(tmp_path / "out")
    assert not profile._runs[0].finished
    assert seconds(under(profile.stacks, "before")) > 0.15


def test_a_full_disk_is_an_error_of_the_stop(record):
    error, profile = record("""
        import resource
        os.close(2)
        try:
            with profiler():
                resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
                busy(0.1)
        except jitprof.JitprofError as error:
            tell(str(error))
    """)
    assert error == "out.jitprof ends early: File too large"
    assert not profile._runs[0].finished


def test_an_unwritable_path_is_one_error_and_the_program_runs_on(record):
    error, profile = record("""
        try:
            profiler("missing/out").start()
        except jitprof.JitprofError as error:
            tell(str(error))
        with profiler():
            busy(0.05)
    """)
    assert error == "cannot write missing/out: No such file or directory"
    assert under(profile.stacks, "busy")


CLOSE_ALL = """
if sys.argv[1] == "shared":
    deny("close_range")  # as before Linux 5.9
def after(): busy(0.2)
os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT), 2)
error = None
try:
    with profiler():
        busy(0.1)
        time.sleep(0.6)
        os.closerange(3, 1024)
        if sys.argv[1] == "shared":
            time.sleep(0.05)  # see "Descriptors" in docs/limits.md
        files = [open(f"data{number}", "w") for number in range(20)]
        os.chdir("/")
        after()
except jitprof.JitprofError as failure:
    error = str(failure)
for file in files:
    with file:
        file.write("mine")
tell(error)
"""


@pytest.mark.parametrize("table", ["own", "shared"])
def test_a_program_may_close_every_descriptor_and_change_directory(record, tmp_path, mode, table):
    error, profile = record(CLOSE_ALL, table)
    assert [path.read_text() for path in tmp_path.glob("data*")] == ["mine"] * 20
    assert under(profile.stacks, "busy")
    assert (tmp_path / "stderr").read_text() in ("", f"jitprof: {error}\n")
    if table == "shared":
        assert error == "out.jitprof ends early: the program closed its descriptor"
    else:
        assert error is None
        assert seconds(under(profile.stacks, "after")) > 0.15


WORK = """
def work():
    busy(0.3), native.burn(0.3)
def rest():
    time.sleep(0.3)
with profiler(sys.argv[1]):
    work(), rest()
"""


def assert_whole_and_told(path, clock, mode):
    profile = jitprof.load(path)
    working = under(profile.stacks, "work")
    assert samples(working) > 50
    assert samples(stack for stack in working if stack.complete) > 0.95 * samples(working)
    if mode == "wall":
        assert seconds(under(profile.stacks, "rest")) > 0.2
    summary = command("report", path, cwd=path.parent).stdout
    reached = int(re.search(rf"Clock: {clock}, reaching (\d+) Hz", summary)[1])
    assert reached == pytest.approx(samples(working) / 0.6, rel=0.25)


def test_a_sandbox_leaves_whole_stacks_and_the_report_names_the_clock(record, tmp_path, mode):
    record("deny('perf_event_open', 'ptrace', 'process_vm_readv')" + WORK, "out.jitprof")
    assert_whole_and_told(tmp_path / "out.jitprof", "sampler_thread", mode)


def test_an_unprivileged_user_gets_whole_stacks_and_the_report_names_the_clock(record, mode):
    source = """
with profiler():  # imports what it needs, from places that only root may be able to read
    busy(0.01)
os.chdir("/")
if os.getuid() == 0:
    os.setgroups([]), os.setgid(65534), os.setuid(65534), native.own_proc_files()
tell("perf_event" if native.has_perf_events() else "sampler_thread")
"""
    with tempfile.TemporaryDirectory() as folder:
        if os.getuid() == 0:
            os.chown(folder, 65534, 65534)
        path = Path(folder, "out.jitprof")
        clock, _ = record(source + WORK, path)
        assert path.stat().st_uid != 0
        assert_whole_and_told(path, clock, mode)
