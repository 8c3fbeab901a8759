"""Libraries fold into the user's lines: on stacks built by hand, and in real runs."""

import json
import os
from dataclasses import replace

import pytest

import jitprof
from jitprof.analysis.allocation_stacks import shown_allocations
from jitprof.analysis.options import Options
from jitprof.model.call_tree import CallTree
from jitprof.model.stacks import Allocations, Frame
from jitprof.recording.info import PACKAGES_KEY
from jitprof.reports.annotate.source import annotate
from jitprof.reports.views.by_name import VIEWS
from support.profiles import (
    EVAL,
    GAP,
    IMPORT,
    SITE_PACKAGES,
    jit_frame,
    library_frame,
    profile_of,
    python_frame,
    stack,
)
from support.programs import command, profile_program, write_program
from support.stacks import assert_share, under

MAIN, CALLBACK = python_frame("main", 5), python_frame("callback", 9)
DUMPS = python_frame("dumps", 231, "/env/lib/python3.12/json/__init__.py")
ENCODE = python_frame("encode", 200, "/env/lib/python3.12/json/encoder.py")
JOIN = python_frame("join", 80, "<frozen posixpath>")
FIT = library_frame("fit", "learn/model.py")
STEP = library_frame("step", "learn/solver.py")
WRAPPER = library_frame("checked.<locals>.wrapper", "learn/checks.py")
DOT = library_frame("dot", "numpy/linalg.py")
MATMUL = Frame("matmul", "native", library=f"{SITE_PACKAGES}/numpy/_umath.so")
DGEMM = Frame("dgemm", "native", library="/usr/lib/libblas.so.3")
OWN_C = Frame("own_c", "native", library="/home/ada/libown.so")
PYTEST = library_frame("main", "_pytest/config/__init__.py")


def shown(*frames, profiled="", **options):
    """Each frame that is left, as "name:line", or as its name if it has no line."""
    tree = CallTree()  # its own, since the environments are read from a tree's frames once
    profile = profile_of(stack(1)._moved(tree, tree.add(frames)), info={PACKAGES_KEY: profiled})
    (folded,) = Options(**options).apply(profile).stacks
    return " ".join(f"{x.name}:{x.line}" if x.line else x.name for x in folded.frames)


@pytest.mark.portable
@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ((MAIN, EVAL, DUMPS, EVAL, ENCODE), "main:5 dumps"),
        ((MAIN, JOIN, DUMPS), "main:5 join"),
        ((MAIN, FIT, STEP, DOT, MATMUL, DGEMM), "main:5 fit"),
        ((MAIN, MATMUL, DGEMM), "main:5 matmul"),
        ((MAIN, DGEMM, DGEMM), "main:5 dgemm"),
        ((MAIN, Frame("zone", "virtual"), MATMUL, DGEMM), "main:5 zone matmul"),
        ((MAIN, FIT, python_frame("__init__", 3, "<string>")), "main:5 fit"),
        ((MAIN, FIT, STEP, CALLBACK, DUMPS, ENCODE), "main:5 fit callback:9 dumps"),
        ((FIT, STEP, CALLBACK), "fit callback:9"),
        ((MAIN, WRAPPER, WRAPPER, FIT, STEP), "main:5 fit"),
        ((MAIN, WRAPPER, MATMUL, FIT), f"main:5 {WRAPPER.name}"),
    ],
)
def test_a_call_of_a_library_is_one_frame_under_the_users_line(frames, expected):
    assert shown(*frames) == expected


@pytest.mark.portable
@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ((MAIN, FIT, STEP, jit_frame("kernel", line=11), DGEMM), "main:5 fit kernel:11 dgemm"),
        ((MAIN, OWN_C, MATMUL, DGEMM), "main:5 own_c matmul dgemm"),
        ((MAIN, FIT, STEP, GAP, DGEMM), "main:5 fit [unknown code] dgemm"),
        ((MATMUL, DGEMM, DGEMM), "matmul dgemm dgemm"),
    ],
)
def test_kernels_own_native_code_gaps_and_native_threads_stay(frames, expected):
    assert shown(*frames) == expected


