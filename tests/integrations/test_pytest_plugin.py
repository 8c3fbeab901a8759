import re
import shutil

import pytest

import jitprof
from jitprof.analysis.folding import fold
from support.programs import python, write_program
from support.stacks import names, under

pytestmark = pytest.mark.xdist_group("pytest_plugin")

SUITE = """
    import os, time
    import pytest
    from jitprof import Profiler

    FACTOR = int(os.environ.get("FACTOR", 1))

    def burner(name):
        # It spends its time in its own frame, and by the CPU clock, however busy the machine is.
        # That clock moves in steps on Windows, so the other one sets the least time.
        source = f'''def {name}(seconds):
            end, least = time.thread_time() + seconds, time.perf_counter() + seconds
            while time.thread_time() < end or time.perf_counter() < least:
                for _ in range(2000): pass'''
        exec(source, globals())

    burner("steady"), burner("planted")

    def test_whole():
        steady(0.05), planted(0.05 * FACTOR)

    @pytest.mark.jitprof(fail_over=2000, rate=499)
    def test_lenient():
        planted(0.03 * FACTOR)

    @pytest.mark.jitprof(record=False)
    def test_opted_out():
        pass

    def test_fixture_slower(jitprof):
        assert jitprof(planted, 0.002 * FACTOR, seconds=0.15).min >= 0.002

    def test_fixture_more_calls(jitprof):
        jitprof(steady, 0.005, calls=10 * FACTOR)

    def test_own_profiler():
        with Profiler() as profiler:
            steady(0.02)
        assert "steady" in [each.name for each in profiler.profile.functions]

    @pytest.mark.parametrize("word", ["../a", "../A", "..:a", "x" * 300], ids=str)
    def test_names(word):
        pass
"""
CALIBRATED = """
    from test_suite import FACTOR, planted, steady

    def test_calibrated_slower(benchmark):
        benchmark(planted, 0.002 * FACTOR)

    def test_calibrated_more_calls(benchmark):
        benchmark.pedantic(steady, (0.005,), rounds=5 * FACTOR, iterations=2)
        planted(0.02 * FACTOR)
"""


def run_pytest(folder, *arguments, factor=1, before=()):
    """With only the plugins that it names, so the same whether or not jitprof is installed."""
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "FACTOR": str(factor), "COLUMNS": "200"}
    env["PYTEST_XDIST_WORKER"] = ""  # or pytest-benchmark takes it for a worker, and times nothing
    plugin = "-p", "jitprof.integrations.pytest_plugin"
    return python(
        *before, "-m", "pytest", *plugin, "-q", "--strict-markers", *arguments, cwd=folder, env=env
    )


def failed(result):
    return set(re.findall(r"^FAILED \S+::(\w+)", result.stdout, re.MULTILINE))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    write_program(folder, SUITE, "test_suite.py")
    result = run_pytest(folder, "--jitprof-save=base")
    assert result.returncode == 0, result.stdout + result.stderr
    return folder, result.stdout


@pytest.mark.also_on("windows", "macos")
def test_each_test_gets_a_recording_with_a_safe_name_of_its_own(saved):
    folder, output = saved
    files = [file.name for file in (folder / "base").iterdir()]
    assert len({name.lower() for name in files}) == 8
    assert all(re.fullmatch(r"\w[\w-]{,140}\.jitprof", name) for name in files)
    assert re.search(r"8 recorded in .*jitprof-tests; 8 saved in .*base", output)
    assert re.search(r"test_fixture_more_calls: median .*, 10 calls", output)
    assert "test_own_profiler: not recorded: it starts a profiler of its own" in output
    assert jitprof.load(*folder.glob("base/*lenient*"))._runs[0].rate == 499


@pytest.mark.also_on("windows", "macos")
def test_the_frames_of_pytest_fold_away(saved):
    profile = fold(jitprof.load(*saved[0].glob("base/*whole*")))
    assert {names(each)[:2] for each in under(profile.stacks, "planted")} == {
        ("test_whole", "planted")
    }


@pytest.mark.parametrize("workers", [(), ("-p", "xdist.plugin", "-n2")], ids=["alone", "xdist"])
def test_a_regression_fails_its_test_and_names_the_function(saved, workers):
    result = run_pytest(
        saved[0], "--jitprof-compare=base", "--jitprof-fail-over=60", *workers, factor=5
    )
    assert failed(result) == {"test_whole", "test_fixture_slower"}, result.stdout
    assert "test_whole: planted got more than 60% slower" in result.stdout
    assert "4 compared, 2 slower" in result.stdout
    assert " and 3 more: not compared: too short" in result.stdout


