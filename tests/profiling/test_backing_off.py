"""A handler that cannot keep up with the rate."""

from pathlib import Path

import jitprof
from jitprof.analysis.notes import notes_on
from support.compilers import guest_library
from support.executable import keep_calling
from support.programs import run_program
from support.stacks import assert_complete, under

SLOW_HOOK = r"""
#include <jitprof.h>
#include <time.h>

long nanoseconds_in_hook;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

/* Five periods at 10 kHz. */
intptr_t slow_hook(const jitprof_registers *at, jitprof_saved *saved, void *data) {
    (void)at, (void)saved, (void)data;
    long began = now();
    while (now() - began < 500000) {}
    nanoseconds_in_hook += now() - began;
    return 8;
}
"""


def test_the_rate_backs_off_so_that_the_program_runs_and_the_report_says_so(tmp_path):
    source = f"""
        import ctypes, sys
        sys.path.append({str(Path(__file__).parents[1])!r})
        import jitprof
        from support.executable import LEAF, Memory, keep_calling

        hooks = ctypes.CDLL({str(guest_library(tmp_path, SLOW_HOOK))!r})
        hook = jitprof.OffsetHook(ctypes.cast(hooks.slow_hook, ctypes.c_void_p).value)
        memory = Memory(LEAF)
        jitprof.register_code(memory.address, len(LEAF), "leaf", stack=hook)
        with jitprof.Profiler("out.jitprof", rate=10_000):
            keep_calling(memory.function(), 0.5)
        print(ctypes.c_long.in_dll(hooks, "nanoseconds_in_hook").value * 1e-9)
        """
    seconds_in_hook = float(run_program(tmp_path, source))
    profile = jitprof.load(tmp_path / "out.jitprof")
    assert seconds_in_hook < profile.duration / 4
    assert_complete(under(profile.stacks, "leaf"))
    assert profile.seconds > 0.75 * (0.5 - seconds_in_hook)
    assert any("the rate backed off" in note for note in notes_on(profile))


def test_deep_stacks_at_the_default_rate_put_no_sample_off():
    def descend(depth):
        return descend(depth - 1) if depth else sum(range(1000))

    with jitprof.Profiler() as profiler:
        keep_calling(descend, 0.5, count=500)
    assert [run.throttled for run in profiler.profile._runs] == [0]
