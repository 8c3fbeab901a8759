import json
import sys
import textwrap
from pathlib import Path

import pytest

import jitprof
from jitprof.analysis.parallel import regions
from jitprof.symbols.pools import PoolOverhead, pool_activity
from support.kernels import NUMBA, REPEAT, record
from support.programs import command, profile_program, python, run_program, write_program
from support.stacks import assert_complete, assert_share, is_launched, names, samples, under

LAYERS = ["omp", "tbb", "workqueue"]


def on(layer, threads=2):
    # TBB's wheel puts its library where Numba does not look.
    libraries = str(Path(sys.prefix, "lib")) if layer == "tbb" else ""
    pool = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": str(threads)}
    return pool | ({"LD_LIBRARY_PATH": libraries} if libraries else {})


PROGRAM = (
    NUMBA
    + """
from numba import prange, vectorize

@njit(parallel=True)
def two_loops(out, n):
    for i in prange(len(out)):  # heavy launch
        x = 0.5
        for _ in range(3 * n): x = 3.9 * x * (1.0 - x)  # heavy
        out[i] = x
    out[0] = out[-1]  # or Numba would fuse the loops
    for i in prange(len(out) - 2):  # light launch
        x = 0.25
        for _ in range(n * len(out) // (len(out) - 2)): x = 3.9 * x * (1.0 - x)  # light
        out[i] += x

@njit(parallel=True)
def lopsided(out, n):
    for i in prange(2):  # lopsided launch
        out[i] = spin(n * (9 - 8 * i))

@njit(parallel=True)
def expression(a):
    doubled = a.size * 2
    return np.sin(a) ** 2 + np.cos(a) * doubled  # expression

@vectorize(["f8(i8)"], target="parallel")
def ufunc(n):
    return spin(n)

def work(scale):
    for _ in range(5):
        two_loops(np.zeros(102), 2_000 * scale)  # call
    lopsided(np.zeros(2), 100_000 * scale)
    for _ in range(scale // 3 + 1):
        expression(np.linspace(0, 100, 5_000 * scale + 1))
    ufunc(np.full(100, 15_000 * scale))  # ufunc

def measured():
    work(100)

work(0)
measured()
"""
)


