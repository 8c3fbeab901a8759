"""Lines and inlined frames of real Numba code whose shares are known."""

import signal

import pytest

import jitprof
from jitprof.analysis.folding import fold
from jitprof.analysis.notes import notes_on
from jitprof.base.paths import slashed
from jitprof.model.stacks import function_key
from support.call_graphs import measured_stacks
from support.kernels import NUMBA, REPEAT, program, record
from support.programs import command, profile_program, run_program, write_program
from support.stacks import assert_complete, assert_share, places, samples, under

pytestmark = pytest.mark.xdist_group("numba_ground_truth")

# Each loop is one line, and each has a loop-carried dependency.
PAIR = """
    @njit
    def pair(n):
        x = 0.5
        for _ in range(7 * n): x = 3.9 * x * (1.0 - x)  # seventy
        for _ in range(3 * n): x = 3.9 * x * (1.0 - x)  # thirty
        return x
"""
ELSEWHERE = """\
from numba import njit

@njit
def far(x, n):
    for _ in range(n): x = 3.9 * x * (1.0 - x)
    return x

@njit(inline="always")
def pasted(x, n):
    for _ in range(n): x = 3.9 * x * (1.0 - x)
    return x
"""
KERNELS = """
    import random
    from numba.experimental import jitclass
    from elsewhere import far, pasted

    @njit
    def near(x, n):
        for _ in range(n): x = 3.9 * x * (1.0 - x)  # in near
        return x

    @njit
    def inlines(n):
        x = near(0.5, 3 * n)  # long call
        return near(x, n)  # short call

    @njit
    def imports(n):
        x = far(0.5, 2 * n)  # far call
        x = pasted(x, n)  # pasted call
        for _ in range(n): x = 3.9 * x * (1.0 - x)  # at home
        return x

    @njit
    def fib(n):
        if n < 2:
            return n
        return fib(n - 1) + fib(n - 2)  # recursion

    @njit
    def produce(n):
        x = 0.5
        for _ in range(10):
            for _ in range(3 * n): x = 3.9 * x * (1.0 - x)  # producing
            yield x

    @njit
    def consume(n):
        total = 0.0
        for x in produce(n):  # asking
            for _ in range(n): x = 3.9 * x * (1.0 - x)  # consuming
            total += x
        return total

    @jitclass([("x", numba.float64)])
    class Grid:
        def __init__(self):
            self.x = 0.5

        def step(self, n):
            x = self.x
            for _ in range(3 * n): x = 3.9 * x * (1.0 - x)  # long step
            for _ in range(n): x = 3.9 * x * (1.0 - x)  # short step
            self.x = x

    @numba.vectorize(["float64(float64)"])
    def ratio(x):
        return 1 / (1 + x) / (2 + x)  # element

    @njit
    def library(which, a, out):
        if which == 0:
            np.dot(a, a, out)  # dot
        elif which == 1:
            return np.sum(a)  # sum
        else:
            table = {0: 0}
            for i in range(100_000): table[i & 1023] = i  # dict
        return 0.0

    def timed(name, *calls):
        def phase():
            for seconds, call in calls:
                repeat(seconds, call)
        for _, call in calls:
            call()
        with jitprof.virtual_function(name):
            phase()

    grid, (a, out), values = Grid(), np.ones((2, 300, 300)), np.ones(20_000)
    def about(iterations):
        # Calls of one length can fall in step with the perf event.
        return random.randrange(iterations // 2, 3 * iterations // 2)

    timed("pair", (0.4, lambda: pair(about(100_000))))
    timed("inlines", (0.4, lambda: inlines(about(200_000))))
    timed("near", (0.05, lambda: near(0.5, 200_000)))
    timed("imports", (0.4, lambda: imports(about(200_000))))
    timed("fib", (0.3, lambda: fib(25)))
    timed("consume", (0.4, lambda: consume(about(20_000))))
    timed("step", (0.4, lambda: grid.step(about(200_000))))
    timed("ratio", (0.3, lambda: ratio.ufunc(values)))
    if sys.platform == "linux":  # elsewhere the tests do without SciPy, which np.dot needs
        timed("library", *[(0.2, lambda which=which: library(which, a, out)) for which in range(3)])
"""
SOURCE = program(NUMBA, REPEAT, PAIR, KERNELS)


