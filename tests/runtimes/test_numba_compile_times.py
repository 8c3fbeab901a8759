"""Compile records against the clock, the samples and planted delays."""

import json
import textwrap
import time
import timeit

import pytest

import jitprof
from jitprof.analysis.compiles import cacheable_compiles, seconds_of
from jitprof.analysis.options import Options
from jitprof.recording.compiles import Trait
from jitprof.reports.views.compile import compiles
from support.kernels import NUMBA, program
from support.programs import command, run_program
from support.stacks import seconds, under

pytestmark = pytest.mark.xdist_group("compile_times")

# Far longer than a small compile, however slow the machine is.
DELAY = max(0.3, 20 * timeit.timeit("sum(range(10**6))", timer=time.thread_time, number=1))
SOURCE = f"""
    import ctypes, json, time
    from numba.core import codegen
    from numba.experimental import jitclass
    from numba.extending import overload

    def delay():
        end = time.thread_time() + {DELAY}
        while time.thread_time() < end:
            pass

    optimize = codegen.CPUCodeLibrary._optimize_final_module
    def optimize_slowly(library):
        if library.name == "slow_llvm":
            delay()
        optimize(library)
    codegen.CPUCodeLibrary._optimize_final_module = optimize_slowly

    @intrinsic
    def types_slowly(typing_context):
        if not hasattr(delay, "done"):
            delay.done = delay()
        return numba.void(), lambda *arguments: None

    @intrinsic
    def lowers_slowly(typing_context):
        return numba.void(), lambda *arguments: delay()

    def slow_typing(): types_slowly()
    def slow_lowering(): lowers_slowly()
    def slow_llvm(): pass
    def inner(a): return np.cumsum(a)[0]
    def outer(a): return inner(a) + slow_lowering_twin()
    def slow_lowering_twin():
        lowers_slowly()
        return 1
    def cached(x): return only_under_cached(x)
    def only_under_cached(x): return x
    def eager(x): return x
    def many(x): return x
    def again(x): return x
    def each(x): return x
    def lazy_each(x): return x
    def rows(a, out): out[0] = a[0]
    def callback(x): return x
    def broken(x): return x.no_such_thing
    def objects(x): return object()
    def with_pointer(x): return labs(x)
    def takes_function(f): return 1
    def threaded(x): return x
    def parallel(a):
        for i in numba.prange(len(a)):
            a[i] = i
    def extended(x): pass
    @overload(extended)
    def _(x):
        def implementation(x): return x
        return implementation
    def uses_overload(x): return extended(x)
    class Counter:
        def __init__(self): self.count = 0
        def add(self): self.count += 1
    labs = ctypes.CDLL(None).labs
    labs.argtypes, labs.restype = [ctypes.c_long], ctypes.c_long
    exec("def from_text(x): return x")

    def compile_everything():
        global inner, slow_lowering_twin, only_under_cached
        inner, slow_lowering_twin = njit(inner), njit(slow_lowering_twin)
        only_under_cached = njit(only_under_cached)
        njit("int64(int64)")(eager)
        for function in slow_typing, slow_lowering, slow_llvm:
            njit(function)()
        njit(outer)(np.ones(2))
        njit(cache=True)(cached)(1)
        dispatcher = njit(many)
        for value in 1, 1.0, 1j, True:
            dispatcher(value)
        for _ in range(3):
            njit(again)(1)
        numba.vectorize(["float64(float64)", "int64(int64)"])(each)
        numba.vectorize(lazy_each)(1.0)
        numba.guvectorize(["(float64[:], float64[:])"], "(n)->()")(rows)
        numba.cfunc("int64(int64)")(callback)
        try:
            njit(broken)(1)
        except numba.TypingError:
            pass
        numba.jit(forceobj=True)(objects)(1)
        for function in with_pointer, uses_overload, from_text:
            njit(function)(1)
        njit(takes_function)(dispatcher)
        njit(parallel=True)(parallel)(np.ones(2))
        jitclass([("count", numba.int64)])(Counter)().add()

    with jitprof.Profiler("out.jitprof"):
        start = time.thread_time()
        compile_everything()
        spent = time.thread_time() - start
        thread = threading.Thread(target=njit(threaded), args=[1])
        thread.start()
        thread.join()
    print(json.dumps([spent, threading.get_native_id(), thread.native_id]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("compiles")


@pytest.fixture(scope="module")
def truth(folder):
    return json.loads(run_program(folder, program(NUMBA, SOURCE)))


@pytest.fixture(scope="module")
def profile(folder, truth):
    return jitprof.load(folder / "out.jitprof")


def records(profile, name=None):
    return [each for each in profile._runs[0].compiles if name in (None, each.name)]


def rows(profile, name, **options):
    report = compiles(profile, Options(abridged=False, **options))
    return [row for row in report.functions if row.name == name]


def test_the_total_agrees_with_the_clock_and_with_the_samples(profile, truth):
    spent, main, _ = truth
    total = sum(each.seconds for each in records(profile) if each.thread_id == main)
    assert 0.95 * spent <= total <= spent
    stacks = under(profile.stacks, "compile_everything")
    compiling = [stack for stack in stacks if stack.state in ("compiler", "gc")]
    assert 0.95 * total - profile.unsampled_seconds <= seconds(compiling) <= 1.05 * total


@pytest.mark.parametrize("phase", ["typing", "lowering", "llvm"])
def test_a_planted_delay_shows_in_its_phase_alone(profile, phase):
    (row,) = rows(profile, f"slow_{phase}")
    assert getattr(row, f"{phase}_seconds") >= DELAY
    assert row.seconds - getattr(row, f"{phase}_seconds") < DELAY / 2


def test_a_nested_compile_counts_once_and_names_the_one_around_it(profile):
    (outer,), (nested,) = records(profile, "outer"), records(profile, "slow_lowering_twin")
    assert nested.parent == outer.id
    assert outer.seconds < DELAY <= nested.seconds
    assert outer.started_ns < nested.started_ns
    assert outer.wall_ns > nested.wall_ns >= DELAY * 1e9


def test_numbas_implementations_fold_into_the_function_that_needed_them(profile):
    folded, whole = (compiles(profile, Options(folded, False)) for folded in (True, False))
    assert not [row for row in folded.functions if "/numba/" in (row.file or "")]
    assert [row for row in whole.functions if "cumsum" in row.name]
    assert rows(profile, "inner")[0].seconds > rows(profile, "inner", folded=False)[0].seconds
    for report in folded, whole:
        assert sum(row.seconds for row in report.functions) == pytest.approx(report.compile_seconds)


@pytest.mark.parametrize(
    ("name", "signatures"),
    [
        ("eager", {"(int64)"}),
        ("each", {"(float64)", "(int64)"}),
        ("lazy_each", {"(float64)"}),
        ("rows", {"(float64[:], float64[:])"}),
        ("callback", {"(int64)"}),
        ("parallel", {"(float64[::1])"}),
        ("Counter.add", {"(Counter)"}),
        ("_.<locals>.implementation", {"(int64)"}),
    ],
)
def test_every_kind_of_function_has_one_row_a_signature(profile, folder, name, signatures):
    found = rows(profile, name)
    assert {row.signature for row in found} == signatures
    lines = (folder / "program.py").read_text().splitlines()
    for row in found:
        assert (row.compiles, row.failures, row.file) == (1, 0, str(folder / "program.py"))
        assert textwrap.dedent(lines[row.first_line - 1]).startswith(f"def {name.split('.')[-1]}(")
        assert min(row.typing_seconds, row.lowering_seconds, row.llvm_seconds) > 0


def test_failure_object_mode_a_miss_and_the_thread_are_recorded(profile, truth):
    def having(trait):
        return {each.name for each in records(profile) if each.traits & trait}

    users = {each.name for each in records(profile) if Trait.INTERNAL not in each.traits}
    assert having(Trait.FAILED) & users == {"broken"}
    assert having(Trait.OBJECT_MODE) == {"objects"}
    assert having(Trait.CACHE_MISS) == {"cached"}
    assert [each.thread_id for each in records(profile, "threaded")] == [truth[2]]


def test_repeated_compiles_are_called_out(profile):
    found = {(f.name, f.signatures, f.times) for f in compiles(profile, Options()).repeated}
    assert found == {("many", 4, 4), ("again", 1, 3)}


def test_a_cache_would_save_the_outermost_function_that_numba_can_cache(profile):
    saved = {each.name: seconds_of(each.compiles) for each in cacheable_compiles(profile)}
    assert set(saved) == {
        *("slow_typing", "slow_lowering", "slow_llvm", "outer", "eager", "many", "again", "each"),
        *("lazy_each", "rows", "callback", "objects", "uses_overload", "parallel", "threaded"),
    }
    parts = (rows(profile, name)[0].seconds for name in ("outer", "inner", "slow_lowering_twin"))
    assert saved["outer"] == pytest.approx(sum(parts))


def test_the_command_shows_the_view_as_text_and_json(profile, folder):
    report = "report", "out.jitprof", "--view", "compile"
    shown = command(*report, cwd=folder).stdout
    assert "again (program.py:" in shown
    assert "3 times for 1 signature" in shown
    document = json.loads(command(*report, "--json", cwd=folder).stdout)
    assert document["compile_seconds"] == pytest.approx(sum(r.seconds for r in records(profile)))
    assert document["cache_misses"] == 1
