"""Using the HTML report as a reader does, with the mouse or with the keyboard alone."""

import itertools
import os
import re
from typing import NamedTuple

from support.browser import BROWSERS, table

ROW = 20
HEIGHTS = {400: 800, 1280: 720, 1920: 1080}


class Setup(NamedTuple):
    browser: str
    width: int
    scheme: str
    device: str

    def __str__(self):
        return "-".join(map(str, self))


_ALL = itertools.product(BROWSERS, HEIGHTS, ("light", "dark"), ("mouse", "keyboard"))
# Any two choices meet in one of these. `.ci/full` sets the variable, and runs every combination.
_PAIRWISE = [
    ("chromium", 400, "light", "mouse"),
    ("chromium", 1280, "dark", "mouse"),
    ("chromium", 1920, "light", "keyboard"),
    ("firefox", 400, "dark", "keyboard"),
    ("firefox", 1280, "light", "keyboard"),
    ("firefox", 1920, "dark", "mouse"),
]
SETUPS = [Setup(*each) for each in (_ALL if os.environ.get("EVERY_SETUP") else _PAIRWISE)]

_WHERE_FOCUS_IS = """target => {
  const focus = document.activeElement, table = target.closest("tbody, #lines");
  if (focus === target) return null;
  const isAhead = focus.compareDocumentPosition(target) & Node.DOCUMENT_POSITION_FOLLOWING;
  if (table?.contains(focus)) return isAhead ? "ArrowDown" : "ArrowUp";
  return isAhead ? "Tab" : "Shift+Tab";
}"""


class Reader:
    """With the keyboard, it gets to each control by Tab and the arrow keys."""

    def __init__(self, page, device="mouse"):
        self.page, self.has_mouse = page, device == "mouse"

    def reach(self, selector):
        target = self.page.locator(selector).first.element_handle()
        for _ in range(300):
            if not (key := target.evaluate(_WHERE_FOCUS_IS)):
                return
            self.page.keyboard.press(key)
        raise AssertionError(f"the keyboard does not get to {selector}")

    def use(self, selector):
        """Press a button, or toggle a checkbox."""
        if self.has_mouse:
            self.page.locator(selector).first.click()
        else:
            self.reach(selector)
            self.page.keyboard.press("Space")

    def enter(self, selector, words):
        if self.has_mouse:
            self.page.click(selector)
        else:
            self.reach(selector)
        self.page.keyboard.press("Control+a")
        self.page.keyboard.press("Backspace")
        self.page.keyboard.type(str(words))
        if selector != "#search":
            self.page.keyboard.press("Tab")

    def choose_frame(self, *path, zoom=False):
        """Choose the last of these frames, which lead down from the root of an unzoomed graph."""
        if self.has_mouse:
            point = self.point_of(path[-1], len(path))
            (self.page.dblclick if zoom else self.page.click)("#flame", position=point)
            return
        self.reach("#flame")
        while self.frame not in ("all", None):
            self.page.keyboard.press("ArrowUp")
        for name in path:
            self.page.keyboard.press("ArrowDown")
            while (passed := self.frame) != name:
                self.page.keyboard.press("ArrowRight")
                assert self.frame != passed, f"no frame {name} is in this row"
        if zoom:
            self.page.keyboard.press("Enter")

    def point_of(self, name, depth):
        """A point well inside a frame: at its edge, a click may round to its neighbour."""
        self.page.locator("#flame").scroll_into_view_if_needed()
        # The graph is drawn again only when the browser reports the scroll.
        self.page.evaluate(f"scroller.scrollTop = {(depth - 3) * ROW}; scroller.onscroll()")
        y = (depth + 0.5) * ROW - self.page.evaluate("scroller.scrollTop")
        found = [x for x, seen in self._row_at(y) if seen == name]
        assert found, f"no frame {name} is in row {depth}"
        return {"x": found[len(found) // 2], "y": y}

    def frames_in_sight(self):
        """The names in each row of the graph that is on show, from the left."""
        rows = range(ROW // 2, self.page.evaluate("scroller.clientHeight"), ROW)
        names = [list(dict.fromkeys(name for _, name in self._row_at(y) if name)) for y in rows]
        return [each for each in names if each]

    def _row_at(self, y):
        """What the readout names as the pointer crosses the graph. A gap gives None."""
        return self.page.evaluate(
            """y => {
              const {left, top, width} = flame.getBoundingClientRect(), seen = [];
              const name = () => document.querySelector("#status .name")?.textContent;
              const move = (x, y) =>
                flame.dispatchEvent(new MouseEvent("mousemove", {clientX: x, clientY: y}));
              const pixels = flame.getContext("2d").getImageData(0, y - 8, width + 2, 1).data;
              // Each move lays the page out again, which is slow in Firefox.
              for (let x = 3; x < width; x += Math.max(6, Math.round(width / 80))) {
                const isDrawn = pixels[4 * x + 3] || pixels[4 * x + 7];
                if (isDrawn) move(left + x, top + y);
                seen.push([x, isDrawn ? name() : null]);
              }
              flame.dispatchEvent(new MouseEvent("mouseleave"));
              return seen;
            }""",
            y,
        )

    @property
    def frame(self):
        """The name in the graph's readout."""
        return self.page.evaluate("document.querySelector('#status .name')?.textContent")

    def text(self, selector):
        return self.page.locator(selector).first.text_content()

    def rows(self, identity):
        """Of a table with titles, as dictionaries."""
        titles, *rows = table(self.page, identity)
        return [dict(zip(titles, row, strict=True)) for row in rows if len(row) == len(titles)]

    def functions(self):
        return {row["Function"]: row for row in self.rows("functions")}

    def listing(self, identity):
        """The self share, total share, number and text of each row of source or machine code."""
        rows = (row for row in table(self.page, identity) if len(row) == 4 and row[0] != "self")
        return [(share(own), share(total), *rest) for own, total, *rest in rows]

    def box(self, selector):
        """Left, top, right and bottom in the window."""
        box = self.page.locator(selector).first.bounding_box()
        return box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]

    def is_in_sight(self, selector):
        """Whether its middle is in the window, with nothing over it."""
        return self.page.locator(selector).first.evaluate(
            """each => {
              const {x, y, width, height} = each.getBoundingClientRect();
              return each.contains(document.elementFromPoint(x + width / 2, y + height / 2));
            }"""
        )


def share(text):
    """The first percentage in `text` as a number. None, or one that rounds to nothing, is 0."""
    found = re.search(r"(<?)([\d.]+)%", text)
    return float(found[2]) if found and not found[1] else 0.0
