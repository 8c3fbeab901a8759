"""Whole stacks through real Numba code whose calls and shares are known."""

import os

import pytest

from support.call_graphs import measured_stacks
from support.kernels import NUMBA, program, record
from support.programs import profile_program, run_program
from support.stacks import assert_complete, assert_share, names, samples, under

THREE_TO_ONE = """
    @njit(nogil=True, cache=True)
    def heavy(n):
        never_inline()
        return spin(3 * n)

    @njit(nogil=True, cache=True)
    def light(n):
        never_inline()
        return spin(n)

    @njit(nogil=True, cache=True)
    def driver(n):
        return heavy(n) + light(n)

    def work():
        for iterations in range(500_000, 1_500_000, 16_667):
            driver(iterations)
"""
RECORD_WORK = """
    with jitprof.Profiler(sys.argv[1]):
        work()
"""


def assert_three_to_one(profile):
    stacks = measured_stacks(profile, "work > driver > heavy", "work > driver > light")
    assert_share(under(stacks, "heavy"), under(stacks, "driver"), 0.75)
    return stacks


def in_library(stacks, name):
    return [
        stack
        for stack in stacks
        if any(name in os.path.basename(frame.library or "") for frame in stack.frames)
    ]


@pytest.mark.short
@pytest.mark.short_emulated
@pytest.mark.also_on("aarch64", "macos")
def test_two_callees_share_the_time_three_to_one(tmp_path):
    source = program(NUMBA, THREE_TO_ONE, "driver(1); work()")
    stacks = assert_three_to_one(profile_program(tmp_path, source))
    assert {stack.state for stack in under(stacks, "heavy")} == {"jit"}


def test_code_compiled_before_the_start_has_whole_stacks(tmp_path):
    assert_three_to_one(record(tmp_path, NUMBA, THREE_TO_ONE, "driver(1)", RECORD_WORK))


def test_code_compiled_between_two_profiles_has_whole_stacks(tmp_path):
    earlier_profile = """
        with jitprof.Profiler():
            light(1)
        driver(1)
    """
    assert_three_to_one(record(tmp_path, NUMBA, THREE_TO_ONE, earlier_profile, RECORD_WORK))


def test_code_from_a_warm_cache_has_whole_stacks(tmp_path):
    (tmp_path / "kernels.py").write_text(program(NUMBA, THREE_TO_ONE))
    run_program(tmp_path, "import kernels; kernels.driver(1)")
    source = """
        from kernels import driver, heavy, work
        driver(1)
        assert driver.stats.cache_hits and not heavy.overloads
        work()
    """
    assert_three_to_one(profile_program(tmp_path, source, "--no-recompile"))


def test_nogil_kernels_on_threads_stand_under_their_own_threads(tmp_path):
    threads = """
        driver(1)
        with jitprof.Profiler(sys.argv[1]):
            threads = [threading.Thread(target=work) for _ in range(3)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    """
    stacks = assert_three_to_one(record(tmp_path, NUMBA, THREE_TO_ONE, threads))
    thread_ids = {stack.thread_id for stack in stacks}
    assert len(thread_ids) == 3
    for thread_id in thread_ids:
        assert_share([stack for stack in stacks if stack.thread_id == thread_id], stacks, 1 / 3)


def test_blas_and_libm_stand_under_the_kernels_that_call_them(tmp_path):
    source = """
        import time

        @njit
        def multiply(a, out):
            never_inline()
            np.dot(a, a, out)

        @njit
        def wave(n):
            never_inline()
            x = 0.0
            for i in range(n):
                x += math.sin(i)
            return x

        @njit
        def driver(a, out, n):
            if n:
                return wave(n)
            multiply(a, out)
            return 0.0

        a, out = np.ones((2, 300, 300))
        driver(a, out, 0)

        def work():
            for seconds, n in [(0.3, 0), (0.1, 50_000)] * 2:
                end = time.thread_time() + seconds
                while time.thread_time() < end:
                    driver(a, out, n)
    """
    profile = record(tmp_path, NUMBA, source, RECORD_WORK, env={"OPENBLAS_NUM_THREADS": "1"})
    stacks = under(profile.stacks, "work")
    assert_complete(stacks)
    assert_share(under(stacks, "multiply"), stacks, 0.75)
    for library, kernel in ("openblas", "multiply"), ("libm", "wave"):
        callees = [stack for stack in in_library(stacks, library) if stack.complete]
        assert samples(callees) > samples(under(stacks, kernel)) / 2
        # Numba's own implementation of np.dot may follow.
        assert {names(stack, "jit")[:2] for stack in callees} == {("driver", kernel)}
        assert {stack.state for stack in callees} == {"native"}


