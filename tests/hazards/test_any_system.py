"""The hazards that every back end meets, and those of suspending a thread on Windows."""

import json
import math
import textwrap
from collections import Counter
from pathlib import Path

import pytest

import jitprof
from support.compilers import IS_WINDOWS, shared_library
from support.packages import IS_FREE_THREADED
from support.platforms import IS_EMULATED
from support.programs import python, run_program, write_program
from support.stacks import assert_complete, names, samples, seconds, under

# Linux x86-64 has finer tests of the same things.
pytestmark = pytest.mark.only_on("windows", "aarch64", "macos")

NATIVE = Path(__file__).parent / "native"
SLOWEST_TICK_RATE = 64

# Their frames differ in size, so that neither can be walked by the other's rules.
PLUGIN = """
#include "work.h"
OWN_FRAME void only_{name}(int count) {{
    volatile int room[{room}];
    for (room[0] = 0; room[0] < count; room[0]++) {{}}
}}
void entry(int count) {{ only_{name}(count); }}
"""

PRELUDE = """
import ctypes, json, os, sys, threading, time
import jitprof

mode, churn, a, b = sys.argv[1:]
native = ctypes.CDLL(churn)
for function in (native.burn, native.allocate):
    function.argtypes = [ctypes.c_double]
native.load_and_unload.restype = ctypes.c_size_t
profiler = jitprof.Profiler("out.jitprof", rate=2000, mode=mode)

def tell(value):
    print(json.dumps(value), flush=True)

def started(target, *arguments):
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread

def keep_loading(path, count, seconds):
    until, addresses = time.thread_time() + seconds, []
    while time.thread_time() < until:
        addresses.append(native.load_and_unload(os.fsencode(path), count))
    return addresses

def use_a(*arguments): return keep_loading(a, *arguments)
def use_b(*arguments): return keep_loading(b, *arguments)
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    flags = f"-I{NATIVE}", "-fno-optimize-sibling-calls"
    one_address = ["-Wl,--image-base=0x50000000,--disable-dynamicbase"] * IS_WINDOWS
    plugins = [
        shared_library(folder, name, PLUGIN.format(name=name, room=room), *flags, *one_address)
        for name, room in (("a", 100), ("b", 300))
    ]
    loader = ["-ldl"] * (not IS_WINDOWS)
    return shared_library(folder, "churn", "#include <churn.c>", *flags, *loader), *plugins


@pytest.fixture
def record(tmp_path, libraries):
    def run(source, mode="cpu"):
        output = run_program(tmp_path, PRELUDE + textwrap.dedent(source), mode, *libraries)
        return json.loads(output or "null"), jitprof.load(tmp_path / "out.jitprof")

    return run


def assert_each_plugin_keeps_to_its_user(profile):
    for own, other in ("ab", "ba"):
        stacks = under(profile.stacks, f"use_{own}")
        files = {frame.library or "" for stack in stacks for frame in stack.frames}
        assert not [file for file in files if Path(file).stem == f"lib{other}"]
        inside = [stack for stack in under(stacks, f"only_{own}") if stack.complete]
        assert inside
        assert {names(stack)[-3:] for stack in inside} == {
            ("load_and_unload", "entry", f"only_{own}")
        }


@pytest.mark.portable
@pytest.mark.short_emulated
def test_threads_that_allocate_and_load_libraries_in_a_loop_never_deadlock(record, mode):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        def briefly_and_at_length(use): return use(0, 0.3) + use(20_000_000, 0.3)
        with profiler, ThreadPoolExecutor(4) as pool:
            loaders = [pool.submit(briefly_and_at_length, use) for use in (use_a, use_b)]
            list(pool.map(native.allocate, [1, 1]))
            tell([each.result() for each in loaders])
    """
    loads, profile = record(source, mode)
    assert all(len(addresses) > 10 and all(addresses) for addresses in loads)
    assert_each_plugin_keeps_to_its_user(profile)
    allocating = [stack for stack in under(profile.stacks, "allocate") if stack.state == "native"]
    assert len({stack.thread_id for stack in allocating}) == 2
    in_allocator = [stack for stack in allocating if stack.frames[-1].name != "allocate"]
    assert samples(in_allocator) > 20
    assert samples(stack for stack in allocating if stack.complete) > 0.95 * samples(allocating)


@pytest.mark.only_on("windows")
def test_a_dll_that_takes_the_address_of_an_unloaded_one_has_its_own_names_and_rules(record):
    addresses, profile = record("""
        with profiler:
            tell([each for use in [use_a, use_b] * 10 for each in use(20_000_000, 0.1)])
    """)
    assert len(set(addresses)) == 1
    assert_each_plugin_keeps_to_its_user(profile)
    assert_complete(under(profile.stacks, "entry"), at_least=1)


def test_cpu_mode_gives_each_thread_the_time_of_its_clock_and_a_sleeper_none(record):
    truth, profile = record("""
        truth, go = {}, threading.Event()
        def work(seconds):
            go.wait()
            before = time.thread_time()
            native.burn(seconds)
            truth[threading.current_thread().name] = time.thread_time() - before
        def nap(): time.sleep(0.5)
        early = started(work, 0.6)
        with profiler:
            late = started(work, 0.3)
            nap()
            go.set()
            early.join(), late.join()
        tell(truth)
    """)
    sampled = Counter()
    for stack in under(profile.stacks, "burn"):
        sampled[stack.thread_name] += stack.seconds
    assert sampled.keys() == truth.keys()
    for name, spent in truth.items():
        tolerance = 4.5 * math.sqrt(spent / SLOWEST_TICK_RATE) / 4
        assert sampled[name] == pytest.approx(spent, abs=tolerance)
    assert seconds(under(profile.stacks, "nap")) <= 2 / SLOWEST_TICK_RATE


