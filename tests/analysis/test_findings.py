"""Each finding has a program that triggers it, and a repaired twin that does not."""

import json
from dataclasses import replace

import pytest

import jitprof
from jitprof.analysis.options import Options
from jitprof.analysis.running import busy_stacks
from jitprof.reports.views.findings import findings
from support.kernels import NUMBA, REPEAT, program
from support.profiles import with_frames
from support.programs import command, profile_program, run_program

# One process compiles them all, and then records each by itself.
TWINS = program(
    NUMBA,
    """
    import sys, time
    from numba import prange
    from numba.typed import List
    jitprof.enable_lines()

    def summing(a):
        total = 0.0
        for i in range(len(a)): total += a[i] * a[i]  # scalar_loop
        return total

    @njit
    def allocating(points):
        total = 0.0
        for i in range(len(points)):
            scaled = points[i] * 2.0  # allocation
            total += scaled[0]
        return total

    @njit
    def not_allocating(points):
        total = 0.0
        for i in range(len(points)):
            total += points[i, 0] * 2.0
        return total

    @njit
    def counting(rows):
        total = 0.0
        for i in range(20_000):
            total += rows[i % 2][i % 3]  # reference_counting
        return total

    @njit
    def not_counting(rows):
        total, even, odd = 0.0, rows[0], rows[1]
        for i in range(10_000):
            total += even[i % 3] + odd[i % 3]
        return total

    @njit
    def first(a):
        return a[0]

    def calling(a):
        for _ in range(1000):
            first(a)  # dispatch

    def objects(a):
        total = 0.0
        for i in range(len(a)): total += a[i] * 0.5  # object_mode
        return total

    def halve(x):
        return x * 0.5

    @njit
    def with_block(a):
        total = 0.0
        for i in range(100):
            with numba.objmode(half="f8"): half = halve(a[i])  # objmode block
            total += half
        return total

    @njit(parallel=True)
    def in_parallel(iterations, out):
        for i in prange(len(iterations)):  # region
            out[i] = spin(iterations[i])

    @njit
    def launching(iterations, out):
        for _ in range(100):
            in_parallel(iterations, out)

    a, points, out = np.ones(2000), np.ones((2000, 3)), np.ones(2)
    rows = List([np.ones(3), np.ones(3)])
    either, singles = njit(summing), np.ones(100_000, "f4")
    cases = {
        "two signatures": (lambda a: either(a) + either(singles), np.ones(100_000)),
        "scalar_loop": (njit(summing), np.ones(100_000)),
        "scalar_loop, repaired": (njit(fastmath=True)(summing), np.ones(100_000)),
        "allocation": (allocating, points),
        "allocation, repaired": (not_allocating, points),
        "reference_counting": (counting, rows),
        "reference_counting, repaired": (not_counting, rows),
        "dispatch": (calling, a),
        "dispatch, repaired": (njit(lambda a: sum([first(a) for _ in range(50_000)])), a),
        "object_mode": (numba.jit(forceobj=True, looplift=False)(objects), a),
        "object_mode, repaired": (njit(objects), np.ones(50_000)),
        "objmode block": (with_block, a),
        "unbalanced": (launching, np.array([1_000_000, 1]), out),
        "unbalanced, repaired": (launching, np.array([500_000, 500_000]), out),
        "spinning": (launching, np.array([1, 1]), out),
    }
    seconds, *chosen = sys.argv[1:]
    for name in chosen or cases:
        function, *arguments = cases[name]
        function(*arguments)
        with jitprof.Profiler(f"{name}.jitprof", rate=4000):
            end = time.process_time() + (1.5 if name == "spinning" else float(seconds))
            while time.process_time() < end:
                # Under Wine, reading the CPU clock takes far longer than the briefest calls.
                lap = time.perf_counter() + 0.02
                while time.perf_counter() < lap:
                    function(*arguments)
    """,
)


def line_of(comment):
    (number,) = [n for n, line in enumerate(TWINS.splitlines(), 1) if line.endswith(f"# {comment}")]
    return number


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    # This pool does not spin, so a busy machine cannot make the repaired twin look idle.
    pool = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2"}
    run_program(folder, TWINS, "0.2", env=pool | {"OPENBLAS_NUM_THREADS": "1"})
    return folder


def found_in(profile):
    return {each.kind: each for each in reversed(findings(profile, Options()).findings)}


def found(folder, case):
    return found_in(jitprof.load(folder / f"{case}.jitprof"))


pytestmark = pytest.mark.xdist_group("findings")


