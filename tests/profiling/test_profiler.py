"""Profiler: its life, its file, and what it leaves as it was."""

import os
import signal
import stat
import sys

import pytest

import jitprof
from jitprof.errors import warn_on_failure
from support.programs import profile_program, python, run_program
from support.stacks import assert_complete, assert_share, under
from support.work import count_to

BUSY = """
import os, sys, time
import jitprof

def busy(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        for _ in range(20000):
            pass
"""


def two_lines():
    count_to(900_000)
    count_to(300_000)


@pytest.mark.short
@pytest.mark.also_on("aarch64")
def test_python_lines_get_their_shares(tmp_path):
    with jitprof.Profiler(tmp_path / "run.jitprof", rate=2000) as profiler:
        for _ in range(160):
            two_lines()
    profile = profiler.profile
    assert profile.stacks == jitprof.load(tmp_path / "run.jitprof").stacks

    stacks = under(profile.stacks, "count_to")
    first_line = two_lines.__code__.co_firstlineno
    heavy = jitprof.Frame("two_lines", "python", __file__, first_line, first_line + 1)
    assert_share([stack for stack in stacks if heavy in stack.frames], stacks, 0.75)
    assert_complete(stacks)
    assert {stack.pid for stack in stacks} == {os.getpid()}
    hottest = profile.functions[0]
    assert (hottest.name, hottest.kind) == ("count_to", "python")
    assert hottest.file == count_to.__code__.co_filename
    assert sum(each.self_seconds for each in profile.functions) == pytest.approx(profile.seconds)


@pytest.mark.portable
def test_a_second_start_raises_and_leaves_the_first_running(tmp_path):
    with jitprof.Profiler() as first:
        for second in (first, jitprof.Profiler(), jitprof.Profiler(tmp_path / "second")):
            with pytest.raises(RuntimeError, match="already running"):
                second.start()
        with pytest.raises(RuntimeError, match="no profile until"):
            first.profile  # noqa: B018
        count_to(15_000_000)
    first.stop()
    assert under(first.profile.stacks, "count_to")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("rate", [0, -1, 20_001, 99.5, "997", True])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(ValueError, match="the rate must be a whole number from 1 to 20000"):
        jitprof.Profiler(rate=rate)


