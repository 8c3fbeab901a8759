"""The other ways into Numba's code, in one process, since each takes long to start when emulated.

On Linux x86-64 each has tests of its own.
"""

import pytest

from support.call_graphs import measured_stacks
from support.kernels import NUMBA, REPEAT, program, record
from support.stacks import assert_share, is_launched, names, samples, under

pytestmark = [pytest.mark.only_on("windows", "aarch64"), pytest.mark.xdist_group("numba_ports")]

CACHED = """
    @njit(cache=True)
    def cached(n):
        return spin(n)  # in the cache
"""
SOURCE = """
    import importlib
    import kernels

    @njit
    def early_callee(n):
        never_inline()
        return spin(3 * n)

    @njit
    def early(n):
        return early_callee(n) + spin(n)

    early(1), kernels.cached(1)
    jitprof.enable_lines()
    cached = importlib.reload(kernels).cached

    @njit
    def wave(n):
        x = 0.0
        for i in range(n):
            x += math.sin(i)
        return x

    @njit(parallel=True)
    def spread(n):
        x = 0.0
        for i in numba.prange(2):
            x += spin(n + i)
        return x

    SECONDS = 0.4 if sys.platform == "win32" else 1
    def run_early(): repeat(SECONDS, early, 2_000_000)
    def run_cached(): repeat(SECONDS, cached, 5_000_000)
    def run_wave(): repeat(SECONDS, wave, 500_000)
    def run_spread(): repeat(SECONDS, spread, 20_000_000, clock=time.process_time)

    cached(1), wave(1), spread(1)
    assert cached.stats.cache_hits
    with jitprof.Profiler(sys.argv[1]):
        run_early(), run_cached(), run_wave(), run_spread()
"""


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ports")
    (folder / "kernels.py").write_text(program(NUMBA, CACHED))
    return record(folder, NUMBA, REPEAT, SOURCE, env={"NUMBA_NUM_THREADS": "2"})


def test_code_compiled_before_the_start_has_whole_stacks(profile):
    stacks = measured_stacks(profile, "run_early > repeat > early > early_callee")
    assert_share(under(stacks, "early_callee"), under(stacks, "early"), 0.75)


def test_a_function_from_the_users_cache_gets_lines(profile):
    stacks = under(measured_stacks(profile, "run_cached > repeat > cached"), "cached")
    line = program(NUMBA, CACHED).count("\n")
    placed = [s for s in stacks if ("cached", line) in {(f.name, f.line) for f in s.frames}]
    assert samples(placed) >= 0.98 * samples(stacks)


def test_the_c_librarys_sine_stands_under_its_caller(profile):
    stacks = under(measured_stacks(profile, "run_wave > repeat > wave"), "wave")
    in_library = [stack for stack in stacks if stack.state == "native"]
    assert samples(in_library) > samples(stacks) / 2
    assert any("sin" in name for stack in in_library for name in names(stack, "native"))


def test_each_threads_share_of_a_parallel_loop_stands_under_its_launcher(profile):
    body = "spread.<parallel loop>"
    stacks = under(measured_stacks(profile, f"run_spread > repeat > spread > {body}"), body)
    assert samples(stacks) >= 0.99 * samples(under(profile.stacks, body))
    assert len({stack.thread_id for stack in stacks}) == 2
    assert all(is_launched(stack) for stack in stacks if stack.complete)
