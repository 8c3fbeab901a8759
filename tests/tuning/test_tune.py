"""`jitprof tune` and `jitprof.tune`, with real children and a real `git apply`."""

import json
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

import jitprof
from support.programs import command, python, write_program

np = pytest.importorskip("numpy")
numba = pytest.importorskip("numba")
pytest.importorskip("libcst")

from jitprof.tuning.bench import Bench  # noqa: E402
from jitprof.tuning.children import own_setting  # noqa: E402
from jitprof.tuning.draft import Draft, Facts  # noqa: E402
from jitprof.tuning.drafts import rewritten  # noqa: E402
from jitprof.tuning.patch import patch_of  # noqa: E402
from jitprof.tuning.rewrites import CACHE  # noqa: E402
from jitprof.tuning.search import Search  # noqa: E402
from jitprof.tuning.subject import Subject  # noqa: E402
from jitprof.tuning.trial import Measurement  # noqa: E402

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")

# With one thread no trial of `prange` can gain, on any machine.
ONE_THREAD = {"NUMBA_NUM_THREADS": "1"}
PROGRAM = """
    import sys
    import numpy as np
    from numba import njit

    @njit(cache=True)
    def weight(r):
        return r ** 2.5  # the slow part

    @njit(cache=True)
    def chain(radii, out):
        for k in range(1, len(out)):
            out[k] = weight(radii[k]) + (out[k - 1] > 99)

    if __name__ == "__main__":
        radii, out = np.linspace(1, 2, int(sys.argv[1])), np.zeros(int(sys.argv[1]))
        chain(radii[:2], out[:2])
        chain(radii, out)
        print(f"{out.sum():.4f}")
    """


def apply(patch, folder):
    subprocess.run(["git", "apply", patch], cwd=folder, check=True)


@needs_git
def test_the_patch_is_faster_applies_and_keeps_the_programs_output(tmp_path):
    (tmp_path / "my code").mkdir()
    script = write_program(tmp_path / "my code", PROGRAM)
    before = script.read_text()
    arguments = "tune", "--json", "--patch", "fix.diff", "my code/program.py", 50_000
    result = command(*arguments, cwd=tmp_path, env=ONE_THREAD)
    [kernel] = json.loads(result.stdout)["kernels"]
    assert (kernel["name"], kernel["findings"][0]["cause"]) == ("chain", "math_call")
    assert "cheaper powers" in kernel["rewrites"]
    assert kernel["speedup"] > 1.1
    assert "chain: trying cheaper powers" in result.stderr
    assert script.read_text() == before
    apply("fix.diff", tmp_path)
    assert "return np.sqrt(r) ** 5  # the slow part" in script.read_text()
    assert python(script, 50_000, cwd=tmp_path).stdout in result.stderr


def test_a_rewrite_that_another_caller_cannot_take_is_not_kept(tmp_path):
    source = """
        import numpy as np
        from numba import njit

        @njit(cache=True)
        def weight(r):
            return r ** -1.5

        @njit(cache=True)
        def chain(radii, out):
            for k in range(1, len(out)):
                out[k] = weight(radii[k]) + (out[k - 1] > 99)

        chain(np.linspace(1, 2, 50_000), np.zeros(50_000))
        weight(0.0)
        """
    script = write_program(tmp_path, source)
    result = command("tune", "--function", "chain", "--json", script, cwd=tmp_path, env=ONE_THREAD)
    report = json.loads(result.stdout)
    [kernel] = report["kernels"]
    assert kernel["trials"][0]["verdict"] == "faster"
    is_refused = "not sure to suit weight too" in (kernel["left_alone"] or "")
    assert is_refused == (report["patch"] == "")
    assert is_refused or 'error_model="numpy"' in report["patch"]


@numba.njit
def gather(table, places, out):
    for k in range(len(out)):
        out[k] = table[places[k]]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    subject = Subject.of(gather)
    arguments = np.ones(8), np.array([0, 3, -1, 2]), np.zeros(4)
    subject.calls.append(subject.copy_call(gather, arguments, {}))
    return Bench(subject, tmp_path_factory.mktemp("bench") / "own", own_setting(), None)


@pytest.mark.xdist_group("bench")
@pytest.mark.parametrize(
    ("statement", "checks_bounds", "verdict", "problem"),
    [
        # The table is all ones, so only a variation shows this.
        ("table[0]", False, "differs", "`out` differs"),
        ("table[np.uint64(places[k])]", True, "differs", "raises IndexError"),
        ("table[2**45 + places[k]]", False, "crashed", "SIGSEGV"),
        ("table.nothing", False, "failed", "does not compile"),
    ],
)
def test_a_wrong_rewrite_costs_only_its_trial(bench, statement, checks_bounds, verdict, problem):
    [original] = bench.subject.definitions
    wrong = replace(original, text=original.text.replace("table[places[k]]", statement))
    found = bench.measure([wrong], checks_bounds=checks_bounds)
    assert found.verdict == verdict
    assert problem in found.problem


@pytest.mark.xdist_group("bench")
def test_a_trial_that_hangs_is_ended(bench, monkeypatch):
    monkeypatch.setattr(Bench, "time_limit", 2)
    [original] = bench.subject.definitions
    endless = original.text.replace("for k in range(len(out)):", "k = 0\n    while table[0] > 0:")
    assert bench.measure([replace(original, text=endless)]).verdict == "timed out"


