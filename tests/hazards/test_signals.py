"""The program's own signals, handlers and tools."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import jitprof
from support.programs import command, python, run_program, write_program
from support.stacks import assert_complete, seconds, under

IN_ORDER = """
if sys.argv[1] == "before":
    set_up()
profiler().start()
if sys.argv[1] == "after":
    set_up()
"""


@pytest.mark.parametrize("order", ["before", "after"])
def test_faulthandler_still_dumps_on_request_and_on_a_fault(tmp_path, child_env, order):
    source = f"""
from hazards.child import *
import faulthandler, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
def set_up():
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
def ask(): signal.raise_signal(signal.SIGUSR1)
def crash(): ctypes.string_at(8)
{IN_ORDER}
busy(0.6), ask(), crash()
"""
    result = python(write_program(tmp_path, source), order, cwd=tmp_path, env=child_env)
    assert result.returncode == -signal.SIGSEGV
    asked, crashed = result.stderr.split("Fatal Python error: Segmentation fault")
    assert "in ask" in asked
    assert "in crash" in crashed
    assert under(jitprof.load(tmp_path / "out.jitprof").stacks, "busy")


@pytest.mark.parametrize("order", ["before", "after"])
def test_wasmtime_still_catches_its_traps(record, order):
    pytest.importorskip("wasmtime")
    source = f"""
import wasmtime
def set_up():
    global store, exports
    store = wasmtime.Store()
    module = wasmtime.Module(store.engine, '''(module (memory 1)
        (func (export "load") (drop (i32.load (i32.const 1000000))))
        (func (export "divide") (drop (i32.div_s (i32.const 1) (i32.load (i32.const 0)))))
        (func (export "stop") unreachable)
        (func $again (export "recurse") (call $again)))''')
    exports = wasmtime.Instance(store, module, []).exports(store)
def trap(name):
    try:
        exports[name](store)
    except wasmtime.Trap as error:
        return error.trap_code.name
{IN_ORDER}
tell(sorted({{trap(name) for name in ["load", "divide", "stop", "recurse"] * 300}}))
"""
    traps, profile = record(source, order)
    assert traps == [
        "INTEGER_DIVISION_BY_ZERO",
        "MEMORY_OUT_OF_BOUNDS",
        "STACK_OVERFLOW",
        "UNREACHABLE",
    ]
    assert under(profile.stacks, "trap")


def test_the_programs_own_timers_and_handlers_get_their_signals_and_no_others(record):
    counts, profile = record("""
        counts = dict.fromkeys([signal.SIGURG, signal.SIGPROF, signal.SIGALRM], 0)
        def count(number, frame):
            counts[number] += 1
        for number in counts:
            signal.signal(number, count)
        with profiler():
            for turn in range(5):
                signal.setitimer(signal.ITIMER_PROF, 0.02)
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                busy(0.06)
                while counts[signal.SIGPROF] == turn:  # on a busy machine, ticks can miss us
                    sum(range(10**5))
                signal.raise_signal(signal.SIGURG)
            signal.setitimer(signal.ITIMER_PROF, 1000, 500)
        signal.raise_signal(signal.SIGURG)
        tell([*counts.values(), signal.getitimer(signal.ITIMER_PROF)[1]])
    """)
    assert counts == [6, 5, 5, 500]
    assert seconds(under(profile.stacks, "busy")) == pytest.approx(0.3, rel=0.25)


def test_cprofile_and_coverage_work_beside_it(record):
    pytest.importorskip("coverage")
    (calls, lines), profile = record("""
        import cProfile, coverage, pstats
        def step(number):
            if number < 0:
                return 0
            return busy(0.001)
        tracer, cover = cProfile.Profile(), coverage.Coverage(data_file=None, include=__file__)
        with profiler():
            cover.start()
            with tracer:
                for number in range(400):
                    step(number)
            cover.stop()
        first = step.__code__.co_firstlineno
        tell([pstats.Stats(tracer).get_stats_profile().func_profiles["step"].ncalls,
              [first + n in cover.get_data().lines(__file__) for n in (1, 2, 3)]])
    """)
    assert (calls, lines) == ("400", [True, False, True])
    assert_complete(under(profile.stacks, "step"), at_least=0.95)


def test_a_thread_that_waits_for_every_signal_gets_only_the_programs(record, mode, clock):
    received, profile = record("""
        everything, received = signal.valid_signals(), []
        def take_signals():
            while received[-1:] != [signal.SIGTERM]:
                received.append(signal.sigwait(everything))
                native.burn(0.003)
        def start_taker():
            received.clear()
            signal.pthread_sigmask(signal.SIG_BLOCK, everything)
            thread = started(take_signals)
            signal.pthread_sigmask(signal.SIG_SETMASK, [])
            return thread
        def feed(thread):
            for count, number in enumerate([signal.SIGUSR1] * 20 + [signal.SIGTERM]):
                signal.pthread_kill(thread.ident, number)
                while len(received) <= count:
                    busy(0.005)
            thread.join()
            return received[:]
        early = start_taker()
        time.sleep(0.1)
        with profiler():
            tell([feed(early), feed(start_taker())])
    """)
    assert received == [[signal.SIGUSR1] * 20 + [signal.SIGTERM]] * 2
    assert under(profile.stacks, "take_signals")


@pytest.mark.short
@pytest.mark.parametrize("order", ["before", "after"])
def test_a_thread_that_blocks_every_signal_finds_none_and_is_sampled(record, clock, order):
    source = f"""
