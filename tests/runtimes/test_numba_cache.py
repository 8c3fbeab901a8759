"""Cached functions get lines, and the user's cache never knows."""

import json
import subprocess
import sys
from typing import NamedTuple

import pytest

import jitprof
from jitprof.analysis.compiles import cacheable_compiles, is_own_recompile
from jitprof.analysis.options import Options
from jitprof.core import hooks
from jitprof.recording.compiles import Trait
from jitprof.reports.views.compile import compiles
from support.kernels import NUMBA, program
from support.programs import command, python, write_program
from support.stacks import samples, seconds, under

pytestmark = pytest.mark.xdist_group("numba_cache")

EVERY_KIND = """
    @njit(cache=True)
    def callee(n):
        if n < 0:
            raise ValueError("negative")
        return spin(n)

    @njit(cache=True)
    def caller(n):
        return callee(n) + 1

    @njit(cache=True, parallel=True)
    def nothing_parallel(n):
        return n

    @njit(cache=True, parallel=True)
    def parallel(a):
        for i in numba.prange(len(a)):
            a[i] = i
        return a[-1]

    @numba.cfunc("float64(int64)", cache=True)
    def callback(n):
        return spin(n)

    @numba.vectorize(["float64(int64)"], cache=True)
    def each(n):
        return spin(n)

    @numba.guvectorize(["(int64[:], float64[:])"], "(n)->()", cache=True)
    def rows(counts, out):
        out[0] = spin(counts[0])

    n = 20_000_000
    results = [caller(n), callee(n), nothing_parallel(n), parallel(np.zeros(9)), callback.ctypes(n)]
    results += [each(np.array([n]))[0], rows(np.array([n]))]
    stats = [f.stats for f in (caller, parallel)]
    counts = [[sum(each.cache_hits.values()), sum(each.cache_misses.values())] for each in stats]
    import json
    print(json.dumps([list(map(float, results)), counts, callback.cache_hits]))
"""
HOT = "callee", "callback", "each", "rows"

SMALL = """
    import os, sys, jitprof
    from numba import njit
    from helper import step

    if "profiler" in sys.argv or "lines" in sys.argv:
        if "lines" in sys.argv:
            jitprof.enable_lines()
        jitprof.Profiler("out.jitprof").start()
    SCALE = float(os.environ.get("SCALE", 1))

    @njit(cache=True)
    def kernel(n):
        x = 0.5
        for _ in range(n):
            x = step(x)
        return round(x * 0 + step(2.0) * SCALE)

    print(kernel(20_000_000))
"""
HELPER = """
    from numba import njit

    @njit(cache={cache})
    def step(x):
        return {factor} * x * (1.0 - x)
"""

# pytest's hook does this to its plugins, on Windows or after their folder has moved.
RESPELLING_HOOK = """
import importlib.machinery
def get_code(loader, name, original=importlib.machinery.SourceFileLoader.get_code):
    if not name.startswith("jitprof."):
        return original(loader, name)
    return compile(loader.get_source(name), "/." + loader.path, "exec")
importlib.machinery.SourceFileLoader.get_code = get_code
"""

# Numba takes seconds to start, so each run of a small program is a fork of one that has.
FORKER = """
import json, os, runpy, sys
import numba
numba.core.registry.cpu_target.target_context.refresh()
sys.dont_write_bytecode = True
for line in sys.stdin:
    folder, how, env = json.loads(line)
    if os.fork() == 0:
        os.chdir(folder)
        os.environ.update(env)
        for descriptor, name in (1, "stdout"), (2, "stderr"):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
        sys.argv.append(how)
        sys.path.insert(0, folder)
        runpy.run_path(os.path.join(folder, "program.py"), run_name="__main__")
        break
    print(os.wait()[1], flush=True)
"""


class Outcome(NamedTuple):
    stdout: str
    stderr: str
    users_files: dict
    profile: jitprof.Profile | None


def run(folder, how="plain", *flags, **env):
    if how == "run":
        arguments = "run", "-q", "-o", "out.jitprof", *flags, "program.py"
        result = command(*arguments, cwd=folder, env=env)
    else:
        result = python("program.py", how, cwd=folder, env=env)
    assert result.returncode == 0, result.stderr
    return outcome_in(folder, how, result.stdout, result.stderr)


@pytest.fixture(scope="module")
def forker():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", FORKER], **pipes) as process:
        yield process


@pytest.fixture
def fork(forker, tmp_path):
    def run_forked(how="plain", **env):
        print(json.dumps([str(tmp_path), how, env]), file=forker.stdin, flush=True)
        status = forker.stdout.readline()
        stdout, stderr = ((tmp_path / name).read_text() for name in ("stdout", "stderr"))
        assert status == "0\n", stderr
        return outcome_in(tmp_path, how, stdout, stderr)

    return run_forked


