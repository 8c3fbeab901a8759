"""The magic in a real JupyterLab, in a real browser."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from support.browser import drawn, launched
from support.programs import WATCHDOG_SECONDS

pytestmark = pytest.mark.xdist_group("browser")

CELLS = [
    "%load_ext jitprof\nimport numpy as np\nfrom numba import njit",
    """@njit
def kernel(a):
    total = 0.0
    for _ in range(2000):
        for x in a:
            total += x * x
    return total
kernel(np.ones(1))""",
    "%%jitprof\nkernel(np.ones(200_000))",
]
SETTINGS = {
    "ServerApp": {"ip": "127.0.0.1", "port": 0, "allow_root": True, "open_browser": False},
    # Each of these would ask the internet for something.
    "LabApp": {
        "news_url": None,
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
        "extension_manager": "readonly",
        "expose_app_in_browser": True,
    },
    "LanguageServerManager": {"autodetect": False},
}


def write_notebook(folder):
    empty = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    notebook = {
        "cells": [empty | {"id": f"c{at}", "source": text} for at, text in enumerate(CELLS)],
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    (folder / "test.ipynb").write_text(json.dumps(notebook))


@pytest.fixture
def address(tmp_path):
    """That of the notebook, on a server that has none of the user's settings."""
    pytest.importorskip("jupyterlab")
    write_notebook(tmp_path)
    (tmp_path / "settings.json").write_text(json.dumps(SETTINGS))
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    token = secrets.token_hex()
    env = {**os.environ, **dict.fromkeys(folders, str(tmp_path / "home")), "JUPYTER_TOKEN": token}
    words = sys.executable, "-m", "jupyterlab", "--config", tmp_path / "settings.json"
    with subprocess.Popen(words, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL) as server:
        try:
            yield f"{await_url(server, tmp_path / 'home')}lab/tree/test.ipynb?token={token}"
        finally:
            server.terminate()


def await_url(server, folder):
    deadline = time.monotonic() + WATCHDOG_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(FileNotFoundError, ValueError):  # it is not yet written
            return json.loads((folder / f"jpserver-{server.pid}.json").read_text())["url"]
        time.sleep(0.05)
    pytest.fail("JupyterLab did not start")


def run_cell(page, index):
    """Run it as a user does, and return the number that appears beside it."""
    prompt = page.locator(".jp-Notebook .jp-InputPrompt").nth(index)
    before = prompt.text_content()
    prompt.click()
    page.keyboard.press("Control+Enter")
    prompt.filter(has_text=re.compile(rf"^(?!{re.escape(before)})\[\d+\]")).wait_for()
    return int(prompt.text_content().strip("[]:"))


def test_the_report_draws_below_its_cell_with_the_numbers_of_the_prompts(address):
    with launched("chromium") as browser, closing(browser.new_page(height=1600)) as page:
        page.set_default_timeout(1000 * WATCHDOG_SECONDS)
        page.goto(address)
        page.wait_for_function(
            """() => window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus
                === "idle" """
        )
        run_cell(page, 0)
        for expected in (2, 3), (4, 5):
            defined, profiled = run_cell(page, 1), run_cell(page, 2)
            assert (defined, profiled) == expected
            report = drawn(page.wait_for_selector(".jp-OutputArea iframe").content_frame())
            assert f"In [{profiled}]" in report.text_content("h1")
            functions = report.text_content("#functions")
            assert set(re.findall(r"In \[(\d+)\]", functions)) == {str(defined), str(profiled)}
            assert f"In [{defined}]:1" in report.text_content("#source-title")
            assert re.search(rf"In \[{defined}\]:[56]", report.text_content("#findings"))
