import re
import shlex
import signal
import sys

import pytest

from jitprof.live.protocol import Option
from jitprof.live.stream_reader import StreamReader
from jitprof.live.top import aggregator, sums
from jitprof.live.top.view import ViewState, screen
from support.live import running, wait_for
from support.programs import command
from support.terminal import in_terminal

# It sleeps between bursts, to leave the machine to other tests.
BUSY = r"""
    import sys, threading, time
    import jitprof

    def hot():
        for _ in range(100_000): pass

    def outer():
        while True:
            hot()
            time.sleep(0.01)

    outer.__code__ = outer.__code__.replace(co_qualname="outer\x1b]0;title\x07[red]")
    jitprof.listen()
    threading.Thread(target=outer, name="worker\x1b[2J", daemon=True).start()
    print("ready")
    sys.stdin.read()
"""
IDLE = """
    import sys, jitprof

    def wait_for_input():
        print("ready")
        sys.stdin.read()

    jitprof.listen()
    wait_for_input()
"""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    with running(tmp_path_factory.mktemp("busy"), BUSY) as target:
        yield target


def top(target, *flags):
    return [sys.executable, "-m", "jitprof", "top", str(target.pid), *flags]


def first_row(terminal):
    lines = terminal.text.splitlines()
    return next((lines[at + 1] for at, line in enumerate(lines) if "all total  f" in line), "")


@pytest.mark.short
def test_the_live_view_shows_what_is_hot_and_obeys_its_keys(busy, tmp_path):
    with in_terminal(top(busy), tmp_path) as terminal:
        terminal.wait_for(lambda: re.search(r" hot +program.py:4$", first_row(terminal)))
        terminal.wait_for("q  quit")
        assert re.search(r"States +interpreter", terminal.text)
        assert re.search(r"Memory +[\d.]+ MB resident", terminal.text)
        assert re.search(r"% +\d+ +worker\\x1b\[2J +hot", terminal.text)

        terminal.press("l")
        terminal.wait_for(lambda: re.search(r" hot +program.py:5$", first_row(terminal)))
        terminal.press("ls")
        terminal.wait_for(
            lambda: "sort: total" in terminal.text and "100.0%" in first_row(terminal)
        )

        terminal.press("p")
        terminal.wait_for(lambda: "paused" in terminal.text and "resume" in terminal.text)
        frozen, size = terminal.text, len(terminal.output)
        terminal.wait_for(lambda: terminal.output[size:].count(b"resume") >= 2)
        assert terminal.text == frozen
        terminal.press("p")
        terminal.wait_for(lambda: "paused" not in terminal.text)

        terminal.resize(130, 40)
        terminal.wait_for(lambda: "quit" in terminal.screen.display[39] and "kind" in terminal.text)
        assert r"outer\x1b]0;title\x07[red]" in terminal.text
        assert terminal.screen.title == ""
        terminal.resize(30, 8)
        terminal.wait_for(lambda: "quit" in terminal.screen.display[7] and "CPU" in terminal.text)

        terminal.press("q")
        assert terminal.status() == 0
        assert terminal.is_restored


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_the_terminal_as_it_was(busy, tmp_path, ending):
    with in_terminal(top(busy), tmp_path) as terminal:
        terminal.wait_for("quit")
        assert not terminal.is_restored
        if ending == signal.SIGINT:
            terminal.press("\x03")
        else:
            terminal.process.send_signal(ending)
        assert terminal.status() == 128 + ending
        assert terminal.is_restored


def test_ctrl_z_gives_the_shell_its_screen_and_fg_takes_it_back(busy, tmp_path):
    with in_terminal(["bash", "--norc", "--noediting", "+o", "history"], tmp_path) as terminal:
        terminal.press(f"{shlex.join(top(busy))}\n")
        terminal.wait_for("quit")
        terminal.press("\x1a")
        terminal.wait_for(lambda: b"Stopped" in terminal.output and terminal.is_restored)
        terminal.press("fg\n")
        terminal.wait_for(lambda: terminal.is_on_alternate_screen)
        terminal.press("l")
        terminal.wait_for("program.py:5")
        terminal.press("q")
        terminal.wait_for(lambda: terminal.is_restored)


def test_it_says_that_a_process_is_idle_and_then_that_it_has_ended(tmp_path):
    with running(tmp_path, IDLE) as target, in_terminal(top(target, "-r1"), tmp_path) as terminal:
        terminal.wait_for("the process is idle")
        target.finish()
        assert terminal.status() == 0
        assert f"process {target.pid} has ended" in terminal.text
        assert terminal.is_restored


def test_in_a_pipe_it_prints_one_plain_snapshot(busy, tmp_path):
    result = command("top", busy.pid, "-d", 1, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "\x1b" not in result.stdout
    assert re.search(r"location\n.* hot +python +program.py:4\n", result.stdout)
    assert re.search(r"line\n.* hot +python +program.py:5\n", result.stdout)


def test_wall_mode_shows_where_an_idle_process_waits(tmp_path):
    with running(tmp_path, IDLE) as target:
        result = command("top", target.pid, "-d", 0.5, "--mode", "wall", cwd=tmp_path)
    assert re.search(r"States +idle", result.stdout)
    assert re.search(r"wait_for_input +python +program.py:5", result.stdout)


def test_it_goes_on_after_its_stream_was_closed_and_after_a_restart(busy, monkeypatch):
    with StreamReader(busy.pid, Option(0), 997) as reader:
        summing = aggregator.Aggregator(busy.pid, reader, 5)

        def samples():
            summing.catch_up()
            return summing.snapshot().whole.samples

        def await_new_samples(old_stream):
            wait_for(lambda: samples() and reader._stream is not old_stream)
            before = samples()
            wait_for(lambda: samples() > before)

        stream = reader._stream
        wait_for(samples)
        stream.close()
        await_new_samples(stream)
        stream = reader._stream
        monkeypatch.setattr(aggregator, "_MOST_NODES", 0)
        await_new_samples(stream)
        snapshot = summing.snapshot()
    own = snapshot.whole.functions.own
    assert max(own, key=own.get)[0].name == "hot"
    for width, height in [(1, 1), (20, 3), (80, 9), (200, 60)]:
        assert len(screen(snapshot, ViewState(), width, height, has_bars=True)) == height


def test_sums_stay_small_and_keep_what_is_hot():
    whole = sums.Times()
    for round in range(30):
        part = sums.Times()
        for name, seconds in {"hot": 1.0, **{f"f{round}.{n}": 0.1 for n in range(500)}}.items():
            part.own[name, 1] = part.total[name, 1] = seconds
        whole.add(part)
    assert len(whole.own) == len(whole.total) <= 4000
    assert max(whole.own.values()) == 30


def test_the_biggest_holders_show_if_the_process_tracks_its_memory(tmp_path):
    source = """
        import sys, jitprof

        def hoard():
            return bytearray(50_000_000)

        jitprof.listen(memory=True)
        kept = hoard()
        print("ready")
        sys.stdin.read()
    """
    with running(tmp_path, source) as target, in_terminal(top(target), tmp_path) as terminal:
        terminal.wait_for(
            lambda: re.search(
                r"50.\d MB +(exact|±0.\d MB) +python +hoard +program.py:4", terminal.text
            )
        )
        terminal.press("q")
        assert terminal.status() == 0
