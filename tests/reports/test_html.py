"""The HTML report, in real Chromium."""

import json
import re
from dataclasses import replace

import pytest

import jitprof
from jitprof.analysis.options import Options
from jitprof.reports.html.data import profile_data
from jitprof.reports.html.page import comparison_page, profile_page
from support.browser import chromium, drawn, opened, table
from support.profiles import jit_frame, profile_of, python_frame, stack
from support.programs import command, profile_program, write_program
from support.recordings import Recording
from support.stacks import seconds, under

pytestmark = pytest.mark.xdist_group("browser")

ROW = 20
PROGRAM = """
    import threading, time
    import numpy as np
    from numba import njit

    @njit(nogil=True)
    def kernel(a):
        total = 0.0
        for x in a: total += x * x
        return total

    def repeat(function, *arguments):
        end = time.thread_time() + 0.7
        while time.thread_time() < end:
            function(*arguments)

    def early():
        repeat(kernel, np.ones(200_000))

    def late():
        repeat(sum, range(10_000))

    kernel(np.ones(1))
    early()
    helper = threading.Thread(target=late, name="helper")
    helper.start()
    helper.join()
    """


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    profile_program(folder, PROGRAM)
    command("export", "out.jitprof", "-f", "html", "-o", "out.html", cwd=folder).check_returncode()
    return folder


@pytest.fixture
def page(browser, folder):
    with opened(browser, folder / "out.html") as page:
        yield drawn(page)


@pytest.fixture
def show(browser, tmp_path):
    def show(text, **options):
        (tmp_path / "page.html").write_text(text, encoding="utf-8")
        return opened(browser, tmp_path / "page.html", **options)

    return show


def self_seconds(page):
    return {name: float(time) for _, _, time, name, _ in table(page, "functions")[1:]}


def name_at(page, x, depth):
    """What the status line calls the frame that is this share of the way across."""
    point = {"x": x * page.locator("#flame").bounding_box()["width"], "y": (depth + 0.5) * ROW}
    page.hover("#flame", position=point)
    return page.text_content("#status").split(" · ")[0], point


