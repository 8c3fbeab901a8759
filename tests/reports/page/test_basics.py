"""The HTML report's graph, table and theme, and comparisons."""

import re
from dataclasses import replace

import pytest

import jitprof
from jitprof.analysis.options import Options
from jitprof.reports.html.data import profile_data
from jitprof.reports.html.page import comparison_page
from support.browser import table
from support.page import Setup, share
from support.profiles import jit_frame, profile_of, python_frame, stack
from support.programs import command, write_program
from support.recordings import Recording


def test_the_table_sorts(read):
    reader = read("kernels")
    for title, is_descending in ("Total", True), ("Total", False), ("Self", True):
        reader.use(f"#functions th button:text-is('{title}')")
        shares = [share(row[title]) for row in reader.rows("functions")]
        assert shares == sorted(shares, reverse=is_descending)
        assert shares[0] != shares[-1]


def test_the_inverted_view_starts_from_the_leaves(read):
    reader = read("kernels")
    reader.use("#inverted")
    reader.choose_frame("dumps", zoom=True)
    assert reader.frames_in_sight()[:4] == [["all"], ["dumps"], ["repeat"], ["late"]]


def test_a_click_shows_the_source_with_the_machine_code(read):
    reader = read("kernels")
    reader.choose_frame("<module>", "early")
    assert "def early():" in reader.text("#lines")
    assert reader.page.is_hidden("#machine")
    reader.choose_frame("<module>", "early", "repeat", "kernel(float64[::1])")
    assert reader.text("#lines .chosen").endswith("total += x * x")
    assert "loop: scalar" in reader.text("#instructions")
    assert "sd xmm" in "".join(reader.page.locator("#instructions .chosen").all_text_contents())


def test_a_dragged_range_filters_everything(read, recorded):
    reader, path = read("kernels"), recorded("kernels") / "out.jitprof"
    page, duration = reader.page, float(reader.page.input_value("#to"))
    before = page.locator("#lines .warm").count(), page.locator("#instructions .warm").count()
    assert min(before) > 0
    left, top, right, _ = reader.box(".lane canvas")
    for action, back in (("down", 0.5), ("up", 0.2)):
        page.mouse.move(right - (right - left) * back / duration, top + 5)
        getattr(page.mouse, action)()
    start, end = (float(page.input_value(field)) for field in ("#from", "#to"))
    assert end - start == pytest.approx(0.3, abs=duration / 200)
    selected = jitprof.load(path, start=start, end=end)
    assert float(reader.text("#totals").split()[0]) == pytest.approx(selected.seconds, abs=0.01)
    assert "kernel" not in reader.functions()
    assert page.locator("#lines .warm").count() == page.locator("#instructions .warm").count() == 0
    reader.use("#show-compiling")
    assert reader.rows("compiles") == []
    reader.use("#whole")
    assert {"kernel", "descend"} < {row["Function"] for row in reader.rows("compiles")}


def test_a_slash_goes_to_the_search_and_escape_zooms_out(read):
    reader = read("kernels")
    reader.choose_frame("<module>", "early", zoom=True)
    assert reader.page.is_enabled("#unzoom")
    reader.page.keyboard.press("Escape")
    assert reader.page.is_disabled("#unzoom")
    reader.page.keyboard.type("/late")
    assert reader.frame == "late"


@pytest.mark.parametrize("setup", [Setup("chromium", 1280, "dark", "mouse")], ids=str)
def test_the_theme_follows_the_system_until_it_is_chosen(read):
    def brightness():
        colour = reader.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0])

    reader = read(profile_of(stack(5, python_frame("main"))))
    assert brightness() < 50
    reader.use("#theme")
    assert brightness() > 200


def test_names_and_source_stay_text(read, tmp_path):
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
    reader = read(tmp_path / "out.html")
    assert hostile + r"\n\x1b[2J\udc80" in reader.functions()
    for part in ("h1", "#lanes", "#lines"):
        assert hostile in reader.text(part)
    assert reader.page.locator("img").count() == 0


