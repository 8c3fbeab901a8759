"""The magic in a real kernel, and its output in a real browser."""

import sys

import pytest

from support.browser import drawn, launched, opened, table
from support.programs import WATCHDOG_SECONDS

pytestmark = pytest.mark.xdist_group("browser")

KERNEL = """
@njit
def kernel(n):
    x = 0.5
    for _ in range(n):
        x = {rate} * x * (1.0 - x)  # {version} version
    return x
kernel(1)
"""


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    jupyter = pytest.importorskip("jupyter_client.manager")
    folder = tmp_path_factory.mktemp("kernel")
    manager = jupyter.KernelManager(transport="ipc", ip=str(folder / "socket"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=str(folder))
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(WATCHDOG_SECONDS)

    def execute(cell):
        """The content of each kind of message that the cell caused."""
        messages = []
        client.execute_interactive(cell, output_hook=messages.append, timeout=WATCHDOG_SECONDS)
        return {message["msg_type"]: message["content"] for message in messages}

    assert "error" not in execute("%load_ext jitprof")
    yield execute
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_cell_shows_its_report_with_the_source_of_redefined_functions(execute, tmp_path):
    execute("from numba import njit" + KERNEL.format(rate=3.9, version="first"))
    execute("old_kernel = kernel" + KERNEL.format(rate=3.8, version="second"))
    output = execute("%%jitprof\nold_kernel(60_000_000)\nkernel(20_000_000)  # the call\n6 * 7")
    assert output["execute_result"]["data"]["text/plain"] == "42"
    shown = output["display_data"]["data"]
    assert "kernel" in shown["text/plain"]
    assert "run_cell" not in shown["text/plain"]
    assert shown["text/plain"].startswith("In [")

    (tmp_path / "notebook.html").write_text(f"<!doctype html>{shown['text/html']}")
    with launched("chromium") as browser, opened(browser, tmp_path / "notebook.html") as page:
        report = drawn(page.query_selector("iframe").content_frame())
        assert [row[3] for row in table(report, "functions")[1:3]] == ["kernel", "kernel"]
        for row, version in enumerate(("first", "second")):
            report.locator("#functions tbody tr").nth(row).click()
            assert report.text_content("#lines .chosen").endswith(f"# {version} version")
        report.click("#functions button:text-is('<module>')")
        assert "kernel(20_000_000)  # ..." in report.text_content("#lines")


def test_a_profile_displays_itself_and_can_be_kept(execute):
    execute("%%jitprof --mode wall --name kept -o kept.jitprof\nimport time\ntime.sleep(0.2)")
    for expression in ("kept", "import jitprof; jitprof.load('kept.jitprof')"):
        shown = execute(expression)["execute_result"]["data"]
        assert shown["text/html"].startswith("<iframe")
        assert "idle" in shown["text/plain"]


def test_the_line_magic_gives_the_value(execute):
    output = execute("%jitprof sum(range(10**6))")
    assert output["execute_result"]["data"]["text/plain"] == "499999500000"
    assert "text/html" in output["display_data"]["data"]


def test_a_failing_cell_fails_as_ever_and_still_shows_its_report(execute):
    output = execute("%%jitprof\nsum(range(10**6))\n1 / 0")
    assert output["error"]["ename"] == "ZeroDivisionError"
    assert "text/html" in output["display_data"]["data"]


def test_the_help_that_refusals_point_to_lists_the_flags_and_runs_nothing(execute):
    output = execute("%%jitprof --help\n1 / 0")
    assert "VARIABLE" in output["stream"]["text"]
    assert "error" not in output


@pytest.mark.parametrize(("flags", "cause"), [("-r 0", "the rate must be"), ("--fast", "--fast")])
def test_a_wrong_flag_gets_one_line_and_runs_nothing(execute, flags, cause):
    output = execute(f"%%jitprof {flags}\nprint('ran')")
    (line,) = output["stream"]["text"].splitlines()
    assert line.startswith("UsageError: ")
    assert cause in line
