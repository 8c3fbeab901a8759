"""`jitprof annotate`: on real recordings with known shares, and on profiles built by hand."""

import json
import math
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import pytest
from rich.cells import cell_len

import jitprof
from jitprof.analysis.options import Options
from jitprof.errors import UsageError
from jitprof.model.call_tree import CallTree
from jitprof.model.sampled_code import Code, CodeSamples, Place
from jitprof.model.stacks import Frame
from jitprof.recording.source import CHANGED_KEY, NO_SOURCE_KEY
from jitprof.reports.annotate.asm import annotate_asm
from jitprof.reports.annotate.source import annotate
from support.profiles import IMPORT, jit_frame, library_frame, profile_of, python_frame, stack
from support.programs import command, profile_program, write_program

pytestmark = pytest.mark.xdist_group("annotate")

FILE = "/home/ada/solve.py"
HELPERS = """
    from numba import njit

    @njit
    def churn(x, count):
        for _ in range(count): x = x * x * 0.25 + 0.5
        return x
"""
PROGRAM = """
    import time
    import numpy as np
    from numba import njit
    from helpers import churn

    @njit
    def pair(x, count):
        x = churn(x, 7 * count)  # seventy
        return churn(x, 3 * count)  # thirty

    @njit
    def scale(a):
        for i in range(a.size):
            a[i] = a[i] * a[i] + a[i]

    def repeat(seconds, kernel, *arguments):
        kernel(*arguments)
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            kernel(*arguments)  # timed

    repeat(0.6, pair, 0.5, 3001)
    repeat(0.45, scale, np.zeros(300_000))
    repeat(0.15, scale, np.zeros(300_000, "f4"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds a recording whose script has since been edited, and whose module is gone."""
    folder = tmp_path_factory.mktemp("annotate")
    helpers = write_program(folder, HELPERS, "helpers.py")
    profile_program(folder, PROGRAM)
    write_program(folder, "# edited\n" * 40)
    helpers.unlink()
    return folder


@pytest.fixture(scope="module")
def profile(folder):
    return jitprof.load(folder / "out.jitprof")


def drawn(report, width=None):
    return "\n".join(line.plain for line in report.draw(width))


def line_with(function, words):
    (line,) = (line for line in function.lines if words in (line.text or ""))
    return line


def assert_ratio(part, whole, expected):
    assert abs(part / whole - expected) <= 4.5 * math.sqrt(
        expected * (1 - expected) / (whole * 997)
    )


def with_source(text, *stacks, file=FILE, **fields):
    return profile_of(*stacks, sources={file: zlib.compress(text.encode())}, **fields)


def test_lines_have_their_true_shares_and_the_text_that_ran(profile):
    found = {each.name: each for each in annotate(profile, Options()).functions}
    pair, churn = found["pair"], found["churn"]
    assert_ratio(line_with(pair, "seventy").total_seconds, pair.total_seconds, 0.7)
    assert_ratio(line_with(pair, "thirty").total_seconds, pair.total_seconds, 0.3)
    assert [line.line for line in pair.lines if line.line] == [6, 7, 8, 9]
    assert pair.self_seconds < 0.05 * pair.total_seconds
    assert line_with(churn, "x * x").self_seconds > 0.95 * pair.total_seconds
    timed = line_with(found["repeat"], "timed")
    assert timed.self_seconds < 0.2 < 1.0 < timed.total_seconds
    assert set(list(found)[:2]) == {"churn", "scale"}


def test_signatures_are_merged_unless_asked_apart(profile):
    options = Options(function="scale")
    (merged,) = annotate(profile, options).functions
    doubles, singles = annotate(profile, options, by_signature=True).functions
    signatures = merged.signature, doubles.signature, singles.signature
    assert signatures == (None, "(float64[::1])", "(float32[::1])")
    assert doubles.total_seconds + singles.total_seconds == pytest.approx(merged.total_seconds)
    assert_ratio(doubles.total_seconds, merged.total_seconds, 0.75)


def in_generated_code(samples, *places):
    """A profile of one stack, in which `main` calls these places."""
    frames = [frame for code, offset in places for frame in code.frames_at(offset)]
    row, tree = stack(samples, python_frame("main"), *frames), CallTree()
    node = tree.add(Place(*each) for each in places)
    sampled = CodeSamples(row, tree, node, True, samples, row.seconds)
    return replace(profile_of(row), _code_samples=(sampled,))


def code_of(signature, *frames, instructions=b""):
    fields = signature, "x86_64", 0x1000, instructions, {}, True, lambda offset: frames
    return Code(frames[0].name, FILE, 10, None, *fields)


