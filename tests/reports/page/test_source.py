"""The source and machine code panels, and the ways to them."""

import json
import re

import pytest

from support.page import share
from support.profiles import jit_frame, profile_of, python_frame, stack
from support.programs import command, write_program

FLOAT32 = "(float32[::1])"


def annotation_of(folder, *words):
    found = json.loads(command("annotate", "out.jitprof", *words, "--json", cwd=folder).stdout)
    return found["functions"], lambda row, key: 100 * row[key] / found["run_seconds"]


@pytest.mark.each_setup
def test_a_card_leads_to_its_line_with_its_share_cause_and_advice(read):
    reader = read("kernels")
    reader.use("#functions button:text-is('late')")
    card = "#findings button:has-text('adds up floats')"
    reader.use(card)
    assert reader.text("#lines .chosen").endswith("total += x * x")
    assert reader.is_in_sight("#lines .chosen")
    note = reader.text("#lines .chosen + .noted")
    assert "reduction_order" in note
    assert "(float32" in note or " signatures" in note
    assert 'fastmath={"reassoc"}' in note
    assert share(note) == share(reader.text(card))
    assert 0 < share(note) <= sum(row[0] for row in reader.listing("lines") if row[2] == "8") + 0.1


@pytest.mark.each_setup
def test_a_signatures_frame_or_compile_row_shows_its_code_and_shares(read, recorded):
    functions, percent = annotation_of(recorded("kernels"), "kernel", "--signatures")
    (expected,) = (percent(x, "run_total_seconds") for x in functions if x["signature"] == FLOAT32)

    def assert_float32():
        assert reader.text("#signature option:checked") == FLOAT32
        assert reader.text("#code option:checked") == f"kernel{FLOAT32}"
        totals = reader.text("#source-title").rpartition(",")[2], reader.text("#code-share")
        assert list(map(share, totals)) == pytest.approx([expected] * 2, abs=0.051)
        hot = " ".join(text for own, _, _, text in reader.listing("instructions") if own)
        assert re.search(r"(add|mul|mov)ss ", hot)
        assert "sd " not in hot

    reader = read("kernels")
    assert reader.text("#signature option:checked") == "All signatures"
    reader.choose_frame("<module>", "early", "repeat", f"kernel{FLOAT32}")
    assert_float32()
    reader.use("#functions button:text-is('late')")
    reader.use("#show-compiling")
    reader.use(f"#compiles tr:has-text('{FLOAT32}') button")
    assert_float32()
    assert reader.text("#source-title").endswith("total of the running time")
    reader.use("#show-running")
    assert_float32()


@pytest.mark.each_setup
def test_calls_and_loops_have_the_shares_of_annotate(read, recorded):
    (function, *_), percent = annotation_of(recorded("kernels"), "descend", "--asm")
    reader = read("kernels")
    reader.use("#functions button:text-is('descend')")
    rows = reader.listing("instructions")
    by_offset = {offset: [own, total] for own, total, offset, _ in rows}
    hot = [x for x in function["instructions"] if percent(x, "run_total_seconds") > 0.1]
    assert any(x["text"].startswith("call") for x in hot)
    for each in (x for x in hot if not x["elided"]):
        expected = [percent(each, f"run_{key}_seconds") for key in ("self", "total")]
        assert by_offset[f"{each['offset']:x}"] == pytest.approx(expected, abs=0.051)
    loops = [total for _, total, _, text in rows if "loop: " in text and total > 1]
    expected = [percent(each, "run_total_seconds") for each in function["loops"]]
    assert loops
    assert sorted(loops) == pytest.approx(sorted(x for x in expected if x > 1.05), abs=0.051)


@pytest.mark.each_setup
def test_a_row_with_no_line_replaces_the_last_source_by_the_lines_that_call_it(read):
    reader = read("kernels")
    assert "total += x * x" in reader.text("#lines")
    reader.use("#functions button:text-is('dumps')")
    assert reader.text("#lines").startswith("No source: ")
    assert reader.page.is_hidden("#machine")
    [(_, total, place, text)] = reader.listing("lines")
    assert (place, text) == ("repeat:21", "function(*arguments)")
    assert total == share(reader.functions()["dumps"]["Total"])
    reader.use("#lines button")
    assert reader.text("#lines .chosen").endswith("function(*arguments)")


@pytest.mark.each_setup
def test_more_rows_keep_the_focus_and_self_seconds_follow_self(read):
    stacks = (stack(300 - n, python_frame("main"), jit_frame(f"f{n}")) for n in range(230))
    reader = read(profile_of(*stacks))
    assert list(reader.rows("functions")[0].items())[:2] == [("Self", "0.7%"), ("Self s", "0.300")]
    if not reader.has_mouse:
        reader.reach("#functions td button")
        reader.page.keyboard.press("End")
    reader.use("#functions button:text-is('31 more…')")
    assert reader.page.evaluate("document.activeElement.textContent") == "f200"
    assert len(reader.functions()) == 231


def test_tune_adds_the_measured_fix_as_a_diff(read, tmp_path):
    pytest.importorskip("libcst")
    pytest.importorskip("numba")
    source = """
        import time
        import numpy as np
        from numba import njit

        @njit
        def weigh(radii, out):
            for k in range(len(out)):
                out[k] = radii[k] ** 2.5  # <b>slow</b>

        def main():
            radii, out = np.linspace(1, 2, 100_000), np.zeros(100_000)
            weigh(radii, out)
            end = time.thread_time() + 0.4
            while time.thread_time() < end:
                weigh(radii, out)

        main()
        """
    words = "--json", "--html", "fix.html", write_program(tmp_path, source)
    result = command("tune", *words, cwd=tmp_path, env={"NUMBA_NUM_THREADS": "1"})
    (tuning,) = json.loads(result.stdout)["kernels"]
    reader = read(tmp_path / "fix.html")
    assert reader.text("#findings .fix strong") == f"{tuning['speedup']:.1f}×"  # noqa: RUF001
    assert reader.page.locator("#fix .diff div").all_text_contents() == tuning["patch"].splitlines()
    assert "<b>slow</b>" in reader.text("#fix .removed:has-text('2.5')")
    assert reader.page.locator("#fix li").count() == len(tuning["assumptions"])
    assert "math_call" in reader.text("#lines .noted")
    # What watches the kernel's calls is not in its stack.
    reader.choose_frame("<module>", "main", "weigh")
    reader.use("#functions button:text-is('main')")
    assert not reader.text("#fix")
    reader.use("#findings .fix button")
    assert reader.is_in_sight("#fix .note > p")
