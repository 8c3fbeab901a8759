"""Where the time goes, against the clocks of the threads themselves."""

import math
import statistics
import time
from collections import Counter

import pytest

from jitprof.analysis.notes import notes_on
from support.stacks import assert_complete, samples, seconds, under

SLOWEST_TICK_RATE = 100
RUNNING = ("native", "interpreter")

# Everything but the recorder's own thread, which lives from the start to the stop.
TOTAL = """
import contextlib, resource
def used():
    usage = resource.getrusage(resource.RUSAGE_SELF)
    total = usage.ru_utime + usage.ru_stime
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(OSError):  # a joined thread is listed a little longer
            if open(f"/proc/self/task/{thread}/comm").read() == "jitprof\\n":
                total -= time.clock_gettime(~int(thread) << 3 | 6)
    return total
"""


@pytest.mark.usefixtures("perf_events")
def test_each_of_200_threads_from_before_and_after_has_the_time_of_its_clock(record):
    source = """
from concurrent.futures import ThreadPoolExecutor
go, done = threading.Barrier(201), threading.Barrier(201)
def work(number):
    go.wait()
    before = time.thread_time()
    native.burn(0.015 if number % 2 else 0.005)
    spent = time.thread_time() - before
    done.wait()
    return threading.get_native_id(), spent
with ThreadPoolExecutor(100) as early, ThreadPoolExecutor(100) as late:
    results = [early.map(work, range(100))]
    with profiler():
        before = used()
        results.append(late.map(work, range(100)))
        time.sleep(0.3)
        go.wait(), done.wait()
        total = used() - before
    tell([[list(each) for each in results], total])
"""
    (pools, total), profile = record(TOTAL + source)
    burning = under(profile.stacks, "burn")
    assert_complete(burning, at_least=1)
    sampled = Counter()
    for stack in burning:
        sampled[stack.thread_id] += stack.seconds
    for pool in pools:
        assert all(sampled[thread] for thread, _ in pool)
        # A tick that lands in the kernel adds its whole length, to a few.
        enough = [sampled[thread] > 0.8 * spent for thread, spent in pool]
        assert sum(enough) >= 90
        assert statistics.median(sampled[thread] / spent for thread, spent in pool) < 1.1
        assert sum(sampled[thread] for thread, _ in pool) == pytest.approx(
            sum(spent for _, spent in pool), rel=0.1
        )
    assert profile.seconds + profile.unsampled_seconds == pytest.approx(total, rel=0.1)


@pytest.mark.parametrize(
    "work",
    [
        "native.run_brief_threads(150)",
        "for _ in range(150): started(native.burn, 0.005).join()",
    ],
    ids=["native", "python"],
)
def test_what_is_missed_of_threads_that_live_5_ms_shows_as_unsampled(record, mode, work):
    total, profile = record(
        f"{TOTAL}\nwith profiler():\n before = used()\n {work}\n tell(used() - before)"
    )
    burning = under(profile.stacks, "burn")
    assert samples(burning) > 10
    assert all(stack.complete for stack in burning if stack.state in RUNNING)
    assert profile._runs[0].cpu_seconds == pytest.approx(total, rel=0.05)
    if mode == "cpu":
        # Only ticks count the kernel's fifth of the time.
        tolerance = 4.5 * math.sqrt(total / 5 / SLOWEST_TICK_RATE)
        assert profile.seconds + profile.unsampled_seconds == pytest.approx(total, abs=tolerance)
        assert profile.unsampled_seconds > 0 or "native.run" not in work


@pytest.mark.usefixtures("perf_events")
def test_the_kernels_time_in_delivering_samples_is_not_counted_twice(record):
    # No faster: in a virtual machine a delivery can outlast 50 µs, and that time goes unsampled.
    _, profile = record("with profiler(rate=10_000): native.burn(1.5)")
    assert profile.seconds == pytest.approx(profile._runs[0].cpu_seconds, rel=0.08)


IN_KERNEL = {
    "calls": "os.readv(source, [buffer])",
    "faults": "pages.madvise(mmap.MADV_DONTNEED); pages[::4096] = marks",
}