def test_each_level_of_a_recursion_has_its_own_signature_and_an_inlined_helper_has_none():
    outer = code_of("(int32)", jit_frame("f", line=11))
    inner = code_of("(int64)", jit_frame("f", line=12), jit_frame("g", line=21, inlined=True))
    profile = in_generated_code(9, (outer, 0), (inner, 0))
    report = annotate(profile, Options(abridged=False), by_signature=True)
    lines = {(x.name, x.signature): [line.line for line in x.lines] for x in report.functions}
    assert lines == {
        ("main", None): [2],
        ("f", "(int32)"): [11],
        ("f", "(int64)"): [12],
        ("g", None): [21],
    }


def test_recursion_counts_once_for_an_instruction_and_for_its_loop():
    # again: call rax; call rax; nop; jne again; ret
    code = code_of("()", jit_frame("f", line=11), instructions=b"\xff\xd0\xff\xd0\x90\x75\xf9\xc3")
    profile = in_generated_code(500, *[(code, 1), (code, 3)] * 1500, (code, 4))
    (function,) = annotate_asm(profile, Options()).functions
    assert [each.total_seconds for each in function.instructions] == [0.5, 0.5, 0.5, 0, 0]
    assert [each.self_seconds for each in function.instructions] == [0, 0, 0.5, 0, 0]
    assert [function.total_seconds, *(loop.total_seconds for loop in function.loops)] == [0.5, 0.5]


def test_machine_code_stands_under_its_lines_with_its_loops_marked(profile):
    report = annotate_asm(profile, Options(function="scale"))
    assert [code.signature for code in report.functions] == ["(float64[::1])", "(float32[::1])"]
    for code, element_bits in zip(report.functions, (64, 32), strict=True):
        loop = max(code.loops, key=lambda loop: loop.total_seconds)
        body = [each for each in code.instructions if each.loop == code.loops.index(loop)]
        assert loop.vector_bits == loop.lanes * element_bits >= 128
        assert sum(each.self_seconds for each in body) == pytest.approx(loop.total_seconds)
        assert loop.total_seconds > 0.9 * code.total_seconds
        assert not any(each.elided for each in body)
        products = {code.origins[each.origin].text for each in body if "mulp" in each.text}
        assert products == {"        a[i] = a[i] * a[i] + a[i]"}
        assert f"- loop: {loop.vector_bits}-bit vectors, {loop.lanes} lanes" in drawn(report)
    assert "cold instructions" in drawn(report)
    assert "cold" not in drawn(annotate_asm(profile, Options(abridged=False)))


def test_a_helper_is_found_in_whichever_code_holds_it(profile):
    shown = drawn(annotate_asm(profile, Options(function="churn")), 120)
    assert "loop: scalar" in shown
    assert "for _ in range(count): x = x * x * 0.25 + 0.5" in shown
    with pytest.raises(UsageError, match="repeat is not generated code"):
        annotate_asm(profile, Options(function="repeat"))


def test_the_command_prints_plain_text_or_json_and_refuses_a_wrong_name(folder):
    def run(*flags):
        return command("annotate", "out.jitprof", *flags, cwd=folder)

    plain = run("-n", "2").stdout
    assert "a[i] = a[i] * a[i] + a[i]" in plain
    assert "\x1b" not in plain
    assert plain.endswith("more functions; --limit shows more\n")
    document = json.loads(run("--asm", "scale", "--json").stdout)
    assert (document["version"], document["view"], len(document["functions"])) == (1, "asm", 2)
    refusal = run("scael")
    assert (refusal.returncode, refusal.stdout) == (2, "")
    assert refusal.stderr == "jitprof: no sampled function is called scael; did you mean scale?\n"


def test_a_format_1_recording_shows_line_numbers_and_says_what_it_lacks(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "version-1.jitprof", tmp_path)
    write_program(tmp_path, "# on the disk\n" * 40)
    shown = command("annotate", "version-1.jitprof", cwd=tmp_path).stdout
    assert "(this code has no lines: " in shown
    assert "(its source is not in the recording)\n  self  total  line\n       100.0%    18" in shown
    assert "on the disk" not in shown
    machine_code = annotate_asm(jitprof.load(tmp_path / "version-1.jitprof"), Options())
    assert machine_code.functions[0].name == "solve"
    assert machine_code.functions[0].note is not None


def test_runs_of_cold_lines_are_elided_and_keep_their_time():
    text = "def solve():\n" + "".join(f"    step_{number}()\n" for number in range(2, 21))
    dgemm = Frame("dgemm", "native", library="/lib/libblas.so")
    profile = with_source(
        text + "\nafter = 1\n",
        stack(595, python_frame("solve", 20)),
        stack(300, python_frame("solve", 20), dgemm),
        stack(100, python_frame("solve", 19), IMPORT, library_frame("<module>", "numpy/a.py")),
        stack(5, python_frame("solve", 9)),
    )
    assert drawn(annotate(profile, Options())).splitlines() == [
        "Shares are of the running time, 0.900 s",
        "Not counted: 0.100 s importing; see --all",
        "",
        "solve  python  solve.py:1  66.7% self, 100.0% total (0.900 s)",
        "  self  total  line",
        "                  1  def solve():",
        "                  2      step_2()",
        "                  3      step_3()",
        "                  4      step_4()",
        "  0.6%          ...  11 cold lines",
        "                 16      step_16()",
        "                 17      step_17()",
        "                 18      step_18()",
        "                 19      step_19()   -> [importing] 0.100 s",
        " 66.1%  99.4%    20      step_20()   -> dgemm 33.3%",
    ]
    assert "step_9()" in drawn(annotate(profile, Options(abridged=False)))


