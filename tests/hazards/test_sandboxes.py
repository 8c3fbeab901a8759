"""Seccomp filters, gVisor, and the clocks that they leave."""

import errno
import json
import shutil
import subprocess
import sys

import pytest
from hazards.filters import under_filter

import jitprof
from jitprof.analysis.notes import notes_on
from support.programs import WATCHDOG_SECONDS, python, write_program
from support.stacks import names, seconds, under

# What systemd's @system-service kills on, and what its ~@resources adds.
SERVICE = ["perf_event_open", "pidfd_getfd", "sched_setattr"]
OPTIONAL = ["process_vm_readv", "get_robust_list", "pidfd_open", "signalfd4"]
OPTIONAL += ["prctl"] * (sys.version_info < (3, 14))  # later Pythons name their threads with it

FILTERS = {
    "service": (SERVICE, "sampler_thread"),
    "no timers": ([*OPTIONAL, "timer_create"], "sampler_thread"),
    "no sockets": (["socket", "perf_event_open"], "sampler_thread"),
    "no server": (["bind", "accept4", "close_range"], "sampler_thread"),
    "no queued signals": (["perf_event_open", "rt_tgsigqueueinfo"], "cpu_timer"),
}

WORK = """
    from hazards.child import *
    signal.signal(signal.SIGCHLD, lambda *_: tell("a child ended"))
    def work(): native.burn(0.3)
    def rest(): time.sleep(0.2)
    started(work).join(), rest()
"""


@pytest.mark.parametrize("case", FILTERS)
def test_a_filter_that_kills_leaves_the_program_alive_and_sampled(tmp_path, child_env, case):
    calls, clock = FILTERS[case]
    run = [
        "-m",
        "jitprof",
        "run",
        "-q",
        "--mode",
        "wall",
        "-o",
        "out",
        write_program(tmp_path, WORK),
    ]
    result = python(*under_filter("kill", calls), *run, cwd=tmp_path, env=child_env)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "program.py"]
    profile = jitprof.load(tmp_path / "out")
    assert profile._runs[0].clock == clock
    burning = [each for each in under(profile.stacks, "burn") if each.state == "native"]
    assert seconds(burning) > 0.2
    assert all(each.complete for each in burning)
    assert under(profile.stacks, "rest")


LISTENING = """
    from hazards.child import *
    import subprocess
    try:
        jitprof.listen()
    except jitprof.JitprofError as error:
        sys.exit(str(error))
    client = subprocess.Popen([sys.executable, "-m", "jitprof", "dump", str(os.getpid())])
    while client.poll() is None:
        busy(0.01)
"""


def test_a_service_under_a_filter_survives_a_look_into_it(tmp_path, child_env):
    program = write_program(tmp_path, LISTENING)
    result = python(*under_filter("kill", SERVICE), program, cwd=tmp_path, env=child_env)
    assert (result.returncode, result.stderr) == (0, "")
    assert "<module>" in result.stdout


def test_listening_is_refused_where_sockets_would_kill(tmp_path, child_env):
    program = write_program(tmp_path, LISTENING)
    result = python(*under_filter("kill", ["socket"]), program, cwd=tmp_path, env=child_env)
    assert result.returncode == 1
    assert "a seccomp filter forbids this process to use sockets" in result.stderr


def test_the_program_may_add_a_filter_that_kills_while_it_is_recorded(record):
    _, profile = record("""
        def later(): native.burn(0.2)
        with profiler():
            forbid("kill", ["perf_event_open", "clone"])  # threads start by clone3
            started(later).join()
    """)
    assert seconds(under(profile.stacks, "later")) > 0.1


@pytest.mark.short
def test_no_wait_or_transfer_is_cut_short(record, clock):
    cut, profile = record("""
        with profiler():
            cut = [native.wait_in_many_ways(400), native.transfer_large_blocks(40)]
            sleep, moment = ctypes.CDLL("libc.so.6").nanosleep, (ctypes.c_long * 2)(0, 30000)
            cut.append(sum(sleep(moment, None) != 0 for _ in range(2000) if sum(range(1000))))
        tell(cut)
    """)
    assert cut == [0, 0, 0]
    assert profile._runs[0].clock == clock
    transfers = under(profile.stacks, "transfer_large_blocks")
    in_calls = [each for each in transfers if names(each)[-1].endswith(("read", "write"))]
    assert seconds(in_calls) > 0.8 * seconds(transfers)