def outcome_in(folder, how, stdout, stderr):
    profile = None if how == "plain" else jitprof.load(folder / "out.jitprof")
    files = {path: path.read_bytes() for path in users_files(folder)}
    return Outcome(stdout, stderr, files, profile)


def users_files(folder):
    return [path for path in folder.rglob("*.nb[ic]") if ".jitprof." not in path.name]


def view(outcome):
    return compiles(outcome.profile, Options())


def lines_of(outcome, name):
    frames = [frame for stack in outcome.profile.stacks for frame in stack.frames]
    found = {frame.line for frame in frames if (frame.name, frame.kind) == (name, "jit")}
    assert found, f"{name} was not sampled"
    return found - {None}


def small_program(folder, cache=False):
    write_program(folder, SMALL)
    write_program(folder, HELPER.format(factor=3.5, cache=cache), "helper.py")


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm")
    write_program(folder, program(NUMBA, EVERY_KIND))
    steps = {
        "cold": (),
        "flag": ("run", "--no-recompile"),
        "first": ("run",),
        "second": ("run",),
        "after": (),
    }
    return {name: run(folder, *how) for name, how in steps.items()}


def test_the_users_files_stay_byte_identical(warm):
    assert any(path.name.startswith("guf-") for path in warm["cold"].users_files)
    assert all(outcome.users_files == warm["cold"].users_files for outcome in warm.values())


def test_the_program_sees_the_results_hits_and_warnings_of_a_plain_warm_run(warm):
    results = json.loads(warm["cold"].stdout)[0]
    assert "NumbaPerformanceWarning" in warm["cold"].stderr
    for step in "flag", "first", "second", "after":
        assert warm[step].stderr == ""
        assert json.loads(warm[step].stdout) == [results, [[1, 0], [1, 0]], 1]


@pytest.mark.parametrize("name", HOT)
def test_a_warm_cache_gives_lines_unless_the_flag_forbids_the_recompile(warm, name):
    assert lines_of(warm["first"], name)
    assert lines_of(warm["second"], name)
    assert not lines_of(warm["flag"], name)


def test_only_the_first_profiled_run_recompiles(warm):
    for step in "flag", "first", "second":
        report = view(warm[step])
        assert (report.own_recompile_seconds > 0) == (step == "first")
        assert report.typing_seconds == report.cache_misses == 0
        assert report.cache_hits >= 6
        assert any(map(is_own_recompile, warm[step].profile.stacks)) == (step == "first")
        assert cacheable_compiles(warm[step].profile) == []


def test_the_recompile_is_labelled_alike_in_records_and_samples(warm):
    profile = warm["first"].profile
    own = [stack for stack in profile.stacks if is_own_recompile(stack)]
    recorded = view(warm["first"]).own_recompile_seconds
    assert 0.9 * recorded - profile.unsampled_seconds <= seconds(own) <= 1.1 * recorded
    passes = under(profile.stacks, "PassManager._runPass")
    assert samples(passes) > 100
    assert all(map(is_own_recompile, passes))


def test_a_cold_profiled_run_leaves_no_later_run_anything_to_load(tmp_path):
    write_program(tmp_path, program(NUMBA, EVERY_KIND))
    env = {"NUMBA_CACHE_DIR": str(tmp_path / "elsewhere")}
    first, second = (run(tmp_path, "run", **env) for _ in range(2))
    assert first.users_files == second.users_files == {}
    assert (second.stdout, second.stderr) == (first.stdout, first.stderr)
    assert list((tmp_path / "elsewhere").rglob("*.jitprof.nbi"))
    for outcome in first, second:
        assert (view(outcome).cache_misses, view(outcome).own_recompile_seconds) == (7, 0)
    assert all(lines_of(second, name) for name in HOT)
    plain = run(tmp_path, **env)
    assert (plain.stdout, plain.stderr) == (first.stdout, first.stderr)
    assert not any(b".debug_line" in content for content in plain.users_files.values())


def test_the_profiled_program_runs_what_a_plain_run_would_however_stale(tmp_path, fork):
    small_program(tmp_path, cache=True)
    assert fork().stdout == "-7\n"
    for _ in range(2):
        stale = fork("lines", SCALE="2")
        assert stale.stdout == "-7\n"
        (warning,) = stale.stderr.splitlines()
        assert warning.startswith("jitprof: kernel now compiles to other code")
        assert not lines_of(stale, "kernel")
    assert view(stale).own_recompile_seconds == 0

    for path in users_files(tmp_path):
        path.unlink()
    assert fork(SCALE="3").stdout == "-21\n"
    rebuilt = fork("lines", SCALE="3")
    assert (rebuilt.stdout, rebuilt.stderr) == ("-21\n", "")
    assert lines_of(rebuilt, "kernel")

    write_program(tmp_path, HELPER.format(factor=2.0, cache=True), "helper.py")
    changed_callee = fork("lines", SCALE="3")
    assert changed_callee.stdout == "-21\n"
    assert "kernel now compiles to other code" in changed_callee.stderr