def find(page, name, depth):
    """A point well inside the frame: at its edge, a click may round to its neighbour."""
    seen = [name_at(page, (x + 0.5) / 30, depth) for x in range(30)]
    points = [point for found, point in seen if found == name]
    return points[len(points) // 2]


def test_the_table_agrees_with_the_terminal_and_sorts(page, folder):
    flat = command("report", "out.jitprof", "--view", "flat", "--json", cwd=folder).stdout
    shown = self_seconds(page)
    for function in json.loads(flat)["functions"][:4]:
        assert shown[function["name"]] == pytest.approx(function["self_seconds"], abs=0.0006)
    assert list(shown.values())[:4] == sorted(shown.values(), reverse=True)[:4]
    page.click("#functions th:has-text('Total') button")
    longest = max(json.loads(flat)["functions"], key=lambda function: function["total_seconds"])
    assert table(page, "functions")[1][3] == longest["name"]
    page.click("#functions th:has-text('Total') button")
    totals = [float(row[1].strip("<%")) for row in table(page, "functions")[1:]]
    assert totals[0] < totals[-1]


def test_a_double_click_zooms_and_the_button_undoes_it(page):
    point = find(page, "early", 2)
    page.dblclick("#flame", position=point)
    # Over a gap the status line names the chosen frame, so look for others than that.
    assert [name_at(page, x, 1)[0] for x in (0.01, 0.99)] == ["<module>", "<module>"]
    assert name_at(page, 0.5, 4)[0] == "kernel"
    page.click("#unzoom")
    assert find(page, "Thread._bootstrap", 1)


def test_the_inverted_view_starts_from_the_leaves(page):
    page.check("#inverted")
    point = find(page, "kernel", 1)
    page.dblclick("#flame", position=point)
    assert [name_at(page, 0.5, depth)[0] for depth in (2, 3)] == ["repeat", "early"]


def test_a_search_counts_the_time_and_narrows_the_table(page, folder):
    page.keyboard.press("/")
    page.keyboard.type("KERNEL")
    profile = jitprof.load(folder / "out.jitprof")
    share = seconds(under(profile.stacks, "kernel")) / profile.seconds
    assert list(self_seconds(page)) == ["kernel"]
    (shown,) = re.findall(r"^1 found, in ([\d.]+)%", page.text_content("#matches"))
    assert float(shown) == pytest.approx(100 * share, abs=0.06)


def test_a_click_shows_the_source_with_the_machine_code_beside_it(page):
    page.click("#flame", position=find(page, "early", 2))
    assert "def early():" in page.text_content("#lines")
    assert page.is_hidden("#machine")
    page.click("#flame", position=find(page, "kernel", 4))
    assert page.text_content("#lines .chosen").endswith("total += x * x")
    assert "kernel(float64[::1])" in page.text_content("#signature")
    assert "loop: scalar" in page.text_content("#instructions")
    assert "sd xmm" in "".join(page.locator("#instructions .chosen").all_text_contents())
    assert (
        page.locator("#machine").bounding_box()["x"] > page.locator("#source").bounding_box()["x"]
    )


def test_a_dragged_range_filters_everything(page, folder):
    page.click("#functions button:text-is('kernel')")
    before = page.locator("#lines .warm").count(), page.locator("#instructions .warm").count()
    assert min(before) > 0
    box = page.locator(".lane canvas").first.bounding_box()
    profile = jitprof.load(folder / "out.jitprof")
    for action, back in (("down", 0.5), ("up", 0.2)):
        page.mouse.move(box["x"] + box["width"] * (1 - back / profile.duration), box["y"] + 5)
        getattr(page.mouse, action)()
    start, end = (float(page.input_value(field)) for field in ("#from", "#to"))
    assert end - start == pytest.approx(0.3, abs=0.08)
    selected = jitprof.load(folder / "out.jitprof", start=start, end=end)
    assert float(page.text_content("#totals").split()[0]) == pytest.approx(
        selected.seconds, abs=0.01
    )
    assert "late" in self_seconds(page)
    assert "kernel" not in self_seconds(page)
    assert name_at(page, 0.3, 1)[0] == "Thread._bootstrap"
    assert page.locator("#lines .warm").count() == page.locator("#instructions .warm").count() == 0
    assert len(table(page, "compiles")) == 1
    page.click("#whole")
    assert "kernel" in self_seconds(page)


def test_a_thread_or_a_state_can_be_hidden(page):
    page.uncheck(".lane:has-text('helper') input")
    assert "late" not in self_seconds(page)
    page.click("#states button:has-text('compiler')")
    page.click("#states button:has-text('gc')")
    assert "[compiling]" not in self_seconds(page)


def test_findings_lead_to_their_line_and_compiles_have_a_table(page):
    page.click("#functions button:text-is('early')")
    page.click("#findings button:has-text('reduction_order'):has-text('reorder `total`')")
    assert page.text_content("#lines .chosen").endswith("total += x * x")
    page.click("#show-compiles")
    assert ["kernel", "(float64[::1])"] in [[row[1], row[6]] for row in table(page, "compiles")]


def test_the_keyboard_moves_zooms_and_chooses(page):
    page.focus("#flame")
    for key in ("ArrowDown", "ArrowRight", "Enter", "ArrowDown"):
        page.keyboard.press(key)
    assert page.text_content("#status").startswith("Thread._bootstrap_inner")
    assert page.text_content("#source-title").startswith("Thread._bootstrap_inner")
    assert page.is_enabled("#unzoom")
    page.keyboard.press("Escape")
    assert page.is_disabled("#unzoom")
    page.fill("#to", "0.1")
    page.keyboard.press("Tab")
    assert "kernel" not in self_seconds(page)


def test_the_theme_follows_the_system_until_it_is_chosen(show):
    def brightness(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0])

    text = profile_page(profile_of(stack(5, python_frame("main"))), Options())
    with show(text, color_scheme="dark") as page:
        assert brightness(drawn(page)) < 50
        page.click("#theme")
        assert brightness(page) > 200


def test_names_and_source_stay_text(browser, tmp_path):
    hostile = "</script><img src=x onerror=alert(1)>;$title[red]"
    source = f"""
        import threading, jitprof
        threading.current_thread().name = {hostile!r}
        def work():  # outside a function, strings and comments are masked
            with jitprof.virtual_function({hostile!r} + "\\n\\x1b[2J\\udc80"):
                for _ in range(3_000_000): pass  # {hostile}
        work()
        """
    script = write_program(tmp_path, source)
    command(
        "run", "-q", "--keep-arguments", "-o", "out.jitprof", script, hostile, cwd=tmp_path
    ).check_returncode()
    command("export", "out.jitprof", "-f", "html", "-o", "out.html", cwd=tmp_path)
    with opened(browser, tmp_path / "out.html") as page:
        assert hostile + r"\n\x1b[2J\udc80" in self_seconds(drawn(page))
        for part in ("h1", "#lanes", "#lines"):
            assert hostile in page.text_content(part)
        assert page.locator("img").count() == 0