@pytest.mark.parametrize(
    ("kind", "case", "line", "repaired"),
    [
        *(
            (kind, kind, kind, kind)
            for kind in ("scalar_loop", "allocation", "reference_counting", "dispatch")
        ),
        ("object_mode", "object_mode", "object_mode", "object_mode"),
        ("object_mode", "objmode block", "objmode block", "object_mode"),
        ("unbalanced", "unbalanced", "region", "unbalanced"),
        ("spinning", "spinning", "region", "unbalanced"),
    ],
)
def test_a_finding_names_its_line_and_is_gone_from_the_twin(folder, kind, case, line, repaired):
    finding = found(folder, case)[kind]
    assert (finding.file, finding.line) == (str(folder / "program.py"), line_of(line))
    assert 0.1 <= finding.share <= 1
    assert kind not in found(folder, f"{repaired}, repaired")


@pytest.mark.only_on("windows", "macos")
def test_findings_need_no_names_from_numbas_libraries(tmp_path):
    kinds = ("allocation", "dispatch", "object_mode")
    run_program(tmp_path, TWINS, "1.5", *kinds)
    for kind in kinds:
        assert found(tmp_path, kind)[kind].line == line_of(kind)


@pytest.mark.parametrize(
    ("case", "kinds"),
    [
        ("scalar_loop", {"scalar_loop"}),
        ("dispatch", {"dispatch"}),
        ("objmode block", {"object_mode"}),
        ("spinning", {"spinning"}),
    ],
)
def test_one_fault_gives_no_other_finding(folder, case, kinds):
    assert set(found(folder, case)) == kinds


def test_a_sum_of_floats_is_told_of_fastmath_and_its_twin_shows_its_vector_width(folder):
    assert "fastmath" in found(folder, "scalar_loop")["scalar_loop"].advice
    vectors = found(folder, "scalar_loop, repaired")["vector_loop"]
    assert vectors.line == line_of("scalar_loop")
    assert vectors.message in {
        f"a loop runs on {bits}-bit vectors, {bits // 64} elements at a time"
        for bits in (128, 256, 512)
    }


def test_a_line_that_is_slow_in_two_signatures_is_one_finding(folder):
    (finding,) = findings(jitprof.load(folder / "two signatures.jitprof"), Options()).findings
    assert finding.line == line_of("scalar_loop")
    assert finding.share > 0.8


def test_spinning_must_itself_take_a_tenth_and_not_only_its_region(folder):
    profile = jitprof.load(folder / "spinning.jitprof")
    spinning = found_in(profile)["spinning"].seconds
    for share, is_found in (0.1001, True), (0.0999, False):
        padding = spinning / share - sum(each.seconds for each in busy_stacks(profile))
        frames = (jitprof.Frame("other", "python"),)
        other = replace(
            with_frames(profile.stacks[0], frames), state="interpreter", seconds=padding
        )
        diluted = replace(profile, stacks=(*profile.stacks, other))
        assert ("spinning" in found_in(diluted)) == is_found


def test_the_summary_shows_findings_as_text_and_as_json(folder):
    drawn = command("report", "allocation.jitprof", cwd=folder).stdout
    assert f"program.py:{line_of('allocation')}: temporary arrays are allocated" in " ".join(
        drawn.split()
    )
    for view in ("summary", "findings"):
        result = command("report", "allocation.jitprof", "--view", view, "--json", cwd=folder)
        assert json.loads(result.stdout)["findings"][0]["kind"] == "allocation"


def test_compile_time_is_a_finding_until_it_is_cached_and_our_recompile_never_is(tmp_path):
    source = """
        import numba, numpy as np

        @numba.njit(cache={})
        def spread(a):
            return np.sort(a)[-1] - a.mean()

        spread(np.ones(9))
        """
    finding = found_in(profile_program(tmp_path, source.format(False)))["compile"]
    assert (finding.name, finding.line) == ("spread", 3)
    run_program(tmp_path, source.format(True))
    recompiled = tmp_path / "recompiled.jitprof"
    command("run", "-q", "-o", recompiled, "program.py", cwd=tmp_path).check_returncode()
    assert found_in(jitprof.load(recompiled)) == {}
    assert "was jitprof's one recompile" in command("report", recompiled, cwd=tmp_path).stdout


def test_a_large_share_of_compiling_comes_before_smaller_findings(tmp_path):
    source = """
        @intrinsic
        def compile_slowly(typing_context):
            # For longer than all the rest of the run, where each loop has a quarter of its own.
            def generate(*arguments):
                repeat(time.process_time() + 0.4, int)
            return numba.void(), generate

        @njit
        def chain(x, iterations):
            compile_slowly()
            for _ in range(iterations):
                x = 3.7 * x * (1.0 - x)
            for _ in range(iterations):
                x = 3.7 * x * (1.0 - x)
            for _ in range(iterations):
                x = 3.7 * x * (1.0 - x)
            for _ in range(iterations):
                x = 3.7 * x * (1.0 - x)
            return x

        chain(0.5, 1)
        repeat(0.4, chain, 0.5, 1_000_000)
        """
    found = findings(profile_program(tmp_path, program(NUMBA, REPEAT, source)), Options()).findings
    assert [each.kind for each in found] == ["compile", *["scalar_loop"] * 4]
