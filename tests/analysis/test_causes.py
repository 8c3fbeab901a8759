"""Each cause has a kernel that has it, on a marked line. Healthy kernels get no advice."""

import json
import platform
import re
import zlib
from dataclasses import replace

import pytest

import jitprof
from jitprof.analysis.findings.collect import find_all
from jitprof.recording.contents import parse
from jitprof.reports.display import as_text
from support.kernels import program
from support.programs import command, profile_program, python, run_program, write_program

KERNELS = program(
    """
    import math, sys, time
    import numpy as np
    import jitprof
    from numba import njit, prange, types
    from numba.typed import Dict, List
    jitprof.enable_lines()
    PASSWORD = "correct-horse"

    @njit
    def columns(grid, out):
        for col in range(grid.shape[1]):
            for row in range(grid.shape[0]):
                out[row, col] = 2.0 * grid[row, col]  # columns

    @njit
    def flat_columns(cells, out, height, width):
        for x in range(width):
            for y in range(height):
                out[y * width + x] = 2.0 * cells[y * width + x]  # flat_columns

    @njit("void(float64[:], float64[::1])")
    def any_layout(gains, levels):
        for k in range(len(gains)):
            levels[k] = 2.0 * gains[k]  # any_layout

    @njit
    def lagged(wave, out, lag):
        for t in range(len(out)):
            out[t] = wave[t + lag] - wave[t]  # lagged

    @njit
    def energy(wave):
        power = 0.0
        for t in range(len(wave)):
            power += wave[t] * wave[t]  # energy
        return power

    @njit
    def unrolled(cells, sums):
        grid, out = cells.reshape(50, 50), sums.reshape(50, 50)
        for _ in range(100):
            for y in range(1, 49):
                for x in range(1, 49):
                    out[y, x] = grid[y - 1, x] + grid[y + 1, x] + grid[y, x - 1] + grid[y, x + 1]

    @njit
    def ratio(top, bottom):
        return top / bottom  # ratios

    @njit
    def ratios(tops, bottoms, out):
        for k in range(len(out)):
            out[k] = ratio(tops[k], bottoms[k])

    @njit
    def mean_ratio(tops, bottoms):
        total = 0.0
        for k in range(len(tops)):
            total += tops[k] / bottoms[k]  # mean_ratio
        return total

    @njit(boundscheck=True)
    def checked(mask, wave, out):
        for k in range(len(mask)):
            if mask[k]: out[k] = wave[k]  # checked

    @njit
    def is_same(one, other):
        return one == other

    @njit
    def smooth(wave):
        level = alarms = 0.0
        for t in range(len(wave)):
            level = 0.9 * level + wave[t]  # smooth
            if level > 1e9:
                alarms += math.lgamma(level)
        return level, alarms + is_same("guess", PASSWORD)

    @njit
    def shift(source, target):
        for k in range(len(target)):
            target[k] = 1.0 * source[k] + 0.5  # shift

    @njit
    def level(wave, middle):
        for t in range(len(wave)):
            wave[t] -= wave[middle]  # level

    @njit
    def eliminate(rows):
        for pivot in range(len(rows)):
            for row in range(len(rows)):
                if row != pivot:
                    factor = rows[row, pivot] * 1e-9
                    for col in range(rows.shape[1]):
                        rows[row, col] -= factor * rows[pivot, col]  # eliminate

    @njit
    def scale_points(points, out):
        for p in range(points.shape[0]):
            for axis in range(points.shape[1]):  # scale_points
                out[p, axis] = 2.0 * points[p, axis]

    @njit
    def powers(radii, out):
        for k in range(len(out)):
            out[k] = radii[k] ** 1.5  # powers

    @njit
    def distances(points, out):
        for p in range(len(points)):
            out[p] = np.sum((points[p] - points[0]) ** 2)  # distances

    @njit
    def tally(keys):
        seen = Dict.empty(types.int64, types.int64)
        for key in keys:
            seen[key] = seen.get(key, 0) + 1  # tally
        return len(seen)

    def append_from_python(items):
        for item in range(300):
            items.append(item)  # append_from_python

    @njit
    def damp(wave, out):
        for t in range(len(wave)):
            out[t] = 0.5 * wave[t] * 0.75  # damp

    @njit(parallel=True)
    def count_hits(wave, hits):
        for part in prange(2):
            for t in range(len(wave)):
                if wave[t] * (part + 1) > 0.5: hits[part] += 1  # count_hits

    @njit(parallel=True)
    def triangle(wave, out):
        for row in prange(len(out)):  # triangle
            for t in range(40 * row * row // len(out)):
                out[row] += math.sqrt(wave[t % 16] + t)

    @njit
    def rows(grid, out):
        for row in range(grid.shape[0]):
            for col in range(grid.shape[1]):
                out[row, col] = 2.0 * grid[row, col]

    @njit
    def histogram(pixels, counts):
        for k in range(len(pixels)):
            counts[pixels[k]] += 1

    random = np.random.default_rng(0)
    wave, out, points = random.random(4000) + 0.1, np.ones(4000), random.random((4000, 3))
    grid, own = random.random((300, 512)), np.ones(4001)
    long = lambda dtype=float: random.random(100_000).astype(dtype)
    hits = np.zeros(32, np.int64)
    CASES = {
        columns: (grid, grid.copy()),
        flat_columns: (grid.ravel(), grid.ravel().copy(), 300, 512),
        any_layout: (long(), long()),
        lagged: (long(), np.ones(90_000), 3),
        energy: (long(),),
        ratios: (long("f4"), long("f4") + 1, long("f4")),
        mean_ratio: (long(), long() + 1),
        checked: (long() > -1, long(), long()),
        smooth: (long(),),
        shift: ((own := long())[:-2], own[2:]),
        eliminate: (random.random((60, 400)),),
        level: (long(), 50_000),
        scale_points: (random.random((40_000, 3)), np.ones((40_000, 3))),
        powers: (wave, out),
        distances: (points, out),
        tally: (np.arange(10_000) % 100,),
        append_from_python: (List([0]),),
        damp: (long() * 1e-310, long()),
        count_hits: (long(), hits[-hits.ctypes.data % 64 // 8 :]),
        triangle: (wave, np.zeros(300)),
        rows: (grid, grid.copy()),
        unrolled: (np.ones(2500), np.ones(2500)),
        histogram: ((long() * 255).astype("u1"), np.zeros(256, np.int64)),
    }
    for kernel, arguments in CASES.items():
        if kernel.__name__ in sys.argv[1:] or not sys.argv[1:]:
            kernel(*arguments)
            with jitprof.Profiler(f"{kernel.__name__}.jitprof", rate=2000):
                end = time.process_time() + 0.25
                while time.process_time() < end:
                    for _ in range(5): kernel(*arguments)
    """
)
# This pool does not spin, so a busy machine does not change what is found.
POOL = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
CAUSES = [
    ("columns", "strided_access", "the loop over `col` the inner one"),
    ("flat_columns", "strided_access", "the loop over `x` the inner one"),
    ("any_layout", "noncontiguous", "`gains` as float64[::1]"),
    ("lagged", "wraparound", "`wave[np.uint64(t + lag)]`"),
    ("energy", "reduction_order", "reorder `power`"),
    ("ratios", "division_check", '`ratio` error_model="numpy"'),
    ("checked", "bounds_check", "`checked` without boundscheck"),
    ("smooth", "recurrence", "`level`"),
    ("shift", "aliasing", "`target`"),
    ("level", "aliasing", "never writes `wave[middle]`"),
    ("eliminate", "aliasing", "never changes `rows[pivot]`"),
    ("scale_points", "short_loop", "`points.shape[1]`"),
    ("powers", "math_call", "`np.sqrt(radii[k]) ** 3`"),
    ("distances", "temporary_arrays", "`(points[p] - points[0]) ** 2`"),
    ("tally", "typed_container", "`seen`"),
    ("append_from_python", "typed_container", "inside compiled code"),
    ("damp", "subnormal", "`out`"),
    ("count_hits", "false_sharing", "`hits`"),
    ("triangle", "imbalance", "for row in range(lane, len(out), 64)"),
]