def test_the_page_opens_on_the_caller_of_hot_code_that_has_no_lines(show):
    hot = stack(90, python_frame("main"), python_frame("caller"), jit_frame("lineless"))
    brief = stack(10, python_frame("main"), python_frame("brief"))
    with show(profile_page(profile_of(hot, brief), Options())) as page:
        assert drawn(page).text_content("#source-title").startswith("caller")


@pytest.mark.parametrize("depth", [0, 2048])
def test_no_samples_and_very_deep_stacks_draw(show, depth):
    stacks = [stack(5, *(python_frame(f"f{n}") for n in range(depth)))] if depth else []
    with show(profile_page(profile_of(*stacks), Options())) as page:
        drawn(page).evaluate("document.getElementById('scroller').scrollTop = 1e6")
        if depth:
            page.wait_for_function("() => document.getElementById('flame').offsetTop > 0")
            height = page.locator("#flame").bounding_box()["height"]
            assert name_at(page, 0.5, height / ROW - 1)[0] == "f2047"
        else:
            assert page.text_content("#status") == "There are no samples here."


def test_recursion_counts_once_in_the_table_and_is_whole_in_the_inverted_graph(show):
    main, ping, pong = map(python_frame, ("main", "ping", "pong"))
    profile = profile_of(stack(600, main, ping, pong, ping), stack(400, main, pong, ping, pong))
    with show(profile_page(profile, Options())) as page:
        assert [row[:4] for row in table(drawn(page), "functions")[1:]] == [
            ["60.0%", "100.0%", "0.600", "ping"],
            ["40.0%", "100.0%", "0.400", "pong"],
            ["0.0%", "100.0%", "0.000", "main"],
        ]
        page.check("#inverted")
        names = [name_at(page, 0.8, depth)[0] for depth in (1, 2, 3, 4)]
        assert names == ["pong", "ping", "pong", "main"]
        assert "0.400 s" in page.text_content("#status")


def test_a_compile_keeps_its_time_on_the_page_when_a_later_process_is_selected(tmp_path):
    first = Recording(pid=7, started=1000).busy("a", 0, 10).progress(10)
    later = Recording(pid=8, started=3000).busy("b", 0, 500).compile(1, 100, 300, 200).progress(500)
    paths = first.write(tmp_path / "first"), later.write(tmp_path / "later")
    (row,) = profile_data(jitprof.load(*paths, pids=[8]), Options()).facts["compiles"]
    assert row["spans"] == [pytest.approx((2.1, 2.3))]


def test_a_comparison_shows_what_grew_what_shrank_and_what_has_gone(show):
    main = python_frame("main")
    grown, gone = (stack(100, main, jit_frame(name)) for name in ("grown", "gone"))
    old, new = profile_of(grown, gone), profile_of(replace(grown, seconds=0.3))

    def red_less_blue(page, point):
        pixel = "([x, y]) => [...flame.getContext('2d').getImageData(x, y, 1, 1).data]"
        red, _, blue, _ = page.evaluate(pixel, [point["x"], point["y"] + 8])
        return red - blue

    with show(comparison_page(old, new, "old against new")) as page:
        rows = [row[:4] for row in table(drawn(page), "functions")[1:]]
        assert rows[0] == ["+0.200", "0.100", "0.300", "grown"]
        assert rows[-1][1:] == ["0.100", "0.000", "gone"]
        swatches = page.eval_on_selector_all(
            "#functions .swatch", "all => all.map(each => each.style.getPropertyValue('--swatch'))"
        )
        assert swatches == ["var(--slower)", "var(--idle)", "var(--faster)"]
        assert red_less_blue(page, find(page, "grown", 2)) > 50
        assert red_less_blue(page, find(page, "gone", 2)) < -50


def test_run_can_open_the_report(tmp_path):
    opener = write_program(tmp_path, '#!/bin/sh\necho "$1" > opened\n', "opener")
    opener.chmod(0o700)
    flags = ["--open", "-q", "-o", "out.jitprof", "-c", "sum(range(10**6))"]
    result = command("run", *flags, cwd=tmp_path, env={"BROWSER": str(opener)})
    assert (result.returncode, result.stderr) == (0, "jitprof: the report is out.jitprof.html\n")
    report = tmp_path / "out.jitprof.html"
    assert (tmp_path / "opened").read_text().strip() == report.as_uri()
    assert report.read_text().startswith("<!doctype html>")