def set_up():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
{IN_ORDER}
found = set()
for _ in range(30):
    native.burn(0.01)
    found |= {{*signal.sigpending(), native.read_any_signal()}}
tell(sorted(found))
"""
    found, profile = record(source, order)
    assert found == [0]
    assert seconds(under(profile.stacks, "burn")) == pytest.approx(0.3, rel=0.25)


@pytest.mark.parametrize("order", ["before", "after"])
def test_a_program_that_handles_every_signal_gets_only_its_own(record, clock, order):
    source = f"""
received = []
def set_up():
    for number in signal.valid_signals() - {{signal.SIGKILL, signal.SIGSTOP}}:
        signal.signal(number, lambda number, frame: received.append(number))
{IN_ORDER}
busy(0.2), signal.raise_signal(signal.SIGURG), busy(0.05)
tell(received)
"""
    received, profile = record(source, order)
    assert received == [signal.SIGURG]
    assert seconds(under(profile.stacks, "busy")) == pytest.approx(0.25, rel=0.25)


def test_the_listener_takes_no_signal_that_is_meant_for_the_process(record):
    received, _ = record("""
        numbers = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT}
        signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        jitprof.listen()
        with profiler():
            for number in numbers:
                os.kill(os.getpid(), number)
            time.sleep(0.1)
            tell(signal.sigpending() == numbers)
    """)
    assert received


def test_time_with_signals_blocked_by_a_system_call_is_unsampled(record, tmp_path, clock):
    _, profile = record("""
        def unblock(): block_by_system_call(False)
        with profiler():
            block_by_system_call(True)
            native.burn(0.6)
            unblock()
            busy(0.3)
    """)
    assert not under(profile.stacks, "burn")
    assert seconds(under(profile.stacks, "unblock")) < 0.005
    assert 0.1 < seconds(under(profile.stacks, "busy")) < 0.4
    assert profile.unsampled_seconds > 0.5
    assert "much time is unsampled" in command("report", "out.jitprof", cwd=tmp_path).stdout


GO_LIBRARY = """
package main

import "C"
import "runtime"

var running = make(chan bool)

//export CollectBesideLoop
func CollectBesideLoop(times C.int) {
	runtime.GOMAXPROCS(2)
	go func() {
		running <- true
		for {
		}
	}()
	<-running
	for ; times > 0; times-- {
		runtime.GC()
	}
}

func main() {}
"""


@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_go_still_preempts_a_busy_goroutine(record, tmp_path):
    (tmp_path / "loop.go").write_text(GO_LIBRARY)
    build = ["go", "build", "-buildmode=c-shared", "-o", "loop.so", "loop.go"]
    subprocess.run(
        build, cwd=tmp_path, env={**os.environ, "CGO_ENABLED": "1", "CC": "cc"}, check=True
    )
    for denied in ("", "'perf_event_open'"):
        _, profile = record(f"""
            deny({denied})
            with profiler():
                ctypes.CDLL("./loop.so").CollectBesideLoop(60)
        """)
        assert any("loop.so" in (each.frames[-1].library or "") for each in profile.stacks)


def test_a_change_of_group_still_reaches_every_thread(record, clock):
    # glibc passes it on with the signal that jitprof uses, and waits for each thread.
    groups, profile = record("""
        done = threading.Event()
        def work():
            while not done.is_set(): native.burn(0.01)
        with profiler(rate=20_000):
            threads = [started(work) for _ in range(2)]
            time.sleep(0.02)
            group = 4242 if os.getuid() == 0 else os.getgid()
            for _ in range(30):
                os.setegid(group)
            own = [threading.get_native_id(), *(each.native_id for each in threads)]
            texts = [open(f"/proc/self/task/{each}/status").read() for each in own]
            done.set()
            tell([int(text.split("Gid:")[1].split()[1]) == group for text in texts])
    """)
    assert groups == [True] * 3
    assert under(profile.stacks, "burn")


def test_no_signal_outlives_an_exec(tmp_path, child_env, clock):
    source = """
        from hazards.child import *
        for _ in range(15):
            if not (child := os.fork()):
                profiler(rate=20_000).start()
                busy(0.02)
                native.become_true()
            tell(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_program(tmp_path, source, env=child_env).split() == ["0"] * 15


def test_the_program_may_leave_no_room_for_queued_signals(record, clock):
    _, profile = record("""
        import resource
        with profiler():
            busy(0.1)
            resource.setrlimit(resource.RLIMIT_SIGPENDING, (0, 0))
            native.burn(0.2)
    """)
    assert under(profile.stacks, "busy")
    assert profile.seconds + profile.unsampled_seconds > 0.25


def test_busy_threads_may_be_cancelled_at_any_instruction(record):
    _, profile = record("with profiler(rate=20_000): native.cancel_busy_threads(60)")
    assert profile._runs[0].finished
    assert under(profile.stacks, "be_cancelled")


@pytest.mark.short
@pytest.mark.skipif(sys.version_info < (3, 12), reason="jitprof has no hook before a fork")
def test_an_interrupt_just_before_a_fork_is_not_dropped(record):
    outcome, _ = record("""
        import functools
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with profiler():
            # Hooks run newest first, and this one leaves the interrupt pending.
            os.register_at_fork(before=functools.partial(ctypes.CDLL(None)["raise"], signal.SIGINT))
            try:
                if os.fork() == 0:
                    os._exit(0)
                busy(0.01)
            except KeyboardInterrupt:
                tell("interrupted")
    """)
    assert outcome == "interrupted"
