"""Memory in the HTML report."""

import zlib
from dataclasses import replace

import pytest

import jitprof
from jitprof.analysis.memory_sites import margin_of, margin_text, sites, size_text
from jitprof.base.margins import Margins
from jitprof.model.profile import MemoryReading
from jitprof.model.stacks import Frame, function_key
from jitprof.reports.html.numbering import FunctionsByName
from support import profiles
from support.browser import table
from support.profiles import EVAL, library_frame, profile_of, stack
from support.programs import profile_program
from support.recordings import VERSION_2, Recording

MB = 10**6
FILE = "/home/ada/solve.py"
SOURCE = """\
def main():
    grid = build()
    return step(grid)
def build():
    return np.ones(25_000_000)
def step(grid):
    for row in grid: scratch = row * 2
    return list(scratch)
"""
ONES = library_frame("ones", "numpy/_core/numeric.py")
BUILD = EVAL, Frame("main", "python", FILE, 1, 2), Frame("build", "python", FILE, 4, 5), ONES
STEP = {
    line: (Frame("main", "python", FILE, 1, 3), Frame("step", "python", FILE, 6, line))
    for line in (7, 8)
}
SAMPLED = Margins(3 * MB, 50, 2 * MB, 1000, MB)
ALLOCATIONS = (
    profiles.allocations(BUILD, "numpy", 7, 200 * MB, 1, 200 * MB, 0, margins=Margins()),
    profiles.allocations(STEP[8], "python", 7, 50 * MB, 900, 50 * MB, 20 * MB, margins=SAMPLED),
    profiles.allocations(STEP[7], "numpy", 7, 4500 * MB, 12_000, 0, 0),
)
READINGS = tuple(
    MemoryReading(seconds, resident * MB, tracked * MB)
    for seconds, resident, tracked in [(0, 30, 0), (0.5, 240, 200), (1, 290, 240), (2, 70, 20)]
)


def with_memory(*stacks, allocations=ALLOCATIONS, readings=READINGS):
    memory = {"readings": readings, "has_memory": True, "peak_seconds": 1.1}
    profile = profile_of(*stacks, sources={FILE: zlib.compress(SOURCE.encode())}, **memory)
    return replace(profile, allocations=allocations)


PROFILE = with_memory(stack(100, *STEP[7]))


def readout(page):
    return page.locator("#sizes output span").all_text_contents()


def test_the_tables_have_the_reports_numbers_and_lead_to_their_lines(read):
    page = read(PROFILE).page
    for name, field, lines in [
        ("peak", "peak_bytes", [5, 8]),
        ("end", "end_bytes", [8]),
        ("churn", "churned_bytes", [7, 5, 8]),
    ]:
        page.press(f"#show-{name}", "Enter")
        amounts = {site.line: getattr(site, field) for site in sites(PROFILE)}
        rows = table(page, name)[1:]
        assert [row[0] for row in rows] == [size_text(amounts[line]) for line in lines]
        margins = {site.line: margin_of(site.margins, field) for site in sites(PROFILE)}
        assert [row[1] for row in rows] == [margin_text(margins[line]) for line in lines]
        for at, line in enumerate(lines):
            page.locator(f"#{name} .name button").nth(at).click()
            assert page.text_content("#lines .chosen").endswith(SOURCE.splitlines()[line - 1])


def test_a_real_programs_biggest_holder_leads_to_its_line(read, tmp_path):
    source = """
        import numpy as np
        kept = np.zeros(7_500_000)
        np.zeros(25_000_000)
        """
    page = read(profile_program(tmp_path, source, "--memory")).page
    for name, size, text in [("peak", "200 MB", "25_000_000"), ("end", "60.0 MB", "kept =")]:
        page.click(f"#show-{name}")
        assert table(page, name)[1][0] == size
        page.locator(f"#{name} .name button").first.click()
        assert text in page.text_content("#lines .chosen")


def test_the_graph_the_search_and_the_source_switch_from_time_to_bytes(read):
    reader = read(PROFILE)
    assert reader.text("#status").startswith("step · 0.100 s (100.0%)")
    reader.use("#show-peak")
    assert reader.text("#status").startswith("build · 200 MB (80.0%)")
    assert reader.text("#lines .chosen").startswith("80.0%80.0%5")
    reader.enter("#search", "step")
    assert reader.text("#matches") == "1 line, 20.0%"
    assert len(reader.rows("peak")) == 1
    reader.use("#show-running")
    assert list(reader.functions()) == ["step"]