def test_only_a_recording_is_ever_replaced(tmp_path):
    (tmp_path / "notes").write_text("precious")
    (tmp_path / "link").symlink_to("notes")
    os.mkfifo(tmp_path / "pipe")
    causes = {
        "notes": "exists and is not a recording",
        "link": "exists and is not a recording",
        "pipe": "not a regular file",
        ".": "Is a directory",
        "missing/out": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(jitprof.JitprofError, match=cause):
            jitprof.Profiler(tmp_path / name).start()
    assert (tmp_path / "notes").read_text() == "precious"

    with jitprof.Profiler(tmp_path / "out"):
        count_to(15_000_000)
    with jitprof.Profiler(tmp_path / "out") as profiler:
        pass
    assert not under(profiler.profile.stacks, "count_to")
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o600


@pytest.mark.portable
def test_two_processes_cannot_record_to_one_file(tmp_path):
    with jitprof.Profiler(tmp_path / "out"):
        result = python("-c", "import jitprof; jitprof.Profiler('out').start()", cwd=tmp_path)
    assert "another process is recording to it" in result.stderr


@pytest.mark.short
def test_a_forked_child_is_unprofiled_unwarned_and_may_start_its_own(tmp_path):
    source = """
def in_child():
    busy(0.1)
with jitprof.Profiler("parent"):
    for _ in range(3):
        if (child := os.fork()) == 0:
            in_child()
            with jitprof.Profiler("child"):
                busy(0.15)
            sys.exit(0)
        assert os.waitpid(child, 0)[1] == 0
    busy(0.2)
"""
    run_program(tmp_path, BUSY + source, env={"PYTHONWARNINGS": "error::DeprecationWarning"})
    parent, child = jitprof.load(tmp_path / "parent"), jitprof.load(tmp_path / "child")
    assert not under(parent.stacks, "in_child")
    assert not parent._runs[0].warnings
    for profile in (parent, child):
        assert_complete(under(profile.stacks, "busy"), at_least=0.95)
    assert len({stack.pid for stack in (*parent.stacks, *child.stacks)}) == 2


def test_on_macos_the_first_start_says_that_the_back_end_has_never_run(tmp_path):
    source = """
import jitprof, jitprof.base.host, sys
jitprof.base.host.SYSTEM = sys.argv[1]
for _ in range(2):
    with jitprof.Profiler():
        pass
"""

    def said(system, is_hidden=""):
        env = {"JITPROF_NO_NOTICE": is_hidden}
        return python("-c", source, system, cwd=tmp_path, env=env).stderr

    (line,) = said("macos").splitlines()
    assert "compiled, never run" in line
    assert said("linux") == said("macos", is_hidden="1") == ""


def test_importing_jitprof_loads_nothing_else(tmp_path):
    source = (
        "import sys; before = set(sys.modules); import jitprof; print(*set(sys.modules) - before)"
    )
    assert python("-c", source, cwd=tmp_path).stdout.split() == ["jitprof"]
    assert all(getattr(jitprof, name) for name in jitprof.__all__)


@pytest.mark.also_on("windows", "macos")
def test_a_profile_is_its_own_run_even_if_the_file_is_replaced(tmp_path):
    with jitprof.Profiler(tmp_path / "out") as first:
        count_to(15_000_000)
    with jitprof.Profiler(tmp_path / "out"):
        pass
    assert under(first.profile.stacks, "count_to")


@pytest.mark.also_on("windows", "macos")
def test_the_programs_exception_comes_before_a_failure_to_finish(tmp_path):
    def lose_the_file():
        with jitprof.Profiler(tmp_path / "out"):
            (tmp_path / "out").unlink()
            raise KeyError

    with pytest.raises(KeyError):
        lose_the_file()


@pytest.mark.portable
def test_a_profiler_that_is_never_stopped_leaves_no_temporary_file(tmp_path):
    (tmp_path / "temporary").mkdir()
    run_program(tmp_path, BUSY + "jitprof.Profiler().start()", env={"TMPDIR": "temporary"})
    assert not list((tmp_path / "temporary").iterdir())


def test_jitprof_can_be_imported_afresh(tmp_path):
    source = """
from unittest import mock
for _ in range(2):
    with mock.patch.dict(sys.modules), jitprof.Profiler() as profiler:
        exec("busy(0.05)")
    assert profiler.profile.samples
"""
    run_program(tmp_path, BUSY + source)


def test_a_fork_goes_on_while_another_thread_holds_the_loaders_lock(tmp_path):
    source = """
import ctypes, threading, warnings
warnings.simplefilter("ignore")
inside, forked = threading.Event(), threading.Event()

@ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)
def wait_for_the_fork(*arguments):
    inside.set()
    return forked.wait()

with jitprof.Profiler("out"):
    threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(wait_for_the_fork, 0)).start()
    inside.wait()
    time.sleep(0.1)  # by now the recorder waits for the loader
    if os.fork() == 0:
        os._exit(0)
    forked.set()
"""
    run_program(tmp_path, BUSY + source)


def test_an_adapter_never_swallows_the_exception_of_a_signal_handler():
    def time_out(number, frame):
        raise TimeoutError

    before = signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TimeoutError), warn_on_failure("nothing is lost"):
            signal.raise_signal(signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.short
@pytest.mark.skipif(sys.version_info < (3, 14), reason="concurrent.interpreters is new in 3.14")
def test_a_subinterpreter_starts_quietly_under_the_launcher(tmp_path):
    source = "from concurrent import interpreters; interpreters.create().exec('sum(range(10**6))')"
    assert profile_program(tmp_path, source).samples


def test_a_profile_shows_itself_in_ipython_without_the_extension(tmp_path):
    source = """
        import jitprof
        from IPython.core.formatters import DisplayFormatter

        with jitprof.Profiler() as profiler:
            sum(range(10_000_000))
        shown, _ = DisplayFormatter().format(profiler.profile)
        print(shown["text/html"][:7], "<module>" in shown["text/plain"])
    """
    pytest.importorskip("IPython")
    assert run_program(tmp_path, source) == "<iframe True\n"