FROM_ENVIRONMENT = """
    import os, sys, numba, numpy as np, jitprof
    from numba import njit
    if "lines" in sys.argv:
        jitprof.enable_lines()
        jitprof.Profiler("out.jitprof").start()
    N = int(os.environ["N"])
"""


def test_without_an_entry_of_the_users_each_run_compiles_and_then_loads_what_it_compiled(
    tmp_path, fork
):
    source = """
        def make():
            @njit(cache=True)
            def scaled(x):
                return x * N
            return scaled

        first = make()
        print(first(10), len(first.stats.cache_hits))
        N += 1
        second = make()
        print(second(10), len(second.stats.cache_hits))
    """
    write_program(tmp_path, program(FROM_ENVIRONMENT, source))
    assert fork("lines", N="1").stdout == "10 0\n10 1\n"
    assert fork("lines", N="22").stdout == "220 0\n220 1\n"
    assert fork(N="22").stdout == "220 0\n220 1\n"


def test_a_recorded_child_loads_what_its_parent_compiled_as_in_a_plain_run(tmp_path):
    source = """
        import subprocess

        @njit(cache=True)
        def scaled(x):
            return x * N

        print(scaled(10), flush=True)
        if N == 1:
            subprocess.run([sys.executable, __file__], env={**os.environ, "N": "2"}, check=True)
    """
    write_program(tmp_path, program(FROM_ENVIRONMENT, source))
    assert run(tmp_path, "run", "--subprocesses", N="1").stdout == "10\n10\n"


def test_a_stale_entry_runs_wherever_in_it_the_changed_global_is(tmp_path, fork):
    source = """
        TEXT, MESSAGE = f"0x{N}", f"numba says {N}"
        TABLE = np.arange(4000.0).reshape(4, 1000)

        @njit(cache=True)
        def in_text():
            return TEXT

        @njit(cache=True)
        def in_an_exception(x):
            raise ValueError(MESSAGE, x)

        @njit(cache=True)
        def in_an_address(i):
            return TABLE[N, i]

        @njit(cache=True)
        def in_a_block():
            with numba.objmode(y="int64"):
                y = N
            return y

        print(in_text(), in_an_address(1), in_a_block())
        try:
            in_an_exception(0)
        except ValueError as error:
            print(error)
    """
    write_program(tmp_path, program(FROM_ENVIRONMENT, source))
    fork(N="1")
    plain = fork(N="2").stdout
    assert plain.startswith("0x1 1001.0 ")
    assert plain.endswith("('numba says 1', 0)\n")
    assert fork("lines", N="2").stdout == plain


def test_a_recompile_leaves_no_trace_in_any_kind_of_callee(tmp_path, fork):
    source = """
        def make():
            return njit(lambda x: x * N)

        @njit(cache=True)
        def cached(x):
            return x + N

        @numba.extending.register_jitable
        def jitable(x):
            return x - N

        @numba.vectorize
        def lazy(x):
            return x * 2

        hidden = make()
        module = type(sys)("module")
        module.callee = hidden

        @njit(cache=True)
        def caller(x):
            return module.callee(x) + cached(x) + jitable(x)

        @njit(cache=True)
        def calls_a_ufunc(x):
            return lazy(x)

        print(caller(1), calls_a_ufunc(0.5))
        print([(f.signatures, f.stats.cache_hits, f.stats.cache_misses) for f in (hidden, cached)])
        N = 100
        print(hidden(1), cached(1), njit(lambda x: jitable(x))(1), lazy(1))
    """
    write_program(tmp_path, program(FROM_ENVIRONMENT, source))
    fork(N="1")
    recompiled, plain = fork("lines", N="1"), fork(N="1")
    assert view(recompiled).own_recompile_seconds > 0
    assert recompiled.stdout == plain.stdout
    assert plain.stdout.endswith("\n100 2 -99 2\n")
    no_lines, stale = recompiled.stderr.splitlines()
    assert no_lines.startswith("jitprof: calls_a_ufunc has no lines")
    assert stale.startswith("jitprof: cached now compiles to other code")


