"""Wall mode: where threads wait, found without waking them."""

import ctypes
import json
import math
import os
import random
import select
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

import jitprof
from support.compilers import guest_library
from support.packages import IS_FREE_THREADED
from support.programs import command, profile_program
from support.stacks import names, samples, seconds, under

pytestmark = pytest.mark.xdist_group("wall")

# A wait's start and end are each known to within a round of the recorder, which a busy machine may
# throttled.
EDGE = 0.06

WAITS = r"""
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static int poller;

static int wait_once(int how, int ms) {
    struct epoll_event event;
    if (!poller)
        poller = epoll_create1(EPOLL_CLOEXEC);
    if (how == 0)
        return poll(NULL, 0, ms);
    if (how == 1)
        return nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, NULL);
    return epoll_wait(poller, &event, 1, ms);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Works and waits by turns, and counts the waits that failed or ended early. */
int disturbed_waits(int how, int retries, int count, int ms) {
    int disturbed = 0;
    for (int i = 0; i < count; i++) {
        for (double end = now() + 0.0003; now() < end;) {}
        double began = now();
        int result;
        while ((result = wait_once(how, ms)) < 0 && errno == EINTR && retries)
            disturbed++;
        disturbed += result != 0 || now() - began < ms * 1e-3;
    }
    return disturbed;
}

void work_in_c(int ms) {
    for (double end = now() + ms * 1e-3; now() < end;) {}
}

long wakings_in_a_sleep(int ms) {
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    wait_once(0, ms);
    getrusage(RUSAGE_THREAD, &after);
    return after.ru_nvcsw - before.ru_nvcsw;
}

void *nap_in_c(void *unused) {
    wait_once(1, 400);
    __asm__ volatile("");
    return unused;
}

void nap_on_a_raw_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, nap_in_c, NULL);
    pthread_join(thread, NULL);
}

#include <jitprof.h>

void nap_as_a_guest(void) {
    jitprof_push(7001);
    jitprof_set_line(12);
    wait_once(1, 200);
    jitprof_pop();
}
"""


@pytest.fixture(scope="module")
def waits(tmp_path_factory):
    return ctypes.CDLL(str(guest_library(tmp_path_factory.mktemp("waits"), WAITS)))


def wall_profile(work, **options):
    with jitprof.Profiler(mode="wall", **options) as profiler:
        work()
    return profiler.profile


def in_state(stacks, state):
    return [stack for stack in stacks if stack.state == state]


def timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def run_threads(*targets):
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@contextmanager
def on_a_busy_processor(rivals):
    """Confines this thread, and those that it starts, to one that other processes want too."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    spin = ["sh", "-c", "while kill -0 $PPID; do :; done"]
    hogs = [subprocess.Popen(spin) for _ in range(rivals)]
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
        for hog in hogs:
            hog.kill()
            hog.wait()


def nap():
    time.sleep(0.9)


def poll():
    select.select([], [], [], 0.3)


def compute(duration=0.3):
    end = time.perf_counter() + duration
    while time.perf_counter() < end:
        sum(range(100))


@pytest.mark.short
def test_each_wait_is_idle_on_its_own_line_and_all_the_time_is_there():
    truth = {}

    def work():
        for function in (nap, compute, poll):
            truth[function] = timed(function)

    profile = wall_profile(work)
    own = [stack for stack in profile.stacks if stack.thread_id == threading.get_native_id()]
    assert seconds(own) == pytest.approx(profile.duration, abs=2 * EDGE)
    assert seconds(under(own, "compute")) == pytest.approx(truth[compute], abs=2 * EDGE)
    assert seconds(in_state(under(own, "compute"), "idle")) < EDGE
    for function in (nap, poll):
        idle = in_state(under(own, function.__name__), "idle")
        assert seconds(idle) == pytest.approx(truth[function], abs=EDGE)
        python = {[f for f in stack.frames if f.kind == "python"][-1] for stack in idle}
        assert [frame.line for frame in python] == [function.__code__.co_firstlineno + 1]


@pytest.mark.parametrize("before", [time.sleep, compute])
def test_a_long_stay_in_line_for_a_processor_is_not_taken_from_the_next_wait(before):
    core = {min(os.sched_getaffinity(0))}
    spin = ["timeout", "0.7", "sh", "-c", "while :; do :; done"]

    def give_way():
        os.sched_setaffinity(0, core)
        hogs = [subprocess.Popen(spin) for _ in range(3)]
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
        compute(0.02)  # in debt to the scheduler, it gets no turn as it wakes
        for _ in range(2):
            before(0.05)
            compute(0.02)
        poll()
        for hog in hogs:
            hog.wait()

    def work():
        thread = threading.Thread(target=give_way)
        thread.start()
        thread.join()

    polling = in_state(under(wall_profile(work).stacks, "poll"), "idle")
    assert seconds(polling) > 0.3 - EDGE


def test_waits_shorter_than_a_round_have_their_shares():
    truth = {"brief": 0.0, "longer": 0.0}

    def brief():
        time.sleep(0.001)

    def longer():
        time.sleep(0.003)

    def work():
        for _ in range(400):
            for function in (brief, longer):
                truth[function.__name__] += timed(function)

    stacks = in_state(wall_profile(work).stacks, "idle")
    found = {name: seconds(s for s in stacks if f".{name}" in " ".join(names(s))) for name in truth}
    # Polls come about a hundred times a second, or half as often if they are slow.
    tolerance = 4.5 * (0.25 / (50 * sum(truth.values()))) ** 0.5
    assert found["longer"] / sum(found.values()) == pytest.approx(
        truth["longer"] / sum(truth.values()), abs=tolerance
    )
    assert sum(found.values()) == pytest.approx(sum(truth.values()), rel=0.25)


@pytest.mark.short
@pytest.mark.skipif(IS_FREE_THREADED, reason="this Python has no GIL")
@pytest.mark.parametrize("rivals", [0, 3])
def test_of_three_threads_one_interprets_and_two_wait_for_the_gil(rivals):
    spans = []

    def contend():
        began = time.perf_counter()
        compute(1.5)
        spans.append((began, time.perf_counter()))

    with jitprof.Profiler(mode="wall") as profiler, on_a_busy_processor(rivals):
        run_threads(contend, contend, contend)
    stacks = profiler.profile.stacks
    computing = under(stacks, "compute")
    on_the_wall = max(end for _, end in spans) - min(began for began, _ in spans)
    in_all = sum(end - began for began, end in spans)
    # Polls 10 ms apart share each thread's time in the run queue out. What they give to its work by
    # chance is not taken back, which adds one standard error a thread.
    error = 0.01 * math.sqrt(on_the_wall / 0.01 * 2 / 9)
    assert seconds(in_state(computing, "interpreter")) < on_the_wall + (3 + 4.5) * error
    # As a share, since the ends of threads' lives are less sharp the busier the machine is.
    assert seconds(in_state(computing, "gil")) / seconds(computing) > 0.9 - on_the_wall / in_all
    assert seconds(computing) == pytest.approx(in_all, rel=1 / 6)
    assert in_state(computing, "idle") == []
    assert seconds(in_state(under(stacks, "Thread.join"), "idle")) > 1


def test_preempted_work_that_needs_no_gil_is_no_wait_for_it(waits):
    def work_without_gil():
        end = time.thread_time() + 0.02  # so that it is sampled with the GIL too
        while time.thread_time() < end:
            sum(range(1000))
        waits.work_in_c(800)

    with jitprof.Profiler(mode="wall") as profiler, on_a_busy_processor(2):
        run_threads(work_without_gil, lambda: compute(1))
    working = in_state(under(profiler.profile.stacks, "work_in_c"), "native")
    assert seconds(working) == pytest.approx(0.8, abs=3 * EDGE)


@pytest.mark.parametrize("life", [0.004, 0.02])
def test_threads_that_live_for_a_few_milliseconds_have_their_waits(life):
    asked, took = [], []

    def serve():
        asked.append(duration := life * random.uniform(0.5, 1.5))
        took.append(timed(time.sleep, duration))

    def work():
        while sum(asked) < 4:
            run_threads(serve, serve, serve)

    profile = wall_profile(work)
    found = seconds(in_state(under(profile.stacks, "timed"), "idle"))
    # Polls come at least 25 times a second, and at worst each finds all three asleep or none.
    tolerance = 4.5 * 3 * (0.25 * profile.duration / 25) ** 0.5
    assert sum(asked) - tolerance < found < sum(took) + tolerance


def test_a_sleeper_is_not_woken(waits):
    wakings = []
    wall_profile(lambda: wakings.append(waits.wakings_in_a_sleep(300)), rate=10_000)
    assert wakings == [1]


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_waits_in_c_have_the_same_result_and_duration_as_unprofiled(waits, tmp_path, mode):
    source = f"""
        import ctypes
        waits = ctypes.CDLL({waits._name!r})
        for how in range(3):  # poll, nanosleep, epoll_wait
            for retries in (False, True):
                assert waits.disturbed_waits(how, retries, 100, 1) == 0
                assert waits.disturbed_waits(how, retries, 1, 50) == 0
        """
    profile = profile_program(tmp_path, source, "-r", "10000", "--mode", mode)
    assert samples(under(profile.stacks, "disturbed_waits")) > 100


def test_a_thread_that_python_never_saw_has_its_native_stack(waits):
    idle = in_state(under(wall_profile(waits.nap_on_a_raw_thread).stacks, "nap_in_c"), "idle")
    assert seconds(idle) == pytest.approx(0.4, abs=EDGE)
    assert {(stack.complete, names(stack, "python")) for stack in idle} == {(True, ())}


def test_zones_and_guest_frames_are_in_a_sleepers_stack(waits):
    jitprof.virtual_function("guest", id=7001)

    def work():
        with jitprof.virtual_function("zone"):
            waits.nap_as_a_guest()

    idle = in_state(under(wall_profile(work).stacks, "nap_as_a_guest"), "idle")
    virtual = {tuple((f.name, f.line) for f in s.frames if f.kind == "virtual") for s in idle}
    assert virtual == {(("zone", None), ("guest", 12))}


def test_paused_time_counts_nowhere():
    with jitprof.Profiler(mode="wall") as profiler:
        profiler.pause()
        nap()
        profiler.resume()
        poll()
    assert seconds(under(profiler.profile.stacks, "nap")) < EDGE
    assert seconds(under(profiler.profile.stacks, "poll")) == pytest.approx(0.3, abs=EDGE)


def test_two_hundred_sleepers_each_have_all_their_time():
    done = threading.Event()
    threads = [threading.Thread(target=done.wait, name=f"sleeper {n}") for n in range(200)]
    for thread in threads:
        thread.start()
    profile = wall_profile(nap)
    done.set()
    for thread in threads:
        thread.join()
        own = [stack for stack in profile.stacks if stack.thread_name == thread.name]
        assert seconds(under(own, "Event.wait")) == pytest.approx(profile.duration, abs=2 * EDGE)


def test_threads_that_wake_and_end_while_they_are_read_give_no_wrong_stack(tmp_path):
    source = """
        import threading, time

        def make(tag):
            namespace = {"time": time}
            exec(f"def outer_{tag}(n): return outer_{tag}(n - 1) if n else inner_{tag}()\\n"
                 f"def inner_{tag}(): time.sleep({0.02 * (tag % 8 + 1)})", namespace)
            return namespace[f"outer_{tag}"]

        threading.stack_size(64 << 20)  # too large for the C library to keep
        end, tag = time.time() + 2, 0
        while time.time() < end:
            threads = [threading.Thread(target=make(tag := tag + 1), args=[300]) for _ in range(8)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        """
    profile = profile_program(tmp_path, source, "--mode", "wall")
    asleep = [s for s in in_state(profile.stacks, "idle") if "inner_" in "".join(names(s))]
    assert len(asleep) >= 5
    for stack in asleep:
        *outer, inner = [name for name in names(stack, "python") if not name.startswith("Thread")]
        assert outer == [inner.replace("inner", "outer")] * 301


def test_the_default_views_put_a_wait_on_its_line(tmp_path):
    profile_program(tmp_path, "import time\ntime.sleep(0.5)\n", "--mode", "wall")
    lines = command("report", "out.jitprof", "--view", "lines", "--json", cwd=tmp_path).stdout
    first = json.loads(lines)["lines"][0]
    assert (first["name"], first["line"]) == ("<module>", 2)
    assert first["self_seconds"] == pytest.approx(0.5, abs=EDGE)
    summary = command("report", "out.jitprof", cwd=tmp_path).stdout
    assert "s of thread time" in summary
    assert "  idle" in summary
