"""`jitprof top`: a live view of a running process or, in a pipe, one snapshot."""

import math
import sys
import time
from typing import TextIO

from jitprof.commands.output import open_output
from jitprof.commands.sampling import checked_options, sampling_parser
from jitprof.errors import warn_once
from jitprof.live.injection.client import ensure_listening
from jitprof.live.stream_reader import StreamReader
from jitprof.live.top.aggregator import Aggregator
from jitprof.live.top.view import PlainView, ViewState, screen
from jitprof.live.transport import program_behind
from jitprof.reports.views.by_name import write_text

if sys.platform == "win32":
    from jitprof.live.top.terminal_windows import Terminal, is_interactive
else:
    from jitprof.live.top.terminal_posix import Terminal, is_interactive

_REFRESH_SECONDS = 0.5
_RECENT_SECONDS = 5
_SNAPSHOT_SECONDS = 2
_SIGNALLED = 128


def main(arguments: list[str]) -> int:
    flags = sampling_parser(
        "top",
        "Watch where a running process spends its time. In a pipe, print one snapshot.",
        f"how long to watch (default: until q is pressed; in a pipe, {_SNAPSHOT_SECONDS})",
    ).parse_args(arguments)
    flags.pid = program_behind(flags.pid)
    options = checked_options(flags)
    status = 0
    with open_output() as stream:
        is_live = is_interactive(stream)
        with ensure_listening(flags.pid), StreamReader(flags.pid, options, flags.rate) as reader:
            aggregator = Aggregator(flags.pid, reader, _RECENT_SECONDS if is_live else math.inf)
            if is_live:
                status = _show(aggregator, reader, flags.duration or math.inf, stream)
            else:
                _sample(aggregator, reader, flags.duration or _SNAPSHOT_SECONDS)
            snapshot = aggregator.snapshot()
        if reader.has_ended or not is_live:
            write_text(PlainView(snapshot), stream)
    if reader.has_ended:
        warn_once(f"process {flags.pid} has ended")
    return status


def _sample(aggregator: Aggregator, reader: StreamReader, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not reader.has_ended and time.monotonic() < deadline:
        time.sleep(max(0, min(_REFRESH_SECONDS, deadline - time.monotonic())))
        aggregator.catch_up()
    reader.finish()
    aggregator.catch_up()
    aggregator.holders.refresh()


def _show(aggregator: Aggregator, reader: StreamReader, seconds: float, stream: TextIO) -> int:
    deadline = time.monotonic() + seconds
    state, snapshot = ViewState(), aggregator.snapshot()
    refresh_at = time.monotonic() + _REFRESH_SECONDS
    with Terminal(stream) as terminal:
        while not (reader.has_ended or terminal.ending_signal) and time.monotonic() < deadline:
            terminal.show(screen(snapshot, state, *terminal.size, terminal.has_unicode))
            keys = terminal.keys(min(refresh_at, deadline) - time.monotonic())
            if "q" in keys:
                break
            for key in keys:
                state = state.after(key)
            if time.monotonic() >= refresh_at:
                aggregator.catch_up()
                snapshot = snapshot if state.is_paused else aggregator.snapshot()
                refresh_at = time.monotonic() + _REFRESH_SECONDS
    aggregator.catch_up()
    return terminal.ending_signal and _SIGNALLED + terminal.ending_signal