def test_recursion_counts_once_and_a_guest_function_is_shown_to_its_end():
    text = "x = 1\nfunction fib(n)\n  return fib(n - 1)\nend\nother()\n"
    fib = Frame("fib", "virtual", "/game.lua", 2, 3)
    profile = with_source(text, stack(10, fib, fib, fib), file="/game.lua")
    (function,) = annotate(profile, Options()).functions
    assert [(line.line, line.total_seconds) for line in function.lines] == [
        (2, 0),
        (3, 0.01),
        (4, 0),
    ]


@pytest.mark.parametrize(
    ("frame", "fields", "reason"),
    [
        (python_frame("solve"), {"info": {CHANGED_KEY: FILE}}, "the file changed"),
        (python_frame("solve", 2**31 - 1), {}, "outside the recorded file"),
        (python_frame("other"), {}, "another version of the file"),
        (python_frame("f", file="/b.py"), {"info": {NO_SOURCE_KEY: "1"}}, "without --no-source"),
        (python_frame("f", file="/b.py"), {"finished": False}, "unfinished"),
        (library_frame("norm", "numpy/a.py"), {}, "a library's file"),
    ],
)
def test_missing_or_doubtful_text_is_explained_and_never_shown(frame, fields, reason):
    text = "def solve():\n    pass\ndef other():\n    pass\n"
    profile = with_source(text, stack(9, frame), **fields)
    (function,) = annotate(profile, Options(function=frame.name)).functions
    assert reason in function.note
    assert [(line.line, line.text) for line in function.lines] == [(frame.line, None)]


def test_a_function_that_was_edited_between_two_recordings_has_the_text_of_each(tmp_path):
    source = """
        import time
        def work():
            while time.process_time() < 0.5: {}
        work()
        """
    bodies = ["sum(range(1000))", "max(range(1000), default=0)"]
    for at, body in enumerate(bodies):
        profile_program(tmp_path, source.format(body))
        (tmp_path / "out.jitprof").rename(tmp_path / f"{at}.jitprof")
    profile = jitprof.load(*tmp_path.glob("*.jitprof"))
    functions = annotate(profile, Options(function="work")).functions
    assert {each.lines[1].text.partition(": ")[2] for each in functions} == set(bodies)


def test_code_from_exec_does_not_borrow_the_text_after_dash_c():
    main, made = (python_frame("<module>", line, "<string>") for line in (2, 1))
    method = python_frame("__init__", 1, "<string>")
    stacks = stack(9, main, made), stack(9, main, method)
    report = annotate(with_source("import a\nexec(a.b)", *stacks, file="<string>"), Options())
    texts = {each.name: [line.text for line in each.lines] for each in report.functions}
    assert texts == {"<module>": ["import a", "exec(a.b)"], "<exec>": [None], "__init__": [None]}


@pytest.mark.parametrize("width", [None, 1, 60])
def test_hostile_names_and_source_stay_text(width):
    text = 'def f():\n\tx = "[red]\x1b[2J\x07\u202e"\n\t\f# ' + "宽" * 80 + "\n"
    name, file = "[bold]\x1b]0;x\x07\n", "/\x1b[1m.py"
    frames = [Frame(name, "jit", file, 1, line) for line in (2, 3)]
    report = annotate(with_source(text, *(stack(9, each) for each in frames), file=file), Options())
    lines = [line.plain for line in report.draw(width)]
    assert all(line.isprintable() for line in lines)
    assert lines[2].startswith(r"[bold]\x1b]0;x\x07\n")
    if width != 1:
        assert lines[5].endswith('2          x = "[red]\\x1b[2J\\x07\\u202e"')
    if width == 60:
        assert cell_len(lines[6]) <= 60


def test_source_is_highlighted_only_on_a_terminal():
    report = annotate(
        with_source("def f():\n    return 1\n", stack(9, python_frame("f"))), Options()
    )

    def styled_words(width):
        line = list(report.draw(width))[-1]
        return {line.plain[span.start : span.end] for span in line.spans}

    assert "return" in styled_words(80) - styled_words(None)


def test_an_empty_profile_says_so():
    assert "No function" in drawn(annotate(profile_of(), Options()))
    assert "No generated code" in drawn(annotate_asm(profile_of(), Options()))
