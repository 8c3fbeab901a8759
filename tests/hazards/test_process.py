"""Starting, stopping, forking and dying."""

import signal
import subprocess
import sys
import time
from os import environ

import pytest

import jitprof
from support.kernels import LLVMLITE
from support.programs import WATCHDOG_SECONDS, write_program
from support.stacks import assert_complete, seconds, under


def test_10_000_starts_and_stops_under_busy_threads_leave_nothing_behind(record):
    (before, after, growth), _ = record("""
        import gc
        from jitprof._native import lib
        def held():
            counts = [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]
            timers = "/proc/self/timers"
            return counts, open(timers).read() if os.path.exists(timers) else ""
        def sizes():
            # CPython's cache of attributes keeps thousands of names that C code has made.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            gc.collect()
            return kilobytes(), kilobytes("VmSize"), sys.getallocatedblocks()
        def cycle(number):
            is_wall = number % 2
            if number:
                os.unlink("out.jitprof")
            if number % 100 < 2:
                with jitprof.Profiler("out.jitprof", 10_000, "wall" if is_wall else "cpu"):
                    busy(0.0002)
            else:  # the same, but for looking up names, which takes ten times as long
                options = lib.JP_IN_WALL_MODE * is_wall
                assert lib.jp_recorder_start(b"out.jitprof", 10_000, 0, options) == 0
                busy(0.0001)
                assert lib.jp_recorder_stop() == 0
        native.start_pool()
        before = held()
        for number in range(10_000):
            if number == 2000:
                early = sizes()
            cycle(number)
        tell([before, held(), [now - then for now, then in zip(sizes(), early)]])
        native.end_pool()
    """)
    assert after == before
    resident_kb, mapped_kb, python_blocks = growth
    assert resident_kb < 2000
    assert mapped_kb < 4000
    assert python_blocks < 300


@pytest.mark.short
def test_exiting_without_a_stop_under_busy_threads_finishes_the_recording(record, mode):
    _, profile = record("""
        native.start_pool()
        profiler().start()
        threading.Thread(target=busy, args=[1000], daemon=True).start()
        os.chdir("/")
        busy(0.3)
    """)
    assert profile._runs[0].finished
    running = [stack for stack in under(profile.stacks, "busy") if stack.state == "interpreter"]
    assert_complete(running, at_least=0.95)
    assert under(profile.stacks, "keep_busy")


FORK = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)
def in_child():
    busy(0.005)
def fork(then=lambda: None):
    if (child := os.fork()) == 0:
        in_child()
        then()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def assert_only_the_parents(profile):
    assert not under(profile.stacks, "in_child")
    assert profile._runs[0].finished
    assert not profile._runs[0].warnings


def test_a_process_of_several_gigabytes_forks(record, mode):
    source = """
import mmap
# A fork copies all the page tables, and a signal that comes meanwhile may restart it.
pages = mmap.mmap(-1, 4 << 30, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
pages.madvise(mmap.MADV_NOHUGEPAGE)
pages[:: 1 << 16] = bytes(1 << 16)
with profiler():
    for _ in range(10):
        fork()
    busy(0.05)
"""
    _, profile = record(FORK + source)
    assert_only_the_parents(profile)
    assert under(profile.stacks, "fork")
    assert under(profile.stacks, "busy")


def test_a_fork_may_come_during_a_compile_or_a_registration(record, tmp_path, mode):
    pytest.importorskip("llvmlite")
    source = """
from support.executable import LEAF, Memory, keep_calling
memory, is_done, turns = Memory(LEAF + LEAF), False, {"compile": 0, "register": 0}
def compile_code():
    while not is_done:
        machine = llvm.Target.from_default_triple().create_target_machine()
        with llvm.create_mcjit_compiler(llvm.parse_assembly(loop_ir("f")), machine) as engine:
            engine.finalize_object()
        turns["compile"] += 1
def register():
    while not is_done:
        with jitprof.register_code(memory.address, len(LEAF), "parents") as region:
            region.update(name="renamed")
        turns["register"] += 1
def record_own():
    jitprof.register_code(memory.address + len(LEAF), len(LEAF), "childs")
    with profiler("child.jitprof"):
        keep_calling(memory.function(len(LEAF)), 0.02)
sys.setswitchinterval(0.0002)
with profiler():
    threads = [started(compile_code), started(register)]
    for number in range(20):
        fork(record_own if number % 5 == 0 else in_child)
    is_done = True
    for thread in threads:
        thread.join()
tell(turns)
"""
    turns, profile = record(LLVMLITE + FORK + source)
    assert min(turns.values()) > 1
    assert_only_the_parents(profile)
    assert not under(profile.stacks, "childs")
    assert under(jitprof.load(tmp_path / "child.jitprof").stacks, "childs")


ENDLESS = """
import ctypes, os, resource, signal, sys
import jitprof
from support.executable import Memory

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own would wait for the kernel
libc = ctypes.CDLL(None)
libc.signal(signal.SIGUSR1, libc._exit)  # os._exit itself would wait for the GIL
memory = Memory(bytes.fromhex("ffc8 ebfc"))  # again: dec eax; jmp again
jitprof.register_code(memory.address, 4, "endless", [(0, 8)])

def call_kernel():
    print(flush=True)
    ctypes.PYFUNCTYPE(None)(memory.address)()

call_kernel()
"""


def cpu_seconds_of(pid):
    return time.clock_gettime(~pid << 3 | 2)  # the kernel's MAKE_PROCESS_CPUCLOCK


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGSEGV", "SIGKILL", "_exit"])
def test_a_death_in_a_kernel_that_holds_the_gil_loses_under_a_second(tmp_path, child_env, name):
    run = [sys.executable, "-m", "jitprof", "run", "-q", "-r", "10000", "-o", "out.jitprof"]
    number = getattr(signal, name, signal.SIGUSR1)
    with subprocess.Popen(
        [*run, write_program(tmp_path, ENDLESS)],
        cwd=tmp_path,
        env={**environ, **child_env},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as child:
        try:
            assert child.stdout.readline() == b"\n"
            until, deadline = cpu_seconds_of(child.pid) + 1.2, time.time() + WATCHDOG_SECONDS
            while cpu_seconds_of(child.pid) < until and time.time() < deadline:
                time.sleep(0.02)
            sent_at = time.time()
            child.send_signal(number)
            assert child.communicate(timeout=WATCHDOG_SECONDS) == (b"", b"")
        finally:
            child.kill()
    assert child.returncode == (number if name == "_exit" else -number)
    profile = jitprof.load(tmp_path / "out.jitprof")
    (recorded,) = profile._runs
    assert not recorded.finished
    assert recorded.started + recorded.duration > sent_at - 1
    stacks = under(under(profile.stacks, "endless"), "call_kernel")
    assert seconds(stacks) > 0.2
    assert all(stack.complete for stack in stacks)
    assert under(stacks, "_PyEval_EvalFrameDefault")