def test_the_calls_of_pytest_benchmark_are_compared_one_for_one(tmp_path):
    pytest.importorskip("pytest_benchmark", reason="pytest-benchmark is not installed")
    write_program(tmp_path, SUITE, "test_suite.py")
    write_program(tmp_path, CALIBRATED, "test_calibrated.py")
    both = "-p", "pytest_benchmark.plugin", "--benchmark-max-time=0.15", "test_calibrated.py"
    assert run_pytest(tmp_path, *both, "--jitprof-save=base").returncode == 0
    [run] = jitprof.load(*tmp_path.glob("base/*more_calls*"))._runs
    assert (run.info["calls"], sum(each.calls for each in run.rounds)) == ("10", 10)
    result = run_pytest(
        tmp_path, *both, "--jitprof-compare=base", "--jitprof-fail-over=60", factor=5
    )
    assert failed(result) == {"test_calibrated_slower"}, result.stdout
    assert "2 compared, 1 slower" in result.stdout


def test_a_test_that_the_baseline_lacks_passes_and_a_damaged_one_is_undecided(saved):
    folder = saved[0]
    broken = shutil.copytree(folder / "base", folder / "broken")
    next(broken.glob("*lenient*")).unlink()
    next(broken.glob("*more_calls*")).write_bytes(b"\0\1\2")
    whole = next(broken.glob("*whole*"))
    whole.write_bytes(whole.read_bytes()[:400])
    result = run_pytest(folder, "--jitprof-compare=broken", "-k", "lenient or more_calls or whole")
    assert result.returncode == 0, result.stdout
    assert "test_lenient: not compared: the baseline does not have it" in result.stdout
    assert re.search(r"^1 passed, .*2 undecided", result.stdout, re.MULTILINE), result.stdout


def test_a_test_with_too_few_samples_is_undecided_at_the_baselines_rate(tmp_path):
    write_program(tmp_path, SUITE, "test_suite.py")
    only = "test_suite.py::test_fixture_more_calls"
    assert run_pytest(tmp_path, only, "--jitprof-save=base", "--jitprof-rate=20").returncode == 0
    [baseline] = (tmp_path / "base").iterdir()
    before = baseline.read_bytes()
    flags = only, "--jitprof-compare=base", "--jitprof-save=base", "--junit-xml=out.xml"
    result = run_pytest(tmp_path, *flags)
    assert result.returncode == 0, result.stdout
    assert re.search(r"undecided at 25%: .*record .* times as long", result.stdout), result.stdout
    assert re.search(r"^1 undecided in", result.stdout, re.MULTILINE)
    assert "<skipped" in (tmp_path / "out.xml").read_text()
    assert jitprof.load(*tmp_path.glob("jitprof-tests/*"))._runs[0].rate == 20
    assert baseline.read_bytes() == before
    strict = run_pytest(tmp_path, *flags, "--jitprof-fail-undecided")
    assert failed(strict) == {"test_fixture_more_calls"}


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--jitprof-compare=none", "there is no baseline in"), ("--jitprof-rate=0", "the rate must")],
)
def test_a_wrong_option_gets_one_line(tmp_path, flag, cause):
    result = run_pytest(tmp_path, "--jitprof", flag)
    [line] = result.stderr.strip().splitlines()
    assert (result.returncode, cause in line) == (pytest.ExitCode.USAGE_ERROR, True)


def test_under_jitprof_run_the_tests_pass_and_the_summary_says_why_none_is_recorded(saved):
    selection = "-k", "more_calls or lenient"
    result = run_pytest(saved[0], "--jitprof", *selection, before=("-m", "jitprof", "run", "-q"))
    assert result.returncode == 0, result.stdout
    assert "not recorded: a profiler is already running" in result.stdout
    assert "\n0 recorded" in result.stdout


@pytest.mark.short
def test_while_it_is_off_the_plugin_loads_nothing_and_hooks_into_no_test(tmp_path):
    source = """
        import sys, pytest

        @pytest.mark.jitprof(rate=10)
        def test_off(pytestconfig):
            plugin = "jitprof.integrations.pytest_plugin"
            loaded = {name for name in sys.modules if name.startswith("jitprof")}
            assert loaded == {"jitprof", "jitprof.integrations", plugin}
            hooks = pytestconfig.pluginmanager.get_hookcallers(sys.modules[plugin])
            assert {hook.name for hook in hooks} == {"pytest_addoption", "pytest_configure"}

        def test_the_fixture_still_works(jitprof):
            assert jitprof(abs, -1, calls=3).value == 1
    """
    write_program(tmp_path, source, "test_off.py")
    result = run_pytest(tmp_path)
    assert "2 passed" in result.stdout, result.stdout
    assert not list(tmp_path.rglob("*.jitprof"))
