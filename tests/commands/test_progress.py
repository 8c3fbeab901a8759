"""Progress, on a real pseudo-terminal and in a pipe."""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from support.programs import WATCHDOG_SECONDS, run_program, write_program

RECORDING = Path(__file__).parents[1] / "fixtures" / "version-2.jitprof"
HIDE_CURSOR, SHOW_CURSOR, ERASE_LINE = "\x1b[?25l", "\x1b[?25h", "\x1b[2K"


def work(task, body="pass", delay=0):
    return f"""
        import sys, threading
        from jitprof.commands import progress

        class Timer(threading.Timer):
            def cancel(self):
                if not self.interval:  # Work that outlasts all delay, without a race.
                    self.join()
                super().cancel()

        threading.Timer, progress._DELAY_SECONDS = Timer, {delay}
        if sys.argv[1:]:
            from jitprof.__main__ import main
            sys.exit(main())
        with progress.working_on({task!r}):
            {body}
    """


def on_terminal(folder, source, *arguments):
    """What the program writes to a terminal on stderr."""
    ours, theirs = pty.openpty()
    child = subprocess.Popen(
        [sys.executable, write_program(folder, source), *arguments],
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100"},
        stdout=subprocess.DEVNULL,
        stderr=theirs,
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with EIO.
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    child.wait(WATCHDOG_SECONDS)
    return shown.decode()


def test_long_work_is_named_as_text_and_then_erased(tmp_path):
    shown = on_terminal(tmp_path, work("[/bold]\x1b]0;title\a"))
    assert "[/bold]" in shown
    assert "\x1b]" not in shown
    assert shown.rindex(SHOW_CURSOR) > shown.rindex(HIDE_CURSOR)
    assert shown.endswith(ERASE_LINE)


def test_a_failure_gives_the_cursor_back_before_its_message(tmp_path):
    shown = on_terminal(tmp_path, work("Reading", "sys.exit('it broke')"))
    assert shown.index(HIDE_CURSOR) < shown.index(SHOW_CURSOR) < shown.index("it broke")


def test_short_work_shows_nothing(tmp_path):
    assert on_terminal(tmp_path, work("Reading", delay=WATCHDOG_SECONDS)) == ""


def test_a_pipe_gets_nothing_even_when_colour_is_forced(tmp_path):
    assert run_program(tmp_path, work("Reading"), env={"FORCE_COLOR": "1"}) == ""


@pytest.mark.parametrize(
    ("arguments", "task"), [(["annotate"], "Annotating"), (["diff", RECORDING], "Comparing")]
)
def test_commands_show_progress(tmp_path, arguments, task):
    assert task in on_terminal(tmp_path, work(""), *arguments, RECORDING)