def test_a_thread_that_makes_its_own_system_calls_is_left_to_the_cpu_timer(record):
    cut, profile = record("""
        deny("perf_event_open")
        with profiler(rate=997):
            for _ in range(5):
                native.burn(0.002), native.sleep_by_instruction(30_000_000)
            calls = (native.sleep_by_instruction(30_000) for _ in range(3000) if sum(range(999)))
            tell(sum(result != 0 for result in calls))
            native.burn(0.2)
    """)
    assert cut == 0
    assert profile._runs[0].clock == "cpu_timer+sampler_thread"
    assert seconds(under(profile.stacks, "burn")) > 0.15
    assert any("on the kernel's tick" in note for note in notes_on(profile))


def test_a_thread_that_reads_a_socket_through_stdio_is_left_to_the_cpu_timer(record):
    errors, profile = record("""
        import socket, struct
        deny("perf_event_open")
        libc, (ours, _theirs) = ctypes.CDLL(None, use_errno=True), socket.socketpair()
        libc.fdopen.restype = ctypes.c_void_p
        stream = ctypes.c_void_p(libc.fdopen(ours.fileno(), b"r"))
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 30_000))
        with profiler(rate=997):
            for _ in range(10):
                native.burn(0.002), libc.fgetc(stream)
            tell(ctypes.get_errno())
    """)
    assert (errors, profile._runs[0].clock) == (errno.EAGAIN, "cpu_timer+sampler_thread")


@pytest.mark.parametrize("call", ["leave_a_sleep_by_longjmp", "exec_in_a_child_of_vfork"])
def test_work_after_a_call_that_never_returned_is_sampled(record, clock, call):
    _, profile = record(f"with profiler(rate=997): native.{call}()")
    assert seconds(under(profile.stacks, "burn")) == pytest.approx(0.3, rel=0.25)


def test_a_wait_that_the_kernel_restarts_leaves_the_thread_its_clock(record):
    _, profile = record("""
        deny("perf_event_open")
        with profiler():
            busy(0.02), os.system("sleep 0.1"), busy(0.05)
    """)
    assert profile._runs[0].clock == "sampler_thread"


def test_a_filter_that_refuses_new_processes_leaves_the_usual_calls(record):
    _, profile = record("""
        deny("clone")  # threads start by clone3
        with profiler():
            busy(0.1)
    """)
    assert under(profile.stacks, "busy")


def in_gvisor(*command, **options):
    sandbox = ["runsc", "--rootless", "--network=none", "do"]
    return subprocess.run(
        [*sandbox, *command], capture_output=True, text=True, timeout=WATCHDOG_SECONDS, **options
    )


@pytest.mark.skipif(not shutil.which("runsc"), reason="gVisor is not installed")
def test_under_gvisor_nothing_is_cut_short_and_sleepers_have_their_lines(tmp_path, child_env):
    if in_gvisor("/bin/true").returncode:
        pytest.skip("gVisor cannot run on this machine")
    source = """
        from hazards.child import *
        def rest(): time.sleep(1.2)  # looks are dear there, and up to 250 ms apart
        with jitprof.Profiler(mode="wall") as profiler:
            cut = native.wait_in_many_ways(300)
            native.burn(0.3), rest()
        tell([cut, {each.name: each.total_seconds for each in profiler.profile.functions}])
    """
    variables = [f"{name}={value}" for name, value in child_env.items()]
    result = in_gvisor("/usr/bin/env", *variables, sys.executable, write_program(tmp_path, source))
    assert result.returncode == 0, result.stderr
    cut, times = json.loads(result.stdout)
    assert cut == 0
    assert times["burn"] > 0.2
    assert times["rest"] > 0.6
