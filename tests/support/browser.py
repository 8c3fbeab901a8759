"""Driving a page in real Chromium and Firefox, both through Playwright's synchronous API.

Firefox is the stock one, which Playwright reaches by WebDriver BiDi. Use the `dblclick` and `fill`
of a page or its mouse: in Firefox, those of a locator send no dblclick or change event.
"""

import json
import os
import shutil
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path

import pytest

BROWSERS = ("chromium", "firefox")

_AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
_PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}

# Each browser's own services are off, and it looks up no name. A test's server is at 127.0.0.1.
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]
_QUIET_PREFERENCES = {
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}

# Firefox counts clicks only within one BiDi command, and Playwright sends one for each press.
_FOR_FIREFOX = """
addEventListener("click", (click) => {
  window.finishDoubleClick = () =>
    document
      .elementFromPoint(click.clientX, click.clientY)
      .dispatchEvent(new MouseEvent("dblclick", click));
}, true);
"""

_drivers = []


@contextmanager
def _driver():
    """Playwright runs only once in a thread, so browsers that are open together share it."""
    playwright = pytest.importorskip("playwright.sync_api")
    _drivers.append(_drivers[0] if _drivers else playwright.sync_playwright().start())
    try:
        yield _drivers[0]
    finally:
        driver = _drivers.pop()
        if not _drivers:
            driver.stop()


class Browser:
    """What `launched` gives. Its `name` is one of `BROWSERS`."""

    def __init__(self, name, launch):
        self.name = name
        self._launch = cache(launch)

    def new_page(self, width=1400, height=900, color_scheme="light"):
        """A blank page with no state from any other. The caller closes it."""
        viewport = {"width": width, "height": height}
        if self.name == "chromium":
            return self._launch().new_page(viewport=viewport, color_scheme=color_scheme)
        # Firefox cannot emulate a scheme for one page, so each scheme has a process of its own.
        page = self._launch(color_scheme).new_page(viewport=viewport)
        page.add_init_script(_FOR_FIREFOX)
        for owner in page, page.mouse:
            owner.dblclick = partial(_double_click, page, owner.dblclick)
        page.fill = partial(_fill_by_typing, page, page.fill)
        return page


def _fill_by_typing(page, fill, selector, text):
    """After a plain `fill`, Firefox sends no change event when the focus leaves."""
    fill(selector, "")
    page.keyboard.type(text)


def _double_click(page, click_twice, *arguments, **options):
    click_twice(*arguments, **options)
    page.evaluate("() => finishDoubleClick()")


@contextmanager
def launched(name):
    """The headless `Browser` of that name. The test is skipped if it is missing."""
    program = next(filter(None, map(shutil.which, _PROGRAMS[name])), None)
    if program is None:
        pytest.skip(f"{name} is not on PATH")
    with _driver() as driver, ExitStack() as processes:

        def launch(color_scheme=None):
            options = _firefox_options(color_scheme) if name == "firefox" else {"args": _QUIET}
            process = getattr(driver, name).launch(executable_path=program, **options)
            return processes.enter_context(closing(process))

        yield Browser(name, launch)


def _firefox_options(color_scheme):
    scheme = {"layout.css.prefers-color-scheme.content-override": int(color_scheme == "light")}
    return {
        "channel": "moz-firefox",
        # Without the variable, a release ignores `services.settings.server`.
        "env": {**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
        "firefox_user_prefs": _QUIET_PREFERENCES | scheme,
    }


@contextmanager
def opened(browser, path, width=1400, height=900, color_scheme="light"):
    """The page, which must log no error and ask for nothing but itself."""
    page = browser.new_page(width, height, color_scheme)
    faults = []
    page.on("console", lambda message: message.type != "error" or faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: asked.url == path.as_uri() or faults.append(asked.url))
    try:
        page.goto(path.as_uri())
        yield page
    finally:
        page.close()
    faults = [str(fault) for fault in faults if not str(fault).startswith("blob:")]
    assert not faults, faults


def drawn(page):
    page.wait_for_selector("body[data-drawn]", state="attached")
    return page


def table(page, identity):
    return page.eval_on_selector_all(
        f"#{identity} tr", "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def axe_violations(page):
    """A line for each element in which axe-core finds a serious or critical fault."""
    if not _AXE.exists():
        pytest.skip("needs axe-core: run `npm install`")
    # The page's policy would refuse a script element.
    page.evaluate(f"() => {{ if (!window.axe) {{ {_AXE.read_text(encoding='utf-8')}\n}} }}")
    found = page.evaluate(
        "async () => JSON.stringify((await axe.run({resultTypes: ['violations']})).violations)"
    )
    return [
        f"{rule['id']} at {node['target'][0]}: {' '.join(node['failureSummary'].split())}"
        for rule in json.loads(found)
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]