@pytest.mark.parametrize("kind", IN_KERNEL)
def test_time_in_the_kernel_counts_on_the_calling_line(record, kind, clock):
    _, profile = record(f"""
        import mmap
        source, buffer = os.open("/dev/urandom", os.O_RDONLY), bytearray(1 << 18)
        pages, marks = mmap.mmap(-1, 4096 * 200, mmap.MAP_PRIVATE), bytes(200)
        def in_kernel(count):
            for _ in range(count):
                {IN_KERNEL[kind]}
        # Reading the CPU clock lets the scheduler in, so a busy machine preempts there.
        def timed(count):
            start = time.thread_time()
            in_kernel(count)
            return time.thread_time() - start
        count = 1 + int(50 * 0.02 / timed(50))
        with profiler():
            spent = 0
            while spent < 0.8:
                native.burn(last := timed(count))
                spent += last
    """)
    in_kernel = under(profile.stacks, "in_kernel")
    both = seconds(in_kernel) + seconds(under(profile.stacks, "burn"))
    # Only ticks see the kernel, and each of the 80 changes may fall anywhere in one.
    tolerance = 4.5 * math.sqrt(80 / 6) / SLOWEST_TICK_RATE / 1.6
    assert seconds(in_kernel) / both == pytest.approx(0.5, abs=tolerance)
    on_the_line = [
        stack
        for stack in in_kernel
        if any(f.name == "in_kernel" and f.line == f.first_line + 2 for f in stack.frames)
    ]
    assert seconds(on_the_line) > 0.9 * seconds(in_kernel)


# The sampling rate, the work's rate, and by how much the standard error may grow.
REPEATING_WORK = {
    "sampling period": (997, 997, 1),
    "millisecond": (997, 1000, 1),
    "round rate": (1000, 1000, 1),
    "low rate": (199, 1000, 1.5),
    "high rate": (10_000, 10_000, 1),
    "some event's period": (997, 1050, 3),
    "usual tick": (997, 250, 1),
}


def assert_first_part_has(share, profile, rate, growth):
    parts = under(profile.stacks, "do_part")
    first, count = under(parts, "first_part"), samples(parts)
    assert count >= 30  # on a busy machine the sampler's thread takes fewer, and heavier
    # Time without a sample of its own, as after a late poll, may all be of either part.
    unseen = max(0, 1 - count / rate / seconds(parts))
    middle = share * (1 - unseen) + unseen / 2
    tolerance = 4.5 * growth * math.sqrt(0.3 * 0.7 / count) + unseen / 2
    assert seconds(first) / seconds(parts) == pytest.approx(middle, abs=tolerance)


@pytest.mark.parametrize("case", REPEATING_WORK)
@pytest.mark.parametrize(
    "pace", [time.CLOCK_THREAD_CPUTIME_ID, time.CLOCK_MONOTONIC], ids=["cpu", "wall"]
)
def test_work_that_repeats_in_step_with_a_clock_is_not_aliased(record, clock, pace, case):
    rate, repeats, growth = REPEATING_WORK[case]
    share, profile = record(f"""
        native.repeat.argtypes = ctypes.c_int, ctypes.c_double, ctypes.c_double
        native.repeat.restype = ctypes.c_double
        with profiler(rate={rate}):
            tell(native.repeat({pace}, {repeats}, {{199: 2, 10_000: 0.3}}.get({rate}, 1)))
    """)
    assert_first_part_has(share, profile, rate, growth)


@pytest.mark.parametrize("clock", ["sampler_thread"], indirect=True)
def test_a_sampler_thread_on_the_same_processor_is_not_in_step_with_the_cpu_clock(record, clock):
    # It takes time from the work, so some of its polls must go without a sample.
    share, profile = record("""
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
        native.repeat.argtypes = ctypes.c_int, ctypes.c_double, ctypes.c_double
        native.repeat.restype = ctypes.c_double
        with profiler(rate=10_000):
            tell(native.repeat(time.CLOCK_THREAD_CPUTIME_ID, 10_000, 1))
    """)
    assert_first_part_has(share, profile, rate=10_000, growth=1.5)


def test_what_a_thread_does_first_on_waking_has_its_samples(record, clock):
    # The event's period is due for a change just as each burst ends.
    spent, profile = record("""
        def on_waking():
            start = time.thread_time()
            native.burn(0.0006)
            return time.thread_time() - start
        spent = 0
        with profiler(rate=1000):
            for _ in range(80):
                time.sleep(0.02)
                spent += on_waking()
                native.burn(0.032)
        tell(spent)
    """)
    tolerance = 4.5 * math.sqrt(80 / 4)  # each call has a sample or none
    assert seconds(under(profile.stacks, "on_waking")) == pytest.approx(spent, abs=tolerance / 1000)


