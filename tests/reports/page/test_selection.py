"""The page has one selection, and every number and panel follows it."""

import json
import re

import pytest

from support.page import share
from support.profiles import jit_frame, profile_of, python_frame, stack
from support.programs import command

pytestmark = pytest.mark.each_setup


def summary_of(folder, *flags):
    return json.loads(command("report", "out.jitprof", "--json", *flags, cwd=folder).stdout)


def assert_totals(reader, summary):
    whole = summary["seconds"] + summary["unsampled_seconds"]
    assert float(reader.text("#totals").split()[0]) == pytest.approx(whole, abs=0.0051)
    for name, key in ("running", "run_seconds"), ("importing", "importing_seconds"):
        shown = float(reader.text(f"#show-{name} b").split()[0])
        assert shown == pytest.approx(summary[key], abs=0.00051)
    for button in reader.page.locator("#states button").all_text_contents():
        seconds = summary["run_states"].get(button.split()[0], 0)
        assert share(button) == pytest.approx(100 * seconds / summary["run_seconds"], abs=0.051)


def test_hiding_a_thread_or_a_state_gives_the_totals_of_report(read, recorded):
    reader, folder = read("kernels"), recorded("kernels")
    whole = summary_of(folder)
    assert_totals(reader, whole)
    reader.use("#states button:has-text('jit')")
    others = [word for x in whole["states"] if x != "jit" for word in ("--state", x)]
    assert_totals(reader, summary_of(folder, *others))
    assert "kernel" not in reader.functions()
    reader.use("#states button:has-text('jit')")
    for at, name in enumerate(reader.page.locator("#lanes label").all_text_contents(), 1):
        if name != "helper":
            reader.use(f"#lanes .lane:nth-child({at}) input")
    assert_totals(reader, summary_of(folder, "--thread", "helper"))
    assert share(reader.functions()["late"]["Total"]) > 95
    assert not any(share(x) for x in reader.page.locator("#findings strong").all_text_contents())
    assert reader.page.locator("#lines .warm, #instructions .warm").count() == 0


def test_hiding_a_process_gives_the_totals_of_report(read, recorded):
    reader = read("workers")
    pids = [x.split()[0] for x in reader.page.locator("#processes button").all_text_contents()]
    reader.use(f"#processes button:has-text('{pids[1]}')")
    assert_totals(reader, summary_of(recorded("workers"), "--pid", pids[0], "--pid", pids[2]))
    assert reader.page.locator("#sizes .lane:visible").count() == 2


def test_a_search_and_its_table_agree_under_any_range_and_base(read):
    def assert_agree(identity, noun):
        count = len([row for row in reader.rows(identity) if row["Location"]])
        assert count
        assert re.match(rf"{count} {noun}s?, ", reader.text("#matches"))

    reader = read("kernels")
    reader.enter("#search", "KERNEL")
    assert list(reader.functions()) == ["kernel"]
    assert reader.text("#matches") == f"1 function, {reader.functions()['kernel']['Total']}"
    reader.use("#show-compiling")
    assert_agree("compiles", "signature")
    seconds = sum(float(row["Seconds"]) for row in reader.rows("compiles"))
    assert float(reader.text("#matches").split()[2]) == pytest.approx(seconds, abs=0.003)
    reader.use("#show-running")
    reader.enter("#from", float(reader.page.input_value("#to")) - 0.3)
    assert (reader.text("#matches"), reader.functions()) == ("Nothing found", {})
    reader.enter("#search", "program.py")
    assert_agree("functions", "function")
    reader.use("#whole")
    assert "kernel" in reader.functions()

    reader = read("workers")
    reader.use("#show-peak")
    reader.enter("#search", "small")
    assert reader.text("#matches") == f"1 line, {reader.rows('peak')[0]['Share']}"
    assert reader.rows("peak")[0]["At the peak"] == "120 MB"


def deep_profile():
    """A deep thread and a shallow one, and a narrow frame at the bottom of the first."""
    chain = [python_frame(f"level{depth}") for depth in range(60)]
    other = {"thread_id": 8, "thread_name": "shallow"}
    return profile_of(
        stack(6000, *chain),
        stack(3, *chain, jit_frame("needle")),
        stack(3000, chain[0], python_frame("left"), python_frame("leaf"), **other),
        stack(1000, chain[0], python_frame("right"), **other),
    )


def names_in_sight(reader):
    return {name for row in reader.frames_in_sight() for name in row}


def test_the_graph_goes_to_what_a_search_or_a_row_names(read):
    reader = read(deep_profile())
    assert "needle" not in names_in_sight(reader)
    reader.enter("#search", "needle")
    assert reader.frame == "needle"
    assert "needle" in names_in_sight(reader)
    reader.enter("#search", "")
    for name in "right", "needle":
        reader.use(f"#functions button:text-is('{name}')")
        assert reader.frame == name
        assert name in names_in_sight(reader)


def test_the_graph_keeps_its_place_or_the_nearest(read):
    reader = read(deep_profile())
    reader.choose_frame("level0", "left", zoom=True)
    zoomed = [["all"], ["level0"], ["left"], ["leaf"]]
    assert reader.frames_in_sight() == zoomed
    reader.use("#inverted")
    assert reader.frames_in_sight()[1] == ["level59", "leaf", "right"]
    reader.use("#inverted")
    assert reader.frames_in_sight() == zoomed
    reader.use("#unzoom")
    reader.use("#functions button:text-is('level59')")
    assert "all" not in names_in_sight(reader)
    reader.use(".lane:has-text('MainThread') input")
    assert reader.frames_in_sight() == [["all"], ["level0"], ["left", "right"], ["leaf"]]
    assert reader.frame == "level0"
