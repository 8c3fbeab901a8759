"""Samples against the threads' own CPU clocks."""

import ctypes
import json
import math

import pytest

import jitprof
from support.compilers import shared_library
from support.programs import profile_program, run_program
from support.stacks import assert_complete, assert_share, names, samples, seconds, under

TICK_RATE = 100  # no kernel's is slower

NATIVE_WORK = r"""
#include <errno.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static double cpu_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}
__attribute__((noinline)) void burn(double seconds) {
    for (double until = cpu_time() + seconds; cpu_time() < until;)
        for (volatile int i = 0; i < 100000; i++) {}
}

static pthread_t threads[2];
static pthread_barrier_t go;
void *early_worker(void *unused) {
    pthread_setname_np(pthread_self(), "early");
    pthread_barrier_wait(&go);
    burn(0.9);
    return unused;
}
void *late_worker(void *unused) { burn(0.3); return unused; }
void start_early(void) {
    pthread_barrier_init(&go, NULL, 2);
    pthread_create(&threads[0], NULL, early_worker, NULL);
}
void run_both(void) {
    pthread_create(&threads[1], NULL, late_worker, NULL);
    pthread_barrier_wait(&go);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

int count_interrupted_polls(void) {
    int interrupted = 0;
    for (int i = 0; i < 3000; i++) {
        burn(0.00005);
        interrupted += ppoll(NULL, 0, &(struct timespec){0, 20000}, NULL) < 0;
    }
    return interrupted;
}

int deny_perf_events(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 436 /* close_range */, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter);
}

int has_perf_events(void) {
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE, .size = sizeof event,
                                    .config = PERF_COUNT_SW_TASK_CLOCK, .exclude_kernel = 1};
    int descriptor = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    return descriptor >= 0 && close(descriptor) == 0;
}
"""

PRELUDE = """
import ctypes, json, os, sys, threading, time
import jitprof
native = ctypes.CDLL(sys.argv[1])
native.burn.argtypes = [ctypes.c_double]
if sys.argv[2] == "sampler_thread":
    assert native.deny_perf_events() == 0
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return shared_library(tmp_path_factory.mktemp("clocks"), "work", NATIVE_WORK)


@pytest.fixture(params=["perf_event", "sampler_thread"])
def clock(request, library):
    if request.param == "perf_event" and not ctypes.CDLL(str(library)).has_perf_events():
        pytest.skip("this kernel or sandbox denies perf_event_open")
    return request.param


@pytest.fixture
def record(tmp_path, library, clock):
    """Runs a program that records to out.jitprof; gives what it printed, and the profile."""

    def run(source):
        output = run_program(tmp_path, PRELUDE + source, library, clock)
        profile = jitprof.load(tmp_path / "out.jitprof")
        assert profile._runs[0].clock == clock
        return json.loads(output or "null"), profile

    return run


@pytest.mark.short
def test_the_rate_is_reached_or_the_time_made_up(record, clock):
    _, profile = record("with jitprof.Profiler('out.jitprof', rate=3000): native.burn(0.6)")
    burning = under(profile.stacks, "burn")
    assert seconds(burning) == pytest.approx(0.6, rel=4.5 / math.sqrt(0.6 * TICK_RATE) / 4)
    assert samples(burning) > 0.6 * 0.8 * (3000 if clock == "perf_event" else TICK_RATE)
    assert all(stack.complete for stack in burning)


def test_native_threads_count_whether_they_start_before_or_after(record):
    _, profile = record(
        "native.start_early()\nwith jitprof.Profiler('out.jitprof'): native.run_both()"
    )
    burning = under(profile.stacks, "burn")
    assert_complete(burning, at_least=1)
    assert_share(under(burning, "early_worker"), burning, 0.75)
    assert {names(stack)[:2] for stack in burning} == {
        ("early_worker", "burn"),
        ("late_worker", "burn"),
    }
    assert {stack.thread_name for stack in under(burning, "early_worker")} == {"early"}
    assert profile.seconds + profile.unsampled_seconds == pytest.approx(1.2, abs=0.15)


@pytest.mark.short
def test_native_threads_that_wait_and_then_work_briefly_keep_their_names(tmp_path):
    source = r"""
        #include <pthread.h>
        #include <time.h>
        #include <unistd.h>

        static void *decode(void *unused) {
            pthread_setname_np(pthread_self(), "decoder");
            usleep(80000);
            for (clock_t end = clock() + CLOCKS_PER_SEC / 50; clock() < end;)
                continue;
            return unused;
        }

        void run(void) {
            pthread_t thread;
            for (int i = 0; i < 20 && !pthread_create(&thread, NULL, decode, NULL); i++)
                pthread_join(thread, NULL);
        }
    """
    library = ctypes.CDLL(shared_library(tmp_path, "decoders", source, "-pthread"))
    with jitprof.Profiler(source=False) as profiler:
        library.run()
    threads = {x.thread_id: x.thread_name for x in under(profiler.profile.stacks, "decode")}
    # On a busy machine the worker can still come too late for one.
    assert list(threads.values()).count("decoder") >= 0.8 * len(threads) > 8


def test_python_threads_keep_their_names_after_they_end(record):
    ids, profile = record("""
def renamed():
    threading.current_thread().name = "second"
    native.burn(0.1)
threads = [threading.Thread(target=native.burn, args=[0.1], name="first"),
           threading.Thread(target=renamed)]
with jitprof.Profiler("out.jitprof"):
    for thread in threads:
        thread.start()
        thread.join()
    native.burn(0.1)
print(json.dumps({t.name: t.native_id for t in [*threads, threading.main_thread()]}))
""")
    assert {s.thread_name: s.thread_id for s in under(profile.stacks, "burn")} == ids


def test_no_system_call_is_interrupted(record):
    interrupted, profile = record(
        "with jitprof.Profiler('out.jitprof', rate=10000): print(native.count_interrupted_polls())"
    )
    assert interrupted == 0
    assert profile.samples > 10


def test_a_sleeping_program_has_no_samples_to_speak_of(tmp_path):
    profile = profile_program(tmp_path, "import time; time.sleep(0.5)")
    assert profile.duration >= 0.5
    assert profile.seconds < 0.1