def test_a_cfunc_stands_under_the_scipy_routine_that_calls_it(tmp_path):
    source = """
        from scipy import LowLevelCallable, integrate

        @njit
        def heavy(n):
            never_inline()
            return spin(3 * n)

        @numba.cfunc("float64(float64)")
        def integrand(x):
            n = 250_000 + int(500_000 * x)
            return x + 1e-30 * (heavy(n) + spin(n))

        callback = LowLevelCallable(integrand.ctypes)

        def work():
            for _ in range(6):
                integrate.quad(callback, 0, 1)
    """
    profile = record(tmp_path, NUMBA, source, RECORD_WORK)
    stacks = under(profile.stacks, "integrand")
    measured_stacks(profile, "work > quad > _quad > integrand > heavy")
    assert_share(under(stacks, "heavy"), stacks, 0.75)
    assert all(in_library([stack], "_quadpack") for stack in stacks if stack.complete)


def test_a_ufunc_appears_once_under_its_own_name(tmp_path):
    source = """
        @numba.vectorize(["float64(int64)"])
        def heavy(n):
            return spin(3 * n)

        @numba.guvectorize(["void(int64, float64[:])"], "()->()")
        def light(n, out):
            out[0] = spin(n)

        batches = [np.full(size, 10_000) for size in range(40, 160, 2)]

        def work():
            for iterations in batches:
                heavy.ufunc(iterations)
                light.ufunc(iterations)
    """
    profile = record(tmp_path, NUMBA, source, RECORD_WORK)
    stacks = measured_stacks(profile, "work > heavy", "work > light")
    assert_share(under(stacks, "heavy"), stacks, 0.75)


@pytest.mark.short
def test_objmode_leads_back_into_python_and_into_another_kernel(tmp_path):
    source = """
        @njit
        def inner(n):
            return spin(3 * n)

        def in_python(n):
            return inner(n)

        @njit
        def light(n):
            never_inline()
            return spin(n)

        @njit
        def outer(n):
            with numba.objmode(x="float64"):
                x = in_python(n)
            return x + light(n)

        outer(1)

        def work():
            for _ in range(20):
                outer(3_000_000)
    """
    profile = record(tmp_path, NUMBA, source, RECORD_WORK)
    stacks = measured_stacks(
        profile,
        "work > outer > outer.<objmode block> > in_python > inner",
        "work > outer > light",
        rarely=["work > outer > _numba_unpickle"],  # of the block's constants
    )
    assert_share(under(stacks, "inner"), stacks, 0.75)


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_parallel_loops_have_whole_stacks_on_every_thread_of_the_pool(tmp_path, layer):
    source = """
        @njit
        def heavy(n):
            never_inline()
            return spin(3 * n)

        @njit(parallel=True)
        def spread(iterations, out):
            for i in numba.prange(len(iterations)):
                out[i] = heavy(iterations[i]) + spin(iterations[i])

        iterations, out = np.full(60, 500_000), np.empty(60)
        spread(iterations[:1], out)

        def work():
            for _ in range(3):
                spread(iterations, out)
    """
    pool = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "3"}
    profile = record(tmp_path, NUMBA, source, RECORD_WORK, env=pool)
    assert_complete(profile.stacks)
    body = "spread.<parallel loop>"
    stacks = measured_stacks(profile, f"{body} > heavy")
    assert_share(under(stacks, "heavy"), stacks, 0.75)
    assert len({stack.thread_id for stack in stacks}) == 3
    for stack in filter(lambda stack: stack.complete, stacks):
        calls = names(stack, "python", "jit")
        launched_here = stack.thread_id == stack.pid
        assert calls[: calls.index(body)] == (
            ("<module>", "work", "spread") if launched_here else ()
        )


def test_the_threads_of_blas_have_whole_stacks(tmp_path):
    source = """
        @njit
        def multiply(a, out):
            np.dot(a, a, out)

        a, out = np.ones((2, 700, 700))
        multiply(a, out)

        def work():
            import time
            end = time.process_time() + 1
            while time.process_time() < end:
                multiply(a, out)
    """
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("OpenBLAS starts no threads on one core")
    profile = record(tmp_path, NUMBA, source, RECORD_WORK, env={"OPENBLAS_NUM_THREADS": "2"})
    workers = [stack for stack in profile.stacks if stack.thread_id != stack.pid]
    assert_complete(workers)
    assert_complete(under(profile.stacks, "multiply"))
    assert {names(stack, "python", "jit") for stack in workers} == {()}