@numba.njit
def noisy(n):
    return np.random.random(n).sum()


@numba.njit
def talkative(n):
    print(n)


@numba.njit
def first(values):
    return values[0]


@pytest.mark.parametrize(
    ("kernel", "argument", "reason"),
    [
        (noisy, 10, "unseeded randomness"),
        (talkative, 10, "talkative prints"),
        (first, (each for each in "ab"), "its arguments cannot be copied"),
    ],
)
def test_a_kernel_that_cannot_be_checked_says_why_it_is_left_alone(kernel, argument, reason):
    tuning = jitprof.tune(kernel, argument)
    assert (tuning.trials, tuning.speedup, tuning.patch, kernel.signatures) == ((), 1, "", [])
    assert reason in str(tuning)


@numba.njit
def scaled(values, *, scale=np.pi):
    return values[0] * scale


def test_a_keyword_only_argument_is_copied():
    tuning = jitprof.tune(scaled, np.ones(3), kwargs={"scale": 2.0})
    assert tuning.left_alone is None


def test_a_second_kernel_of_a_function_leaves_the_decorator_of_the_first_alone():
    def cached(kernel):
        [definition] = Subject.of(kernel).definitions
        return rewritten([Draft(definition, {}, frozenset(), Facts())], [CACHE])

    assert cached(first)
    assert cached(numba.njit(first.py_func, nogil=True)) is None


@pytest.mark.parametrize(("compiling", "is_kept"), [(0.25, False), (1.0, True)])
def test_the_cache_is_kept_only_if_it_saves_a_time_that_one_would_notice(compiling, is_kept):
    starts = [
        Measurement(first_call_seconds=compiling),
        Measurement(first_call_seconds=0.2, is_from_cache=True),
    ]
    bench = SimpleNamespace(seconds=1, measure=lambda *_, **__: starts.pop(0))
    [definition] = Subject.of(first).definitions
    search = Search(bench, [Draft(definition, {}, frozenset(), Facts())], print)
    search.add_cache()
    assert (CACHE in search.best) == is_kept


def test_when_nothing_helps_it_says_so():
    assert "Nothing helps" in str(jitprof.tune(first, np.ones(3)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((len, []), "needs a function that is decorated with @njit"),
        ((first,), "no arguments for first: missing a required argument"),
    ],
)
def test_what_is_no_call_of_a_kernel_is_refused(arguments, message):
    with pytest.raises(jitprof.JitprofError, match=message):
        jitprof.tune(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py"], "cannot run absent.py"),
        (["--tolerance", "-1", "-c", "pass"], "expected a relative error"),
        (["--patch", "notes.txt", "-c", "pass"], "notes.txt is not an export of jitprof's"),
        (["--patch", "no/fix.diff", "-c", "pass"], "cannot write no/fix.diff"),
        (["-c", "pass"], "finished no call of an @njit function"),
        (["-c", "import os; os._exit(0)"], "ended by os._exit"),
    ],
)
def test_a_bad_command_gets_one_line_and_loses_nothing(tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("mine")
    result = command("tune", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert message in result.stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"


@needs_git
@pytest.mark.parametrize(
    ("head", "ending", "encoding"),
    [("", "\n", "utf-8"), ("", "\r\n", "utf-8-sig"), ("# coding: latin-1\n", "\n", "latin-1")],
)
def test_a_patch_keeps_a_files_encoding_and_line_endings(
    tmp_path, monkeypatch, head, ending, encoding
):
    def saved(function, imports=""):
        text = f'{head}"""Größe."""\n{imports}\n{function}'
        return text.replace("\n", ending).encode(encoding)

    old, new = "def f(x):\n\treturn x  # é", "def f(x):\n\treturn np.sqrt(x)  # é"
    (file := tmp_path / "naïve.py").write_bytes(saved(old))
    [model] = Subject.of(first).definitions
    original = replace(model, file=str(file), first_line=3 + bool(head), text=old)
    draft = Draft(replace(original, text=new), {}, frozenset(), Facts())
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fix").write_bytes(patch_of([(original, draft)]).encode(errors="surrogateescape"))
    apply("fix", tmp_path)
    assert file.read_bytes() == saved(new, "import numpy as np\n")


@pytest.mark.parametrize(
    ("before", "after", "is_added"),
    [
        ("import numpy as np", "", False),
        ("try:\n    import numpy as np\nexcept ImportError:\n    raise", "", False),
        ("import os", "import numpy as np", True),
        ("import os", "if __name__ == '__main__':\n    import numpy as np", True),
    ],
)
def test_a_patch_imports_what_the_file_has_not_imported_by_then(tmp_path, before, after, is_added):
    old, new = "def f(x):\n    return x", "def f(x):\n    return np.sqrt(x)"
    (file := tmp_path / "kernel.py").write_text(f"{before}\n{old}\n{after}\n")
    [model] = Subject.of(first).definitions
    original = replace(model, file=str(file), first_line=before.count("\n") + 2, text=old)
    draft = Draft(replace(original, text=new), {}, frozenset(), Facts())
    assert ("+import numpy as np\n" in patch_of([(original, draft)])) == is_added