@pytest.mark.only_on("windows")
def test_work_is_not_put_on_the_calls_that_lead_into_the_next_sleep(record):
    _, profile = record("""
        def work(): sum(range(100_000))
        def nap(): time.sleep(0.001)
        until = time.thread_time() + 1.5
        with profiler:
            while time.thread_time() < until:
                for _ in range(20):
                    work(), nap()
    """)
    leaves = {stack.frames[-1].name for stack in under(profile.stacks, "nap")}
    assert not leaves & {"NtCreateTimer", "NtSetTimer", "NtResetEvent"}
    assert seconds(under(profile.stacks, "work")) > 3 * seconds(under(profile.stacks, "nap"))


def test_wall_mode_puts_a_wait_on_its_line(record):
    source = """
        def nap():
            began = time.perf_counter()
            time.sleep(1.5)
            return time.perf_counter() - began
        with profiler:
            tell(nap())
    """
    slept, profile = record(source, "wall")
    asleep = [stack for stack in under(profile.stacks, "nap") if stack.state == "idle"]
    assert slept >= 1.48  # a tick short, on Windows
    assert seconds(asleep) == pytest.approx(slept, abs=0.55)  # looks may be 0.25 s apart
    longest = max(asleep, key=lambda stack: stack.seconds)
    leaf = [frame for frame in longest.frames if frame.kind == "python"][-1]
    assert (leaf.name, leaf.line - leaf.first_line) == ("nap", 2)


@pytest.mark.skipif(IS_FREE_THREADED, reason="this Python has no GIL")
@pytest.mark.skipif(IS_EMULATED and not IS_WINDOWS, reason="the kernel tells of qemu's own waits")
def test_wall_mode_tells_a_wait_for_the_gil_from_others(record):
    source = """
        def compute():
            until = time.thread_time() + 0.4
            while time.thread_time() < until:
                sum(range(100_000))
        with profiler:
            for thread in [started(compute) for _ in range(3)]:
                thread.join()
    """
    _, profile = record(source, "wall")
    for_gil = [stack for stack in under(profile.stacks, "compute") if stack.state == "gil"]
    assert seconds(for_gil) > 0.8  # two of the three wait, for 1.2 s
    assert "idle" in {stack.state for stack in under(profile.stacks, "Thread.join")}


def test_threads_that_start_and_end_are_sampled_from_their_own_roots(record, mode):
    source = """
        def in_python(): native.burn(0.08)
        with profiler:
            for _ in range(6):
                native.run_brief_thread()
                started(in_python).join()
    """
    _, profile = record(source, mode)
    running = under(profile.stacks, "burn")  # under Wine, mostly where it reads the CPU clock
    assert all(stack.complete for stack in running)
    raw, from_python = under(running, "live_briefly"), under(running, "in_python")
    assert samples(raw) + samples(from_python) == samples(running)
    assert {names(stack, "python") for stack in raw} == {()}
    assert min(samples(raw), samples(from_python)) >= 5


@pytest.mark.only_on("windows")
def test_a_thread_that_has_ended_is_let_go(record):
    kept, _ = record("""
        kernel = ctypes.WinDLL("kernel32")
        def exists(thread):
            handle = kernel.OpenThread(0x100000, False, thread)  # SYNCHRONIZE
            return bool(handle and kernel.CloseHandle(handle))
        with profiler:
            threads = [native.run_brief_thread() for _ in range(6)]
            for _ in range(100):
                if threads := list(filter(exists, threads)):
                    time.sleep(0.1)
        tell(threads)
    """)
    assert kept == []


@pytest.mark.only_on("windows")
def test_a_wrong_rule_that_leads_into_a_stacks_guard_pages_leaves_them_unspent(record):
    are_unspent, profile = record("""
        address = ctypes.cast(native.count_down, ctypes.c_void_p).value
        with jitprof.register_code(address, 48, "misleading", [(0, 8 * 4096)]), profiler:
            tell(native.count_under_guard_pages(ctypes.c_double(0.4)))
    """)
    assert are_unspent
    assert {stack.complete for stack in under(profile.stacks, "misleading")} == {False}


@pytest.mark.only_on("windows")
@pytest.mark.parametrize(
    "leave", ["sys.exit", "os._exit", "ctypes.windll.kernel32.ExitProcess"], ids=str
)
def test_the_process_may_exit_while_its_threads_are_being_suspended(tmp_path, libraries, leave):
    source = f"""
        native.unload_at_exit(os.fsencode(b))
        profiler.start()
        started(native.allocate, 1000), started(use_a, 0, 1000)
        native.burn(0.6)
        {leave}(7)
    """
    script = write_program(tmp_path, PRELUDE + textwrap.dedent(source))
    result = python(script, "wall", *libraries, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (7, "")
    profile = jitprof.load(tmp_path / "out.jitprof")
    assert profile._runs[0].finished == (leave == "sys.exit")
    assert under(profile.stacks, "burn")