@pytest.mark.usefixtures("perf_events")
def test_equal_calls_after_light_work_have_equal_times_among_200_sleepers(record):
    _, profile = record("""
        import threading
        for _ in range(200):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        with profiler(rate=1000):
            for call in range(15):
                for _ in range(40):
                    native.burn(0.002)
                    time.sleep(0.01)
                with jitprof.virtual_function(f"call {call}"):
                    native.burn(0.3)
    """)
    times = sorted(seconds(under(profile.stacks, f"call {call}")) for call in range(15))
    usual = statistics.median(times)
    assert usual == pytest.approx(0.3, rel=0.1)
    # The standard error is 4 ms. Only an excess is ours: the machine's host can take samples away.
    assert times[-2] - usual < 3.5 * 0.004


@pytest.mark.usefixtures("perf_events")
def test_one_call_of_20_ms_is_right_to_a_sample_or_two(record):
    spent, profile = record("""
        before = time.thread_time()
        sum(range(10**6))
        steps, spent = int(10**6 * 0.02 / (time.thread_time() - before)), []
        with profiler(rate=1000):
            for call in range(80):
                with jitprof.virtual_function(f"call {call}"):
                    before = time.thread_time()
                    sum(range(steps))
                    spent.append(time.thread_time() - before)
        tell(spent)
    """)
    errors = [seconds(under(profile.stacks, f"call {n}")) - each for n, each in enumerate(spent)]
    # Each end falls anywhere between two samples, and anywhere in a period's rounding. That makes
    # the standard error 0.7 ms. One call in twenty may also have a tick that fell in the kernel.
    near = sum(abs(error) < 0.0015 for error in errors) / 80
    assert near > 0.92 - 4.5 * math.sqrt(0.92 * 0.08 / 80)


def test_short_system_calls_have_their_whole_time(record, clock):
    spent, profile = record("""
        spent = 0
        with profiler(rate=1000):
            for _ in range(15):
                native.burn(0.02)
                before = time.thread_time()
                native.make_short_calls(ctypes.c_double(0.1))
                spent += time.thread_time() - before
        tell(spent)
    """)
    # The total follows the CPU clock to a few ticks, and each of 30 changes may be off by one.
    tolerance = 4.5 * math.sqrt(30 / 6) / 250
    assert seconds(under(profile.stacks, "make_short_calls")) == pytest.approx(spent, abs=tolerance)


def test_a_note_tells_when_system_calls_have_had_the_samples_of_other_code(record, clock):
    in_kernel, profile = record("""
        from resource import RUSAGE_THREAD, getrusage
        def poke():
            os.getppid()
        def work():
            for _ in range(1000):
                for _ in range(150):
                    pass
                poke()
        processors = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [min(processors)])  # for jitprof's threads
        with profiler(rate=1000):
            os.sched_setaffinity(0, [max(processors)])
            before = getrusage(RUSAGE_THREAD)
            while getrusage(RUSAGE_THREAD).ru_utime < before.ru_utime + 2:
                work()
            tell(getrusage(RUSAGE_THREAD).ru_stime - before.ru_stime)
    """)
    in_calls = [x for x in under(profile.stacks, "poke") if "getppid" in x.frames[-1].name]
    excess = (seconds(in_calls) - in_kernel) / profile.seconds
    has_note = any("system calls show too much time" in note for note in notes_on(profile))
    # How much skid there is depends on the machine. A quarter is well past the note's threshold.
    assert has_note or excess < 0.25
    assert not (has_note and clock == "perf_event")


@pytest.mark.parametrize("work", ["sum(range(10**5))", "os.urandom(1 << 18)"])
def test_long_system_calls_and_plain_work_get_no_note_on_skid(record, clock, work):
    _, profile = record(f"""
        with profiler(rate=1000):
            while time.thread_time() < 1.2:
                for _ in range(100):
                    {work}
    """)
    assert profile.seconds > 0.3
    assert not profile._runs[0].has_skid
