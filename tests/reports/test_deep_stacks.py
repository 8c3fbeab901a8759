"""Reports of deep recursion, whose stacks together are far larger than their call tree."""

import importlib
import io
from dataclasses import replace

import pytest

from jitprof.analysis.options import Options
from jitprof.errors import UsageError
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.reports.annotate.source import annotate
from jitprof.reports.exports import folded, limits
from jitprof.reports.views.by_name import VIEWS, write_text
from support.profiles import profile_of, python_frame, stack, virtual_frame

DEPTH = 3000


@pytest.fixture(scope="module")
def staircase():
    """One sample at each depth."""
    tree, node, row, stacks = CallTree(), ROOT, stack(1, python_frame("down")), []
    for frame in [python_frame("down"), virtual_frame("zone")] * (DEPTH // 2):
        node = tree.child(node, frame)
        stacks.append(row._moved(tree, node))
    return profile_of(*stacks)


@pytest.fixture
def listed(monkeypatch):
    """The nodes whose whole stack has been listed."""
    nodes, path = [], CallTree.path
    monkeypatch.setattr(CallTree, "path", lambda tree, node: nodes.append(node) or path(tree, node))
    return nodes


def export(name, profile, options):
    return importlib.import_module(f"jitprof.reports.exports.{name}").export(profile, options)


@pytest.mark.parametrize("options", [Options(), Options(folded=False, by_process=True)])
def test_no_view_and_no_format_that_is_a_tree_lists_a_stack(staircase, options, listed):
    for view in (*VIEWS.values(), annotate):
        write_text(view(staircase, replace(options, limit=5)), io.StringIO())
    for name in ("firefox", "html", "pstats"):
        assert export(name, staircase, options)
    assert listed == []


def test_folded_stacks_are_listed_only_as_they_are_written(staircase, listed):
    lines = folded.export(staircase, Options())
    assert [next(lines), next(lines)] == [b"down 1\n", b"down;zone 1\n"]
    assert len(listed) == 2


def test_folded_lines_are_sorted_as_text_where_one_name_begins_another():
    paths = ["a", "a.b", "a.b;c", "a;c", "a;c;d", "a<", "ab"]
    stacks = [stack(1, *map(python_frame, path.split(";"))) for path in reversed(paths)]
    assert list(folded.folded_lines(profile_of(*stacks))) == [f"{path} 1\n" for path in paths]


@pytest.mark.parametrize("name", ["folded", "pprof", "speedscope"])
def test_too_many_frames_are_refused_before_any_is_listed(name, staircase, listed, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", DEPTH**2 // 2)
    with pytest.raises(UsageError, match=r"lists every frame of every stack.*choose firefox"):
        export(name, staircase, Options())
    assert listed == []