def line_of(comment, source=SOURCE):
    (line,) = (n for n, text in enumerate(source.split("\n"), 1) if text.endswith(f"# {comment}"))
    return line


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lines")
    (folder / "elsewhere.py").write_text(ELSEWHERE)
    return profile_program(folder, SOURCE, env={"OPENBLAS_NUM_THREADS": "1"})


def jit_frames(stack):
    return [frame for frame in stack.frames if frame.kind == "jit" and not frame.plumbing]


def in_phase(profile, name):
    """The stacks in compiled code, as the default view has them. Nearly all must have a line."""
    stacks = [
        stack
        for stack in fold(profile).stacks
        if any(frame.kind == "virtual" and frame.name == name for frame in stack.frames)
        and jit_frames(stack)
    ]
    assert_complete(stacks)
    leaves = [(stack, stack.frames[-1]) for stack in stacks]
    placed = [stack for stack, leaf in leaves if leaf.line and "/numba/" not in slashed(leaf.file)]
    assert samples(placed) >= 0.98 * samples(stacks)
    return stacks


def at(stacks, *calls):
    """The stacks whose compiled calls are just these pairs of name and line."""
    return [s for s in stacks if tuple((f.name, f.line) for f in jit_frames(s)) == calls]


def assert_seventy_to_thirty(stacks, source):
    assert_share(at(stacks, ("pair", line_of("seventy", source))), stacks, 0.7)
    assert_share(at(stacks, ("pair", line_of("thirty", source))), stacks, 0.3)
    placed = [stack for stack in stacks if stack.frames[-1].line]
    assert samples(placed) >= 0.98 * samples(stacks)


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_two_lines_share_the_time_seventy_to_thirty(profile):
    assert_seventy_to_thirty(in_phase(profile, "pair"), SOURCE)
    assert not any("enable_lines" in note for note in notes_on(profile))


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_a_helper_that_llvm_inlined_stands_under_each_line_that_calls_it(profile):
    stacks, helper = in_phase(profile, "inlines"), ("near", line_of("in near"))
    assert_share(at(stacks, ("inlines", line_of("long call")), helper), stacks, 0.75)
    assert_share(at(stacks, ("inlines", line_of("short call")), helper), stacks, 0.25)
    assert {tuple(f.inlined for f in jit_frames(s)) for s in under(stacks, "near")} == {
        (False, True)
    }
    interrupted = {
        each.place.code.name
        for each in profile._code_samples
        if [frame.name for frame in jit_frames(each.stack)] == ["inlines", "near"]
    }
    assert interrupted == {"inlines"}


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_a_function_is_the_same_inlined_called_or_inside_its_wrapper(profile):
    frames = {frame for stack in profile.stacks for frame in jit_frames(stack)}
    assert {frame.inlined for frame in frames if frame.name == "near"} == {True, False}
    for name in ("near", "fib", "Grid.step", "ratio"):
        assert len({function_key(frame) for frame in frames if frame.name == name}) == 1


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_helpers_in_another_file_have_that_files_lines(profile):
    stacks = in_phase(profile, "imports")
    for line, share in (5, 0.5), (10, 0.25):
        there = [s for s in stacks if slashed(s.frames[-1].file).endswith("/elsewhere.py")]
        assert_share([stack for stack in there if stack.frames[-1].line == line], stacks, share)
    assert_share(at(stacks, ("imports", line_of("far call")), ("far", 5)), stacks, 0.5)
    assert_share(at(stacks, ("imports", line_of("pasted call")), ("pasted", 10)), stacks, 0.25)
    assert_share(at(stacks, ("imports", line_of("at home"))), stacks, 0.25)


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_recursion_has_lines_in_its_prologue_and_epilogue_too(profile):
    stacks, call = in_phase(profile, "fib"), line_of("recursion")
    assert {frame.line for stack in stacks for frame in jit_frames(stack)[:-1]} == {call}
    assert {stack.frames[-1].line for stack in stacks} <= set(range(call - 4, call + 1))
    assert 15 < max(len(jit_frames(stack)) for stack in stacks) <= 25


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_a_generator_stands_under_the_line_that_asks_it(profile):
    stacks = in_phase(profile, "consume")
    producing = at(stacks, ("consume", line_of("asking")), ("produce", line_of("producing")))
    assert_share(producing, stacks, 0.75)
    assert_share(at(stacks, ("consume", line_of("consuming"))), stacks, 0.25)


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_a_method_of_a_jitclass_appears_once_with_its_lines(profile):
    stacks = in_phase(profile, "step")
    assert_share(at(stacks, ("Grid.step", line_of("long step"))), stacks, 0.75)
    assert_share(at(stacks, ("Grid.step", line_of("short step"))), stacks, 0.25)
    assert not any(frame.inlined for stack in stacks for frame in jit_frames(stack))


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_the_loop_of_a_ufunc_is_charged_to_its_kernel(profile):
    stacks = in_phase(profile, "ratio")
    assert samples(at(stacks, ("ratio", line_of("element")))) >= 0.98 * samples(stacks)