@pytest.mark.portable
@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ((FIT, STEP, MATMUL, DGEMM), "fit matmul"),
        ((FIT, STEP, DUMPS, ENCODE, STEP, DUMPS), "fit dumps"),
        ((PYTEST, library_frame("call", "pluggy/_hooks.py"), PYTEST, JOIN), "main join"),
        ((FIT, STEP, GAP, DGEMM), "fit [unknown code] dgemm"),
    ],
)
def test_a_stack_with_none_of_the_users_code_keeps_the_entry_of_each_package(frames, expected):
    assert shown(*frames) == expected


def test_the_import_of_a_package_that_is_the_program_is_running_time():
    module = library_frame("<module>", "learn/tables.py")
    assert shown(MAIN, IMPORT, module, STEP) == "main:5 [importing]"
    assert shown(MAIN, IMPORT, module, STEP, profiled="learn") == "main:5 <module>:2 step:2"


@pytest.mark.parametrize(("profiled", "charged"), [("", "main"), ("learn", "step")])
def test_memory_is_charged_to_a_package_that_is_the_program(profiled, charged):
    tree = CallTree()
    row = Allocations._at(tree, tree.add((MAIN, FIT, STEP, DOT)), "numpy", 7, 10**8, 1, 10**8, 0)
    profile = replace(profile_of(info={PACKAGES_KEY: profiled}), allocations=(row,))
    assert [each._leaf.name for each in shown_allocations(profile, Options())] == [charged]


def test_a_note_says_when_libraries_fold_otherwise_than_asked():
    tree = CallTree()  # other tests have a `step` of the user's
    profile = profile_of(stack(1)._moved(tree, tree.add((MAIN, FIT, STEP))))

    def notes(**options):
        return " ".join(Options(**options).notes(profile))

    assert not notes(function="main", packages=("lea*", "*"))
    assert "unfolded to show step" in notes(function="step")
    assert "--show scikit-learn matches no" in notes(packages=("scikit-learn",))


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"profiled": "learn"}, "main:5 fit:2 step:2 dot"),
        ({"packages": ("learn",)}, "main:5 fit:2 step:2 dot"),
        ({"packages": ("num*",)}, "main:5 fit dot:2 matmul dgemm"),
        ({"packages": ("lear",)}, "main:5 fit"),
        ({"packages": ("*",)}, "main:5 fit:2 step:2 dot:2 matmul dgemm"),
        ({"folded": False}, "main:5 fit:2 step:2 dot:2 matmul dgemm"),
        ({"function": "step"}, "main:5 fit:2 step:2 dot:2 matmul dgemm"),
        ({"function": "main"}, "main:5 fit"),
    ],
)
def test_a_library_opens_if_it_is_profiled_or_asked_for(choice, expected):
    assert shown(MAIN, FIT, STEP, DOT, MATMUL, DGEMM, **choice) == expected


@pytest.mark.parametrize("runner", ["_pytest", "coverage", "dask", "distributed"])
def test_a_package_that_runs_the_users_code_folds_though_it_is_the_program(runner):
    frames = (library_frame(name, f"{runner}/cli.py") for name in ("start", "run"))
    assert shown(*frames, CALLBACK, profiled=runner) == "start callback:9"


@pytest.mark.parametrize(
    ("script", "packages"),
    [
        ("/env/bin/pytest", SITE_PACKAGES),
        ("/env/bin/py.test", SITE_PACKAGES),
        ("/usr/bin/pytest", "/usr/lib/python3/dist-packages"),
        (r"C:\env\Scripts\pytest.exe\__main__.py", r"C:\env\Lib\site-packages"),
    ],
)
def test_a_console_script_is_not_the_users_code(script, packages):
    module, main = python_frame("<module>", 8, script), replace(PYTEST, file=f"{packages}/a.py")
    assert shown(module, main, CALLBACK) == "<module> callback:9"
    assert shown(module, main, DUMPS) == "<module> main dumps"


def test_a_script_in_the_users_own_bin_folder_keeps_its_lines():
    assert shown(python_frame("<module>", 8, "/home/ada/bin/tool"), FIT, STEP) == "<module>:8 fit"


def two_calls():
    return profile_of(
        stack(500, MAIN, FIT, STEP),
        stack(100, MAIN, FIT, DOT, MATMUL),
        stack(300, replace(MAIN, line=6), replace(FIT, line=7), STEP),
        stack(100, MAIN, FIT, STEP, CALLBACK),
    )