@pytest.mark.each_setup
def test_each_caller_has_its_size_and_line_and_a_sum_of_peaks_says_so(read):
    reader = read("workers")
    reader.use("#show-peak")
    assert reader.text("#show-peak").startswith("Sum of peaks 3")
    assert "sum of 3 processes' own peaks" in reader.text("#base")
    for at in 1, 3:
        reader.use(f"#processes button:nth-child({at})")
    assert reader.text("#show-peak").startswith("Peak 20")
    site, *parts = reader.rows("peak")[:3]
    assert (site["Function"], site["At the peak"]) == ("allocate", "200 MB")
    assert [(x["Function"].split(":")[0], x["At the peak"], x["Location"]) for x in parts] == [
        ("large", "120 MB", "program.py:8"),
        ("small", "80.0 MB", "program.py:11"),
    ]
    reader.use("#peak .part button:has-text('small')")
    assert reader.text("#lines .chosen").endswith("return allocate(size * 4 // 10)")


def test_the_track_tells_its_peaks_and_is_read_by_mouse_and_by_keyboard(read):
    def reading(at):
        seconds, *sizes = READINGS[at]
        resident, tracked = map(size_text, sizes)
        return [f"resident {resident}", f"tracked {tracked}", f"at {seconds:.2f} s"]

    peaks = ["resident peak 290 MB at 1.00 s", "tracked peak 250 MB at 1.10 s"]
    page = read(PROFILE).page
    assert readout(page) == peaks
    width = page.locator("#sizes canvas").bounding_box()["width"]
    page.hover("#sizes canvas", position={"x": 0.3 * width, "y": 10})
    assert readout(page) == reading(1)
    page.hover("h1")
    assert readout(page) == peaks
    for key, at in [("Enter", 2), ("ArrowRight", 3), ("ArrowRight", 3), ("Home", 0)]:
        page.press("#sizes canvas", key)
        assert readout(page) == reading(at)
    assert page.get_attribute("#sizes canvas", "aria-valuetext") == ", ".join(reading(0))


def test_sizes_are_written_as_the_terminal_writes_them(read):
    sizes = [digits * 10**power // 1000 for power in range(1, 14) for digits in (1000, 1250, 9996)]
    sizes += [1125 * MB, 1_350_000, 150_000, 99_950_000, 100_500_000, 101_500_000]
    allocations = tuple(
        profiles.allocations(
            (Frame(f"f{at}", "python", FILE, 1, 1),), "python", 7, size, 1, size, 0
        )
        for at, size in enumerate(sizes)
    )
    page = read(with_memory(allocations=allocations)).page
    written = [row[0] for row in table(page, "peak")[1:]]
    assert written == [size_text(size) for size in sorted(sizes, reverse=True)]


def test_without_samples_the_page_opens_on_the_peak(read):
    page = read(with_memory()).page
    assert page.is_visible("#peak")
    assert "np.ones" in page.text_content("#lines .chosen")
    assert page.text_content("#status").startswith("build · 200 MB (80.0%)")
    page = read(with_memory(allocations=())).page
    assert page.text_content("#status") == "There are no samples here."


def test_each_process_has_a_track_at_its_own_time_and_a_spike_survives_thinning(read, tmp_path):
    first = Recording(pid=7, started=1000, worker="w1").busy("a", 0, 100)
    for at in range(1, 5000):
        first.progress(at, resident=(900 if at == 3333 else 100) * MB)
    second = Recording(pid=8, started=3000, command="<b>.py").progress(500, resident=300 * MB)
    paths = first.write(tmp_path / "7"), second.write(tmp_path / "8")
    page = read(jitprof.load(*paths, start=0.05)).page
    assert page.locator("#sizes .lane > span").all_text_contents() == ["worker w1", "8 <b>.py"]
    assert readout(page) == [
        "resident peak 900 MB at 3.33 s",
        "resident peak 300 MB at 2.50 s",
    ]
    assert page.is_hidden("#show-peak")


def test_a_recording_without_readings_has_no_track(read):
    page = read(jitprof.load(VERSION_2)).page
    assert page.locator("#sizes canvas").count() == 0


def test_of_functions_with_one_name_a_line_belongs_to_the_last_that_begins_before_it():
    keys = [function_key(Frame("<lambda>", "python", FILE, first)) for first in (20, 10)]
    number_of = FunctionsByName({key: at for at, key in enumerate(keys)}).number_of
    assert [number_of("<lambda>", FILE, line) for line in (None, 10, 19, 20)] == [1, 1, 1, 0]
    assert number_of("<lambda>", "other.py", 10) is None