def test_names_and_type_numbers_in_the_code_are_not_taken_for_a_change(tmp_path, fork):
    source = """
        if "lines" in sys.argv:
            jitprof.enable_lines()
            jitprof.Profiler("out.jitprof").start()

        @njit(cache=True)
        def boxes_a_type(x):
            if x < 0:
                raise ValueError("negative", x)
            return numba.typed.List.empty_list(numba.int64)

        @njit(cache=True)
        def has_a_block(x):
            with numba.objmode(y="int64"):
                y = x
            return y

        @numba.jit(cache=True, forceobj=True)
        def objects(x):
            return str(x)

        boxes_a_type(1), has_a_block(1), objects(1)
    """
    write_program(tmp_path, program(NUMBA, source))
    fork()
    outcome = fork("lines")
    assert outcome.stderr == ""
    assert view(outcome).cache_hits == 3


def test_a_callee_that_the_recompile_needed_takes_its_globals_when_the_program_calls_it(
    tmp_path, fork
):
    source = """
        import sys, jitprof
        from numba import njit
        if "lines" in sys.argv:
            jitprof.enable_lines()
            jitprof.Profiler("out.jitprof").start()
        FACTOR = 2

        @njit
        def callee(x):
            return x * FACTOR

        @njit(cache=True)
        def caller(x):
            return callee(x) + 1

        before = callee(0.5), caller(1), len(callee.signatures)
        FACTOR = 100
        print(*before, callee(1), callee(0.5), caller(1))
    """
    write_program(tmp_path, source)
    fork()
    recompiled = fork("lines")
    assert view(recompiled).own_recompile_seconds > 0
    assert recompiled.stdout == fork().stdout == "1.0 3 1 100 1.0 3\n"
    assert recompiled.stderr == ""


def test_a_file_that_is_only_inlined_has_its_source_whether_compiled_or_loaded(tmp_path, fork):
    small_program(tmp_path)
    helper = tmp_path / "helper.py"
    helper.write_text(helper.read_text().replace("cache=False", 'inline="always"'))
    fork()
    for _ in ("compiled", "loaded"):
        (recording,) = fork("lines").profile._runs
        assert str(helper) in recording.sources


def test_a_profiler_recompiles_only_after_enable_lines_and_lines_follow_a_moved_callee(
    tmp_path, fork
):
    small_program(tmp_path)
    fork()
    assert not lines_of(fork("profiler"), "kernel")
    assert lines_of(fork("lines"), "step") == {5}
    helper = tmp_path / "helper.py"
    helper.write_text("\n\n" + helper.read_text())
    assert lines_of(fork("lines"), "step") == {7}


def test_our_own_frames_are_known_when_an_import_hook_respells_their_paths(tmp_path, fork):
    small_program(tmp_path)
    script = tmp_path / "program.py"
    script.write_text(RESPELLING_HOOK + script.read_text())
    fork()
    outcome = fork("lines")
    assert lines_of(outcome, "step") == {5}
    (recording,) = outcome.profile._runs
    respelled = "/." + hooks.__file__
    assert any(each.file == respelled for stack in outcome.profile.stacks for each in stack.frames)
    assert respelled not in recording.sources


def test_entries_that_are_damaged_or_cannot_be_written_cost_only_a_recompile(tmp_path, fork):
    small_program(tmp_path)
    fork()
    (index,) = (path for path in users_files(tmp_path) if path.suffix == ".nbi")
    ours = index.with_suffix(".jitprof.nbi")
    ours.mkdir()  # Unlike permissions, this stops root too.
    blocked = fork("lines")
    ours.rmdir()
    ours.write_bytes(b"no pickle")
    for outcome in blocked, fork("lines"):
        assert (outcome.stdout, outcome.stderr) == ("-7\n", "")
        assert lines_of(outcome, "kernel")
    assert ours.read_bytes() != b"no pickle"


def test_code_that_calls_code_with_lines_stays_out_after_the_profiler_stops(tmp_path, fork):
    source = """
        @njit
        def callee(x):
            return x + 1

        @njit(cache=True)
        def caller(x):
            return callee(x)

        @njit(cache=True)
        def apart(x):
            return x

        with jitprof.Profiler("out.jitprof"):
            callee(1)
        caller(1), apart(1)
        assert list(pathlib.Path("__pycache__").glob("*caller*.jitprof.nbi"))
        caller._cache.flush()
        assert not list(pathlib.Path("__pycache__").glob("*caller*.jitprof.nbi"))
    """
    write_program(tmp_path, program(NUMBA, "import pathlib", source))
    outcome = fork("profiler")
    saved = [path.name for path in outcome.users_files if path.suffix == ".nbc"]
    assert [name.partition("-")[0] for name in saved] == ["program.apart"]
    (run_,) = outcome.profile._runs
    assert [each.name for each in run_.compiles if Trait.SET_UP not in each.traits] == ["callee"]
