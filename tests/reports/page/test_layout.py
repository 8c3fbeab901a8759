"""Where the panels are, and whether they can be read."""

import itertools
import zlib

import pytest

from jitprof.model.stacks import Frame
from support.browser import BROWSERS, axe_violations
from support.page import Setup
from support.profiles import profile_of, python_frame, stack

_CUT_OFF = """() => [...document.querySelectorAll("#tables .scroll, #source .scroll, body, #time")]
  .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.outerHTML.slice(0, 40))
"""


def overlap(one, other):
    return all(one[at] < other[at + 2] - 1 and other[at] < one[at + 2] - 1 for at in (0, 1))


def assert_apart(reader, selector):
    count = reader.page.locator(selector).count()
    boxes = [reader.box(f"{selector} >> nth={at}") for at in range(count)]
    assert len(boxes) > 1
    assert not [pair for pair in itertools.combinations(boxes, 2) if overlap(*pair)]


def is_inside(part, whole):
    return all(whole[at] <= part[at] + 1 and part[at + 2] <= whole[at + 2] + 1 for at in (0, 1))


@pytest.mark.each_setup
@pytest.mark.parametrize("program", ["kernels", "workers"])
def test_panels_labels_and_peaks_are_apart_and_whole_and_axe_finds_nothing(read, program):
    reader = read(program)
    for base in "running", "peak" if program == "workers" else "compiling":
        reader.use(f"#show-{base}")
        for selector in "section:visible", "#axis span", "#sizes output span":
            if selector != "#sizes output span" or program == "workers":
                assert_apart(reader, selector)
        assert is_inside(reader.box("#status"), reader.box("#graph"))
        assert is_inside(reader.box("#axis span >> nth=-1"), reader.box("#time"))
        assert axe_violations(reader.page) == []
    reader.use("#show-running")
    assert reader.page.evaluate(_CUT_OFF) == []


@pytest.mark.parametrize("size", [(1280, 720), (1366, 768)])
@pytest.mark.parametrize("setup", [Setup(x, 1280, "light", "mouse") for x in BROWSERS], ids=str)
def test_a_laptop_has_the_hot_frame_row_and_line_in_sight(read, size):
    reader = read("kernels", size)
    assert_apart(reader, "section:visible")
    assert reader.page.evaluate("document.documentElement.scrollHeight") == size[1]
    assert "kernel(float64[::1])" in itertools.chain(*reader.frames_in_sight())
    for selector in "#status", "#functions td.place", "#lines .chosen", "#instructions .chosen":
        assert any(
            reader.is_in_sight(f"{selector} >> nth={at}")
            for at in range(reader.page.locator(selector).count())
        ), selector


@pytest.mark.each_setup
def test_long_names_paths_and_lines_push_nothing_out(read):
    file = f"/home/ada/{'a_long_name_' * 9}.py"
    source = f"def f():\n    return {' + '.join(['something'] * 30)}\n"
    frame = Frame("very_long_" * 40, "python", file, 1, 2)
    sources = {file: zlib.compress(source.encode())}
    reader = read(profile_of(stack(100, python_frame("main"), frame), sources=sources))
    reader.choose_frame("main", frame.name)
    assert reader.text("#status b") == " · 0.100 s (100.0%)"
    assert is_inside(reader.box("#status b"), reader.box("#graph"))
    assert reader.page.evaluate(_CUT_OFF) == []