def test_an_entry_point_has_the_time_inside_it_for_each_line_that_calls_it():
    flat = VIEWS["flat"](two_calls(), Options()).functions
    times = {x.name: (round(x.self_seconds, 9), round(x.total_seconds, 9)) for x in flat}
    assert times == {"fit": (0.9, 1), "callback": (0.1, 0.1), "main": (0, 1)}
    rows = (x for x in VIEWS["lines"](two_calls(), Options()).lines if x.name == "fit")
    assert {x.called_from.line: x.self_seconds for x in rows} == pytest.approx({5: 0.6, 6: 0.3})


def test_annotate_names_the_entry_point_beside_the_line_and_opens_a_library_by_name():
    functions = {each.name: each for each in annotate(two_calls(), Options()).functions}
    assert functions.keys() == {"main", "callback"}
    calls = {(x.line, y.name): y.seconds for x in functions["main"].lines for y in x.callees}
    assert calls == pytest.approx({(5, "fit"): 0.6, (6, "fit"): 0.3})
    (fit,) = annotate(two_calls(), Options(function="fit")).functions
    assert {x.line: x.total_seconds for x in fit.lines} == pytest.approx({2: 0.7, 7: 0.3})


LEARN = """
    import time

    def burn(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            sum(range(2000))

    def fit(callback):
        burn(0.3)
        notify(callback)

    def notify(callback):
        callback()

    if __name__ == "__main__":
        burn(0.1)
"""
PROGRAM = """
    import copy, time
    import learn

    def callback():
        end = time.thread_time() + 0.2
        while time.thread_time() < end:
            copy.deepcopy([[n] for n in range(300)])

    learn.fit(callback)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has an installed library, and the recording of a program that uses it."""
    folder = tmp_path_factory.mktemp("libraries")
    (site := folder / "env/lib/site-packages").mkdir(parents=True)
    write_program(site, LEARN, "learn.py")
    profile_program(folder, PROGRAM, env=with_learn(folder))
    return folder


def with_learn(folder):
    paths = str(folder / "env/lib/site-packages"), os.environ.get("PYTHONPATH")
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def printed(folder, *words):
    result = command(*words, cwd=folder)
    assert result.returncode == 0, result.stderr
    return result.stdout


def functions_in(folder, *words):
    return {each["name"] for each in json.loads(printed(folder, *words, "--json"))["functions"]}


@pytest.mark.xdist_group("libraries")
def test_a_real_library_and_its_callback_have_their_true_shares(folder):
    stacks = under(Options().apply(jitprof.load(folder / "out.jitprof")).stacks, "fit")
    assert_share([each for each in stacks if each.frames[-1].name == "fit"], stacks, 0.6)
    paths = {tuple(x.name for x in each.frames) for each in under(stacks, "deepcopy")}
    assert paths == {("<module>", "fit", "callback", "deepcopy")}


@pytest.mark.xdist_group("libraries")
@pytest.mark.parametrize("words", [("report", "--view", "flat"), ("annotate",)])
def test_show_opens_one_library_and_all_opens_every_one(folder, words):
    def insides(*flags):
        found = functions_in(folder, *words, "out.jitprof", *flags)
        return found & {"burn", "_deepcopy_list"}

    assert insides() == set()
    assert insides("--show", "learn") == {"burn"}
    assert insides("--show", "copy") == {"_deepcopy_list"}
    assert insides("--all") == {"burn", "_deepcopy_list"}


@pytest.mark.xdist_group("libraries")
def test_an_export_folds_libraries_unless_they_are_shown(folder):
    def exported(*flags):
        printed(folder, "export", "out.jitprof", "-f", "folded", "-o", "out.txt", *flags)
        return (folder / "out.txt").read_text()

    assert "burn" not in exported()
    assert "burn" in exported("--show", "learn")


@pytest.mark.xdist_group("libraries")
def test_a_package_that_is_run_is_the_users(folder):
    command("run", "-q", "-o", "own.jitprof", "-m", "learn", cwd=folder, env=with_learn(folder))
    profile = jitprof.load(folder / "own.jitprof")
    (burn, *_) = annotate(profile, Options()).functions
    assert burn.name == "burn"
    assert not Options().libraries(profile).may_fold(Frame("burn", "python", burn.file))
