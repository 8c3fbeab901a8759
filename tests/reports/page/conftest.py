"""Browsers, and the recordings whose pages these tests read."""

import os
from contextlib import ExitStack
from functools import cache
from itertools import count

import pytest

from jitprof.analysis.options import Options
from jitprof.reports.html.page import profile_page
from support.browser import drawn, launched, opened
from support.page import HEIGHTS, SETUPS, Reader, Setup
from support.programs import command, profile_program

KERNELS = """
    import json, threading, time
    import numpy as np
    from numba import njit

    @njit(nogil=True)
    def kernel(a):
        total = a.dtype.type(0)
        for x in a: total += x * x
        return total

    @njit(nogil=True)
    def descend(a, n):
        total = 0.0
        for _ in range(2 * n):
            total += descend(a, n - 1)
        return total if n else kernel(a[::2])

    def repeat(seconds, function, *arguments):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            function(*arguments)

    def early():
        repeat(0.1, kernel, np.ones(200_000, np.float32))  # too little for a finding of its own
        repeat(0.5, kernel, np.ones(200_000))
        repeat(0.2, descend, np.ones(50_000), 2)

    def late():
        repeat(0.6, json.dumps, [{"a": 1.5}] * 1000)

    kernel(np.ones(1, np.float32)), kernel(np.ones(1)), descend(np.ones(1), 1)
    early()
    helper = threading.Thread(target=late, name="helper")
    helper.start()
    helper.join()
    """
WORKERS = """
    import multiprocessing, time
    import numpy as np

    def allocate(size):
        return np.zeros(size, np.uint8)

    def large(size):
        return allocate(size * 6 // 10)

    def small(size):
        return allocate(size * 4 // 10)

    def work(size):
        held = large(size), small(size)
        end = time.thread_time() + size / 5e8
        while time.thread_time() < end:
            sum(range(1000))

    for size in 200_000_000, 100_000_000:
        child = multiprocessing.get_context("fork").Process(target=work, args=[size])
        child.start()
        child.join()
    """
WAITS = """
    import threading, time
    import jitprof

    def nap():
        time.sleep(0.3)

    def spin():
        with jitprof.virtual_function("zone"):
            end = time.thread_time() + 0.2
            while time.thread_time() < end:
                sum(range(1000))

    helper = threading.Thread(target=nap, name="helper")
    helper.start()
    spin()
    helper.join()
    """
PROGRAMS = {
    "kernels": (KERNELS,),
    "workers": (WORKERS, "--subprocesses", "--memory"),
    "waits": (WAITS, "--mode", "wall"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # One worker then starts each browser only once. With every setup, two share the work.
    for each in items:
        if "browsers" in each.fixturenames:
            setup = getattr(each, "callspec", None) and each.callspec.params.get("setup")
            is_apart = "EVERY_SETUP" in os.environ and setup and setup.scheme == "dark"
            each.add_marker(pytest.mark.xdist_group("dark page" if is_apart else "page"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    """While Playwright runs, no other test of this thread could start an event loop."""
    try:
        return (yield)
    finally:
        if "browsers" not in getattr(nextitem, "fixturenames", ()):
            _browser.cache_clear()
            _open_browsers.close()


_open_browsers = ExitStack()


@cache
def _browser(name):
    return _open_browsers.enter_context(launched(name))


@pytest.fixture
def browsers():
    return _browser


@pytest.fixture(scope="package")
def recorded(tmp_path_factory):
    """Gives the folder with a program's `out.jitprof` and `out.html`."""

    @cache
    def folder_of(name):
        pytest.importorskip("numba" if name == "kernels" else "numpy")
        folder = tmp_path_factory.mktemp(name)
        profile_program(folder, *PROGRAMS[name])
        flags = "-f", "html", "-o", "out.html"
        command("export", "out.jitprof", *flags, cwd=folder).check_returncode()
        return folder

    return folder_of


@pytest.fixture
def setup():
    return Setup("chromium", 1280, "light", "mouse")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("each_setup"):
        metafunc.parametrize("setup", SETUPS, ids=str)


@pytest.fixture
def read(browsers, recorded, setup, tmp_path):
    """Gives a `Reader` of a program by its name, of a profile, or of a page's path."""
    numbers = count()
    with ExitStack() as stack:

        def reader_of(what, size=None):
            path = recorded(what) / "out.html" if isinstance(what, str) else what
            if not hasattr(path, "as_uri"):
                path = tmp_path / f"{next(numbers)}.html"
                path.write_text(profile_page(what, Options()), encoding="utf-8")
            size = size or (setup.width, HEIGHTS[setup.width])
            page = stack.enter_context(opened(browsers(setup.browser), path, *size, setup.scheme))
            return Reader(drawn(page), setup.device)

        yield reader_of
