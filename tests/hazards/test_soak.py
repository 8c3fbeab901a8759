"""The soak in benchmarks/: a short run passes, and each kind of fault would fail it."""

import argparse
import importlib
import re
from dataclasses import replace

import pytest

import jitprof
from support.compilers import ROOT
from support.profiles import with_frames

pytestmark = pytest.mark.xdist_group("soak")


@pytest.fixture(scope="module")
def soak():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return importlib.import_module("soak")


@pytest.fixture(scope="module")
def short_run(soak, tmp_path_factory):
    """Its tally, and the stacks of its last recording."""
    folder = tmp_path_factory.mktemp("soak")
    options = argparse.Namespace(seconds=2, samples=None, interval=100, patience=300)
    return soak.soak(folder, options), jitprof.load(folder / "round.jitprof").stacks


def test_a_short_soak_finds_no_fault(soak, short_run):
    tally, _ = short_run
    report = soak.report(tally, 100, 2)
    assert (tally.wrong, tally.crashes, tally.hangs) == ({}, [], []), report
    assert tally.rounds == 2
    assert tally.samples > 1000
    assert tally.incomplete_share < 0.05, report
    assert re.search(r"(?m)^wrong stacks +0$", report)


def without(name):
    def drop_first(frames):
        at = [frame.name for frame in frames].index(name)
        return frames[:at] + frames[at + 1 :]

    return drop_first


def renamed(old, new):
    return lambda frames: [replace(each, name=new) if each.name == old else each for each in frames]


@pytest.mark.parametrize(
    ("function", "spoil"),
    [
        pytest.param("mix", without("record"), id="a missing caller"),
        pytest.param("shallow_bottom", without("descend"), id="a missing level of recursion"),
        pytest.param("small_code", renamed("small_code", "large_code"), id="a stale name"),
        pytest.param("mix", lambda frames: frames[:1], id="no Python frames"),
    ],
)
def test_a_planted_wrong_stack_is_caught(soak, short_run, function, spoil):
    stack = next(
        stack
        for stack in short_run[1]
        if stack.complete and any(frame.name == function for frame in stack.frames)
    )
    tally = soak.Tally()
    tally.add([stack])
    assert tally.has_passed
    tally.add([with_frames(stack, spoil(stack.frames))])
    assert tally.wrong.total() == stack.samples
    assert not tally.has_passed


@pytest.mark.parametrize(
    ("program", "patience", "crashes", "hangs"),
    [
        ("import os; os.kill(os.getpid(), 9)", 300, 1, 0),
        ("pass", 300, 1, 0),
        ("import time; time.sleep(300)", 0.2, 0, 1),
    ],
)
def test_the_watchdog_tells_a_crash_from_a_hang(soak, program, patience, crashes, hangs):
    tally = soak.Tally()
    assert not soak.Child(["-c", program], patience, tally).answers()
    assert (len(tally.crashes), len(tally.hangs)) == (crashes, hangs)
