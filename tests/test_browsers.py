"""What the page's tests need of each browser, on a small page with the report's policy."""

import base64
import hashlib
import struct

import pytest

from support.browser import BROWSERS, axe_violations, drawn, launched, opened, table

pytestmark = pytest.mark.xdist_group("browser")

SCRIPT = """
window.seen = [];
for (const kind of ["click", "dblclick", "pointerdown", "pointermove", "pointerup"]) {
  pad.addEventListener(kind, (x) => seen.push([kind, x.offsetX, x.offsetY, x.buttons]));
}
pad.addEventListener("keydown", (event) => seen.push([event.key]));
go.addEventListener("click", () => seen.push(["go"]));
menu.addEventListener("change", () => seen.push([menu.value]));
number.addEventListener("change", () => seen.push([number.value]));
setTimeout(() => { document.body.dataset.drawn = ""; }, 50);
"""
BODY = """
<div id="pad" tabindex="0" style="width: 300px; height: 100px; user-select: none"></div>
<button id="go">Go</button><input id="words" aria-label="Words">
<select id="menu" aria-label="Menu"><option>one<option>two</select>
<input id="number" type="number" value="7" aria-label="Number"><button>Last</button>
<table id="rows"><tr><td>a<td>b</table>
"""


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with launched(request.param) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    def show(script="", body="", **options):
        digest = base64.b64encode(hashlib.sha256((SCRIPT + script).encode()).digest()).decode()
        policy = f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'"
        (tmp_path / "page.html").write_text(
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Test</title>'
            f'<meta http-equiv="Content-Security-Policy" content="{policy}; img-src data:">'
            f'<link rel="icon" href="data:,">'
            f'<body>{BODY}{body}<script type="module">{SCRIPT}{script}</script>'
        )
        return opened(browser, tmp_path / "page.html", **options)

    return show


@pytest.mark.parametrize(("width", "scheme"), [(400, "dark"), (1920, "light")])
def test_a_page_has_the_size_and_the_scheme_that_were_asked_for(show, width, scheme):
    with show(width=width, height=700, color_scheme=scheme) as page:
        assert drawn(page).evaluate("[innerWidth, innerHeight]") == [width, 700]
        assert page.evaluate(f"matchMedia('(prefers-color-scheme: {scheme})').matches")
        assert struct.unpack_from(">II", page.screenshot(), 16) == (width, 700)
        assert table(page, "rows") == [["a", "b"]]


def test_the_mouse_hovers_clicks_and_drags(show):
    with show() as page:
        drawn(page).hover("#pad", position={"x": 10, "y": 20})
        page.click("#pad", position={"x": 30, "y": 40})
        page.dblclick("#pad", position={"x": 50, "y": 60})
        box = page.locator("#pad").bounding_box()
        for action, x in (("down", 100), ("up", 200)):
            page.mouse.move(box["x"] + x, box["y"] + 5)
            getattr(page.mouse, action)()
        page.select_option("#menu", "two")
        assert set(map(tuple, page.evaluate("seen"))) >= {
            ("pointermove", 10, 20, 0),
            ("click", 30, 40, 0),
            ("dblclick", 50, 60, 0),
            ("pointerdown", 100, 5, 1),
            ("pointermove", 200, 5, 1),
            ("pointerup", 200, 5, 0),
            ("two",),
        }


def test_the_keyboard_alone_reaches_and_works_each_control(show):
    with show() as page:
        drawn(page)
        for key in ("Tab", "ArrowLeft", "Escape", "Tab", "Enter", "Space", "Tab"):
            page.keyboard.press(key)
        page.keyboard.type("A/b")
        for key in ("Tab", "ArrowDown", "Shift+Tab"):
            page.keyboard.press(key)
        seen = [key for (key,) in page.evaluate("seen")]
        assert seen == ["ArrowLeft", "Escape", "Tab", "go", "go", "two"]
        assert page.input_value(":focus") == "A/b"


def test_a_filled_field_changes_when_the_focus_leaves(show):
    with show() as page:
        drawn(page).fill("#number", "0.5")
        page.keyboard.press("Tab")
        assert page.evaluate("seen") == [["0.5"]]


def test_a_test_can_wait_for_a_condition_under_the_policy(show):
    with show("setTimeout(() => seen.push('late'), 300);") as page:
        page.wait_for_function("() => window.seen?.length > 0")
        assert page.evaluate("seen") == ["late"]


@pytest.mark.parametrize(
    ("script", "body", "fault"),
    [
        ("console.error('logged');", "", "logged"),
        ("throw new Error('thrown');", "", "thrown"),
        ("Promise.reject(new Error('rejected'));", "", "rejected"),
        ("alert('asked');", "", "asked"),
        ("", "<script>window.other = 1</script>", "script-src"),
    ],
)
def test_a_fault_of_the_page_fails_its_test(show, script, body, fault):
    with pytest.raises(AssertionError, match=fault), show(script, body) as page:
        drawn(page)


def test_axe_finds_pale_text_and_nothing_in_a_sound_page(show):
    with show() as page:
        assert axe_violations(drawn(page)) == []
        page.evaluate("rows.style.color = '#ddd'")
        page.evaluate("rows.rows[0].cells[0].textContent = 'pale words'")
        assert axe_violations(page)[0].startswith("color-contrast at td")