def test_numbas_implementations_are_charged_to_the_calling_line(profile):
    stacks = in_phase(profile, "library")
    for call in ("dot", "sum", "dict"):
        assert_share(at(stacks, ("library", line_of(call))), stacks, 1 / 3)
    in_blas = [s for s in at(stacks, ("library", line_of("dot"))) if s.state == "native"]
    assert_share(in_blas, stacks, 1 / 3)


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_a_wrappers_own_instructions_are_plumbing_with_no_source(profile):
    codes = {place.code for each in profile._code_samples for place in places(each)}
    entries = {code.frames_at(0) for code in codes if code.symbol.startswith("_ZN7cpython")}
    assert (jitprof.Frame("<Python entry of pair>", "jit", plumbing=True),) in entries


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "macos")
def test_the_whole_run_has_complete_stacks_with_its_imports_and_compiles(profile):
    assert_complete(profile.stacks, at_least=0.99)


RECORD_PAIR = """
    pair(1)

    def work():
        for _ in range(12):
            pair(1_000_000)

    with jitprof.Profiler(sys.argv[1]):
        work()
"""


@pytest.mark.short
def test_a_profiler_has_lines_for_what_compiles_after_enable_lines(tmp_path):
    pieces = NUMBA, "jitprof.enable_lines()\n", PAIR, RECORD_PAIR
    stacks = under(record(tmp_path, *pieces).stacks, "pair")
    assert_seventy_to_thirty(stacks, program(*pieces))


def test_dump_stack_has_the_lines_of_compiled_callers(tmp_path):
    source = """
        import ctypes, numba, jitprof
        jitprof.enable_lines()

        @ctypes.CFUNCTYPE(None)
        def look():
            frames = [f for f in jitprof.dump_stack() if f.kind == "jit" and not f.plumbing]
            print([(frame.name, frame.line, frame.inlined) for frame in frames])

        @numba.njit
        def inner():
            look()

        @numba.njit
        def outer():
            inner()
            inner()

        with jitprof.Profiler():
            outer()
    """
    assert run_program(tmp_path, source).splitlines() == [
        str([("outer", line, False), ("inner", 11, True)]) for line in (15, 16)
    ]


def test_numbas_own_debug_info_gives_lines_too(tmp_path):
    pieces = NUMBA, PAIR.replace("@njit", "@njit(debug=True)"), RECORD_PAIR
    stacks = under(record(tmp_path, *pieces).stacks, "pair")
    assert_seventy_to_thirty(stacks, program(*pieces))
    decorator = line_of("seventy", program(*pieces)) - 3
    assert {stack.frames[-1].first_line for stack in stacks} == {decorator}


def test_earlier_code_has_whole_stacks_and_a_note_on_how_to_get_its_lines(tmp_path):
    profile = record(tmp_path, NUMBA, PAIR, RECORD_PAIR)
    stacks = measured_stacks(profile, "work > pair")
    assert {frame.line for stack in stacks for frame in jit_frames(stack)} == {None}
    (note,) = (note for note in notes_on(profile) if "no lines" in note)
    assert "jitprof.enable_lines()" in note


def test_a_killed_program_leaves_its_lines(tmp_path):
    ending = """
        import os, signal, time
        for _ in range(12):
            pair(1_000_000)
        time.sleep(0.5)  # for the recorder to write
        os.kill(os.getpid(), signal.SIGKILL)
    """
    source = program(NUMBA, PAIR, ending)
    script = write_program(tmp_path, source)
    result = command("run", "-q", "-o", "out.jitprof", script, cwd=tmp_path)
    assert result.returncode == -signal.SIGKILL
    stacks = under(jitprof.load(tmp_path / "out.jitprof").stacks, "pair")
    assert_seventy_to_thirty([stack for stack in stacks if stack.state == "jit"], source)