def line_of(comment):
    lines = PROGRAM.lstrip("\n").splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return number


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(layer, marks=pytest.mark.xdist_group(f"pool-{layer}")) for layer in LAYERS
    ],
)
def recorded(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return profile_program(folder, PROGRAM, env=on(request.param)), folder


def working(profile, name):
    return under(under(profile.stacks, "measured"), name)


def on_line(stacks, comment):
    line = line_of(comment)
    return [
        stack
        for stack in stacks
        if any(f.line == line and f.file.endswith("program.py") for f in stack.frames)
    ]


def test_every_threads_work_stands_under_the_stack_that_launched_it(recorded):
    profile, _ = recorded
    loops = under(profile.stacks, "two_loops.<parallel loop>")
    assert len({stack.thread_id for stack in loops}) == 2
    assert_complete(loops)
    paths = {names(stack, "python", "jit")[:5] for stack in working(profile, "two_loops")}
    assert ("<module>", "measured", "work", "two_loops", "two_loops.<parallel loop>") in paths
    assert samples(on_line(loops, "call")) >= 0.995 * samples(loops)


def test_two_loops_at_three_to_one_have_those_shares_on_their_own_lines(recorded):
    loops = working(recorded[0], "two_loops.<parallel loop>")
    heavy, light = on_line(loops, "heavy"), on_line(loops, "light")
    assert samples(heavy + light) >= 0.98 * samples(loops)
    assert_share(heavy, loops, 0.75)
    assert on_line(heavy, "heavy launch") == heavy
    assert on_line(light, "light launch") == light


@pytest.mark.parametrize("comment", ["expression", "ufunc"])
def test_array_expressions_and_ufuncs_are_on_the_line_that_runs_them(recorded, comment):
    stacks = [s for s in working(recorded[0], comment) if is_launched(s)]
    assert len({stack.thread_id for stack in stacks}) >= 2  # workqueue's launcher only waits
    assert_complete(stacks)
    assert samples(on_line(stacks, comment)) >= 0.98 * samples(stacks)


def test_each_region_shows_its_balance(recorded):
    by_line = {region.line: region for region in regions(recorded[0])}
    lopsided = by_line[line_of("lopsided launch")]
    assert (lopsided.name, lopsided.thread_count) == ("lopsided", 2)
    stacks = working(recorded[0], "lopsided.<parallel loop>")
    busiest = [stack for stack in stacks if stack.thread_id == lopsided.workers[0].thread_id]
    assert_share(busiest, stacks, 0.9)
    assert lopsided.balance == pytest.approx(
        lopsided.working_seconds / lopsided.workers[0].working_seconds / 2
    )
    assert by_line[line_of("heavy launch")].balance > lopsided.balance


def test_the_view_draws_the_regions_and_gives_them_as_json(recorded):
    folder = recorded[1]
    drawn = command("report", "out.jitprof", "--view", "parallel", cwd=folder).stdout
    assert f"two_loops  program.py:{line_of('heavy launch')}" in drawn
    assert "on 2 threads" in drawn
    document = command("report", "out.jitprof", "--view", "parallel", "--json", cwd=folder).stdout
    assert len(json.loads(document)["regions"]) == drawn.count(", balance ")


def test_a_busy_wait_is_spin_and_belongs_to_the_region_that_it_waits_for(tmp_path):
    source = """
        @njit(parallel=True)
        def lopsided(out, n):
            for i in numba.prange(2):
                out[i] = spin(n * (1 - i))

        lopsided(np.zeros(2), 200_000_000)
        """
    profile = profile_program(
        tmp_path, NUMBA + textwrap.dedent(source), env=on("omp") | {"OMP_WAIT_POLICY": "active"}
    )
    (region,) = regions(profile)
    spinning = [stack for stack in under(profile.stacks, "lopsided") if stack.state == "spin"]
    assert_complete(spinning)
    assert {pool_activity(stack._tree).overhead(stack._node) for stack in spinning} == {
        PoolOverhead.SPINNING
    }
    assert region.workers[1].spinning_seconds > 10 * region.workers[1].working_seconds
    tree = command("report", "out.jitprof", "--view", "tree", cwd=tmp_path).stdout
    assert "[thread pool spinning]" in tree
    assert "libgomp" not in tree


@pytest.mark.parametrize("layer", ["omp", "tbb"])  # workqueue allows one launch at a time
def test_launchers_side_by_side_and_nested_never_get_each_others_work(tmp_path, layer):
    source = """
        def kernels(tag):
            namespace = dict(globals())
            exec(f'''if True:
                @njit(parallel=True, nogil=True)
                def inner_{tag}(out, n):
                    for i in numba.prange(4):
                        out[i] = spin(n + i)

                @njit(parallel=True, nogil=True)
                def outer_{tag}(out, n):
                    for i in numba.prange(4):
                        inner_{tag}(out, n + i)

                def launcher_{tag}(seconds):
                    end = time.thread_time() + seconds
                    while time.thread_time() < end:
                        outer_{tag}(np.zeros(4), 2_000)
                ''', namespace)
            namespace[f"outer_{tag}"](np.zeros(4), 1)
            return threading.Thread(target=namespace[f"launcher_{tag}"], args=[0.4])

        import time
        jitprof.enable_lines()
        threads = [kernels("a"), kernels("b")]
        with jitprof.Profiler(sys.argv[1], rate=10_000):
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        """
    source = NUMBA + textwrap.dedent(source)
    profile = record(tmp_path, source, env=on(layer, threads=3))
    for tag in "ab":
        stacks = under(profile.stacks, f"inner_{tag}.<parallel loop>")
        assert_complete(stacks)
        path = [f"launcher_{tag}", f"outer_{tag}", f"outer_{tag}.<parallel loop>", f"inner_{tag}"]
        for stack in stacks:
            if stack.complete:
                own = [name for name in names(stack) if name.split(".")[0][-2:] in ("_a", "_b")]
                assert own == [*path, f"inner_{tag}.<parallel loop>"]


def test_python_that_a_worker_runs_stands_under_the_launchers_python(tmp_path):
    source = """
        def count(n):
            return float(sum(i for i in range(n)))

        @njit
        def in_python(n):
            with numba.objmode(total="f8"):
                total = count(n)
            return total

        @njit(parallel=True)
        def spread(n):
            total = 0.0
            for i in numba.prange(2):
                total += in_python(n)
            return total

        def launch():
            spread(5_000_000)

        in_python(1)
        launch()
        """
    profile = profile_program(tmp_path, NUMBA + textwrap.dedent(source), env=on("omp"))
    stacks = under(under(profile.stacks, "count"), "spread")
    assert len({stack.thread_id for stack in stacks}) == 2
    assert_complete(stacks, at_least=0.98)
    for stack in stacks:
        assert not stack.complete or names(stack, "python")[:3] == ("<module>", "launch", "count")


def test_cached_code_and_a_pool_that_has_started_are_followed_too(tmp_path):
    source = (
        NUMBA
        + REPEAT
        + textwrap.dedent("""
        @njit(parallel=True, cache=True)
        def spread(out, n):
            for i in numba.prange(2):
                out[i] = spin(n)

        numba.get_num_threads()
        if sys.argv[1:]:
            with jitprof.Profiler("out.jitprof"):
                repeat(1e-3, spread, np.zeros(2), 1)  # which loads it
                repeat(0.4, spread, np.zeros(2), 20_000_000, clock=time.process_time)
            assert spread.stats.cache_hits
        else:
            spread(np.zeros(2), 1)
        """)
    )
    run_program(tmp_path, source, env=on("workqueue"))
    python("program.py", "profiled", cwd=tmp_path, env=on("workqueue")).check_returncode()
    loops = under(jitprof.load(tmp_path / "out.jitprof").stacks, "spread.<parallel loop>")
    assert_complete(loops)
    assert {names(stack)[:3] for stack in loops if stack.complete} == {
        ("<module>", "repeat", "spread")
    }


def test_a_numba_that_calls_its_pool_differently_gets_one_warning_and_no_stand_in(tmp_path):
    source = NUMBA + textwrap.dedent("""
        import numba.np.ufunc.parallel
        numba.np.ufunc.parallel.__file__ = numba.__file__

        @njit(parallel=True)
        def spread(out, n):
            for i in numba.prange(2):
                out[i] = spin(n)

        spread(np.zeros(2), 50_000_000)
        """)
    program = write_program(tmp_path, source)
    result = command("run", "-q", "-o", "out.jitprof", program, cwd=tmp_path, env=on("omp"))
    assert (result.returncode, result.stderr.count("\n")) == (0, 1)
    assert "numba_parallel_for has other arguments" in result.stderr
    (region,) = regions(jitprof.load(tmp_path / "out.jitprof"))
    assert (region.name, len(region.workers)) == ("spread.<parallel loop>", 2)