def test_the_page_opens_on_the_caller_of_hot_code_that_has_no_lines(read):
    hot = stack(90, python_frame("main"), python_frame("caller"), jit_frame("lineless"))
    brief = stack(10, python_frame("main"), python_frame("brief"))
    assert read(profile_of(hot, brief)).text("#source-title").startswith("caller")


def test_no_samples_and_very_deep_stacks_draw(read):
    assert read(profile_of()).text("#status") == "There are no samples here."
    reader = read(profile_of(stack(5, *(python_frame(f"f{n}") for n in range(2048)))))
    assert reader.frames_in_sight()[-1] == ["f2047"]


def test_recursion_counts_once_in_the_table_and_is_whole_in_the_inverted_graph(read):
    main, ping, pong = map(python_frame, ("main", "ping", "pong"))
    reader = read(
        profile_of(stack(600, main, ping, pong, ping), stack(400, main, pong, ping, pong))
    )
    assert [row[:4] for row in table(reader.page, "functions")[1:]] == [
        ["60.0%", "0.600", "100.0%", "ping"],
        ["40.0%", "0.400", "100.0%", "pong"],
        ["0.0%", "0.000", "100.0%", "main"],
    ]
    reader.use("#inverted")
    assert [row[-1] for row in reader.frames_in_sight()[1:]] == ["pong", "ping", "pong", "main"]
    reader.choose_frame("pong")
    assert "0.400 s" in reader.text("#status")


def test_a_compile_keeps_its_time_on_the_page_when_a_later_process_is_selected(tmp_path):
    first = Recording(pid=7, started=1000).busy("a", 0, 10).progress(10)
    later = Recording(pid=8, started=3000).busy("b", 0, 500).compile(1, 100, 300, 200).progress(500)
    paths = first.write(tmp_path / "first"), later.write(tmp_path / "later")
    (row,) = profile_data(jitprof.load(*paths, pids=[8]), Options()).facts["compiles"]
    assert row["pieces"][0]["spans"] == [pytest.approx((2.1, 2.3))]


def test_a_comparison_shows_what_grew_what_shrank_and_what_has_gone(read, tmp_path):
    main = python_frame("main")
    grown, gone = (stack(100, main, jit_frame(name)) for name in ("grown", "gone"))
    old, new = profile_of(grown, gone), profile_of(replace(grown, seconds=0.3))

    def red_less_blue(name):
        point = reader.point_of(name, 2)
        pixel = "([x, y]) => [...flame.getContext('2d').getImageData(x, y, 1, 1).data]"
        red, _, blue, _ = reader.page.evaluate(pixel, [point["x"], point["y"] + 7])
        return red - blue

    (tmp_path / "diff.html").write_text(comparison_page(old, new, "old and new"), encoding="utf-8")
    reader = read(tmp_path / "diff.html")
    rows = [row[:4] for row in table(reader.page, "functions")[1:]]
    assert rows[0] == ["+0.200", "0.100", "0.300", "grown"]
    assert rows[-1][1:] == ["0.100", "0.000", "gone"]
    swatches = reader.page.eval_on_selector_all(
        "#functions .swatch", "all => all.map(each => each.style.getPropertyValue('--swatch'))"
    )
    assert swatches == ["var(--slower)", "var(--idle)", "var(--faster)"]
    assert red_less_blue("grown") > 50
    assert red_less_blue("gone") < -50


def test_run_can_open_the_report(tmp_path):
    opener = write_program(tmp_path, '#!/bin/sh\necho "$1" > opened\n', "opener")
    opener.chmod(0o700)
    flags = ["--open", "-q", "-o", "out.jitprof", "-c", "sum(range(10**6))"]
    result = command("run", *flags, cwd=tmp_path, env={"BROWSER": str(opener)})
    assert (result.returncode, result.stderr) == (0, "jitprof: the report is out.jitprof.html\n")
    report = tmp_path / "out.jitprof.html"
    assert (tmp_path / "opened").read_text().strip() == report.as_uri()
    assert report.read_text().startswith("<!doctype html>")
