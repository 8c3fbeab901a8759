"""Different functions of one name, file and line stay apart, and one function stays one."""

import json
import re

import pytest

import jitprof
from support.kernels import REPEAT, program
from support.programs import command, run_program

# Each function is the only one that its driver calls, so the driver says which it really is.
PRELUDE = """
    import dataclasses, sys, jitprof

    def generate(step):
        space = {}
        exec(f"def f(n):\\n    for i in range(n):\\n        s = {step}\\n", space)
        return space["f"]

    def drive(name, function, *arguments):
        space = {"function": function, "arguments": arguments}
        exec(f"def {name}():\\n    for _ in range(200):\\n        function(*arguments)\\n", space)
        repeat(0.15, space[name])
"""
KINDS = """
    @dataclasses.dataclass(frozen=True)
    class Point:
        x: int
        y: int

    @dataclasses.dataclass(frozen=True)
    class Size:
        x: int
        y: int

    left, right = lambda n: sum(range(n)), lambda n: max(range(n))
    warm = generate("i + 1")
    warm(100_000)  # The interpreter specializes it.
    with jitprof.Profiler(sys.argv[1]):
        drive("by_plus", generate("i + 1"), 100)
        drive("by_warm", warm, 100)
        drive("by_minus", generate("i - 1"), 100)
        drive("by_two", generate("i + 2"), 100)
        drive("by_large", generate("i + 0x10000000000"), 100)
        drive("by_larger", generate("i + 0x20000000000"), 100)
        drive("by_left", left, 500)
        drive("by_right", right, 500)
        drive("by_point", Point, 1, 2)
        drive("by_size", Size, 1, 2)
"""
STEPS = """
    with jitprof.Profiler(sys.argv[1]):
        for at, step in enumerate(sys.argv[2:]):
            drive(f"by_{at}", generate(step), 100)
"""


def callees(profile):
    """The names of the Python functions that each driver called."""
    found = {}
    for stack in profile.stacks:
        names = [frame.name for frame in stack.frames if frame.kind == "python"]
        if len(names) > 1 and names[-2].startswith("by_"):
            found.setdefault(names[-2].removeprefix("by_"), set()).add(names[-1])
    return found


def names_of_f(profile):
    return {each.name for each in profile.functions if re.fullmatch("f(#.*)?", each.name)}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    run_program(folder, program(REPEAT, PRELUDE, KINDS), folder / "out.jitprof")
    return folder / "out.jitprof"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    steps = {"a": ["i + 1"], "a2": ["i + 1"], "b": ["i * 3"]}
    steps |= {"ab": ["i + 1", "i * 3"], "ca": ["i // 3", "i + 1"]}
    for name, arguments in steps.items():
        run_program(folder, program(REPEAT, PRELUDE, STEPS), folder / name, *arguments)
    return folder


def test_generated_functions_differ_by_an_operator_or_a_constant_but_not_by_their_age(kinds):
    found = callees(jitprof.load(kinds))
    assert found["plus"] == found["warm"]
    names = [name for each in ("plus", "minus", "two", "large", "larger") for name in found[each]]
    assert len(names) == len(set(names)) == 5
    assert all(re.fullmatch("f#[0-9a-f]{8}", name) for name in names)


def test_two_lambdas_on_a_line_are_apart_and_have_their_source(kinds):
    found = callees(jitprof.load(kinds))
    (left,), (right,) = found["left"], found["right"]
    assert left != right
    assert "sum(range(n))" in command("annotate", kinds, left, cwd=kinds.parent).stdout
    both = command("annotate", kinds, "<lambda>", cwd=kinds.parent).stdout
    assert left in both
    assert right in both


def test_a_dataclass_s_constructor_has_its_class_s_name(kinds):
    found = callees(jitprof.load(kinds))
    assert (found["point"], found["size"]) == ({"Point.__init__"}, {"Size.__init__"})


def test_an_export_keeps_them_apart(kinds, tmp_path):
    command("export", kinds, "-f", "folded", "-o", "out", cwd=tmp_path).check_returncode()
    exported = set(re.findall(r"\bf#[0-9a-f]{8}", (tmp_path / "out").read_text()))
    assert len(exported) == 5


def test_processes_share_a_function_only_if_they_generated_the_same(runs):
    assert names_of_f(jitprof.load(runs / "a", runs / "a2")) == {"f"}
    apart = names_of_f(jitprof.load(runs / "a", runs / "a2", runs / "b"))
    assert len(apart) == 2
    assert apart == names_of_f(jitprof.load(runs / "ab"))


def compared(old, new):
    changes = json.loads(command("diff", old, new, "--json", cwd=old.parent).stdout)["functions"]
    return sorted(each["name"] for each in changes if re.fullmatch("f(#.*)?", each["name"]))


def test_a_diff_pairs_equal_variants_and_then_the_one_that_was_edited(runs):
    (kept,) = callees(jitprof.load(runs / "ab"))["0"]
    assert compared(runs / "ab", runs / "ca") == ["f", kept]
    assert compared(runs / "a", runs / "b") == compared(runs / "a", runs / "ab") == ["f"]