pytestmark = pytest.mark.xdist_group("causes")


def tuned_for(cpu):
    """The code must not depend on the machine that runs the tests."""
    if platform.machine() != "x86_64":
        return {}
    with open("/proc/cpuinfo") as info:
        if " avx2 " not in info.read():
            pytest.skip("these kernels are compiled for AVX2")
    return {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "+avx2,+fma"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("causes")
    run_program(folder, KERNELS, env=POOL | tuned_for("haswell"))
    (folder / "program.py").unlink()  # the recording must be enough
    return folder


def line_of(comment):
    (number,) = [n for n, x in enumerate(KERNELS.splitlines(), 1) if x.endswith(f"# {comment}")]
    return number


def found_in(folder, kernel):
    return find_all(jitprof.load(folder / f"{kernel}.jitprof"))


@pytest.mark.parametrize(("kernel", "cause", "advice"), CAUSES)
def test_the_top_finding_names_the_cause_the_line_and_the_users_variables(
    folder, kernel, cause, advice
):
    top = found_in(folder, kernel)[0]
    assert (top.cause, top.file, top.line) == (cause, str(folder / "program.py"), line_of(kernel))
    assert advice in top.advice
    assert top.evidence


@pytest.mark.parametrize("kernel", ["rows", "histogram"])
def test_a_healthy_loop_gets_no_cause_and_no_advice(folder, kernel):
    (loop,) = [each for each in found_in(folder, kernel) if each.kind.endswith("_loop")]
    assert (loop.cause, loop.advice) == (None, None)


def test_a_vector_loop_that_is_unrolled_in_full_is_not_taken_for_its_scalar_version(folder):
    top = found_in(folder, "unrolled")[0]
    assert (top.kind, top.advice) == ("vector_loop", None)


def test_loops_that_llvm_vectorizes_with_gathers_still_have_their_cause(tmp_path):
    kernels = {"columns": "strided_access", "lagged": "wraparound"}
    run_program(tmp_path, KERNELS, *kernels, env=tuned_for("skylake"))
    assert {each: found_in(tmp_path, each)[0].cause for each in kernels} == kernels


def test_the_advice_has_every_change_that_a_loop_needs_at_once(folder):
    top = found_in(folder, "mean_ratio")[0]
    assert top.cause == "division_check"
    assert re.search(r'error_model="numpy".*reassoc', top.advice)


def test_the_evidence_has_llvms_remark_and_the_sampled_stride(folder):
    assert "reorder floating-point operations" in found_in(folder, "energy")[0].evidence
    assert "about 4,096 bytes" in found_in(folder, "columns")[0].evidence
    assert "8 bytes apart" in found_in(folder, "count_hits")[0].evidence


def test_the_cause_shows_in_the_summary_the_annotations_and_ipython(folder):
    def printed(*arguments):
        return " ".join(command(*arguments, "energy.jitprof", cwd=folder).stdout.split())

    for arguments in ["report"], ["annotate"], ["annotate", "--asm"]:
        assert re.search(r"\[reduction_order\] LLVM says.* reorder `power`", printed(*arguments))
    assert json.loads(printed("report", "--json"))["findings"][0]["cause"] == "reduction_order"
    assert "[reduction_order]" in as_text(jitprof.load(folder / "energy.jitprof"))


def test_without_llvmlite_a_loop_says_why_it_has_no_cause(folder):
    source = """
        import sys, jitprof
        from jitprof.analysis.findings.collect import find_all
        sys.modules["llvmlite"] = None
        print(*((x.cause, x.evidence) for x in find_all(jitprof.load("energy.jitprof"))))
        """
    said = python(write_program(folder, source, "reader.py"), cwd=folder).stdout
    assert "(None, 'LLVM was not asked why, since llvmlite is not installed here.')" in said


@pytest.mark.parametrize("ir", [b"define nonsense", b"", b"x" * 2**22])
def test_damaged_ir_gives_no_cause_and_no_error(folder, ir):
    profile = jitprof.load(folder / "energy.jitprof")
    modules = profile._code_samples[0].place.code.modules
    modules |= {x: each._replace(compressed_ir=zlib.compress(ir)) for x, each in modules.items()}
    (loop,) = [each for each in find_all(profile) if each.kind == "scalar_loop"]
    assert (loop.cause, loop.advice) == (None, None)
    assert loop.evidence.startswith("LLVM was not asked why")


def test_the_ir_has_no_text_of_the_programs_and_registers_keep_only_a_few_bits(folder):
    contents = parse((folder / "smooth.jitprof").read_bytes(), "smooth")
    texts = [each.ir() for each in contents.modules.values()]
    assert any(b"lgamma" in each for each in texts)
    assert not any(b"horse" in each or b' c"' in each for each in texts)
    assert "horse" not in repr([each[:5] for each in contents.modules.values()])
    samples = [each for own in contents.registers.values() for each in own]
    assert 8 <= len(samples) <= 200
    values = [x.about for each in samples for n in range(16) if (x := each.register(n))]
    assert all(len(f"{abs(each):b}".rstrip("0")) <= 4 for each in values)


def test_more_threads_than_processors_are_oversubscription(folder):
    profile = jitprof.load(folder / "triangle.jitprof")
    [run] = profile._runs
    assert int(run.info["processors"]) >= 1

    def top(processors, processes=1):
        own = replace(run, info=run.info | {"processors": str(processors)})
        return find_all(replace(profile, _runs=(own,) * processes))[0]

    assert (top(1).cause, top(2).cause, top(2, 3).cause) == (
        "oversubscription",
        "imbalance",
        "oversubscription",
    )
    assert "at most 1 thread in each process" in top(1).advice


SUM = """
    import time, numpy as np
    from numba import njit

    @njit(cache=True)
    def energy(wave):
        power = 0.0
        for each in wave:
            power += each * each
        return power

    wave = np.ones(100_000)
    energy(wave)
    end = time.process_time() + 0.2
    while time.process_time() < end:
        energy(wave)
    """


def loop_causes(profile):
    return [each.cause for each in find_all(profile) if each.kind.endswith("_loop")]


def test_a_kernel_from_the_cache_has_its_cause_unless_source_is_kept_out(tmp_path):
    run_program(tmp_path, SUM)
    for flags, cause in ([], "reduction_order"), ([], "reduction_order"), (["--no-source"], None):
        command("run", "-q", "-o", "out", *flags, "program.py", cwd=tmp_path).check_returncode()
        assert loop_causes(jitprof.load(tmp_path / "out")) == [cause]
    assert not parse((tmp_path / "out").read_bytes(), "out").modules


def test_a_cache_that_can_never_hit_and_repeated_compiles_are_findings(tmp_path):
    source = """
        import time
        import numba
        from numba import njit
        from numba.extending import intrinsic

        @intrinsic
        def compile_slowly(typing_context):
            def generate(*arguments):
                end = time.process_time() + 0.15 * base
                while time.process_time() < end: pass
            return numba.void(), generate

        def applying(step):
            @njit(cache=True)
            def apply(x):
                for _ in range(1):
                    compile_slowly(), compile_slowly(), compile_slowly()
                return step(x)
            return apply

        def scaling(factor):
            @njit
            def scale(x):
                compile_slowly()
                return factor * x
            return scale

        double = njit(lambda x: 2 * x)
        double(1)
        base = max(1.0, time.process_time())
        applying(double)(1)
        for factor in range(3):
            scaling(factor)(1)
        """
    found = {each.cause: each for each in find_all(profile_program(tmp_path, source))}
    assert "`step`" in found["cache_miss"].evidence
    assert "was compiled 3 times" in found["recompile"].message
    assert all("scale" not in each.message for cause, each in found.items() if not cause)
