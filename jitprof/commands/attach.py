"""`jitprof attach`: record a process that is already running."""

import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jitprof.base import host
from jitprof.base.argument_parser import Parser
from jitprof.base.system import children_cpu_ns
from jitprof.commands.output import show
from jitprof.commands.progress import working_on
from jitprof.commands.sampling import checked_options, sampling_parser
from jitprof.errors import UsageError, warn_once
from jitprof.live.client import Stream
from jitprof.live.errors import UnreachableError, has_exited
from jitprof.live.injection.client import ensure_listening
from jitprof.live.protocol import Option
from jitprof.live.recording_file import RecordingFile
from jitprof.live.remote_source import RemoteSource
from jitprof.live.transport import program_behind

_READ_SECONDS = 0.05
if sys.platform == "win32":
    _HANG_UP = signal.SIGBREAK
else:
    _HANG_UP = signal.SIGHUP
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, _HANG_UP)


def main(arguments: list[str]) -> None:
    flags = _parser().parse_args(arguments)
    flags.pid = program_behind(flags.pid)
    options = checked_options(flags) | (Option.MEMORY if flags.memory else Option(0))
    path = _path(flags.output, flags.pid)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with RecordingFile(path, RemoteSource(flags.pid), not flags.no_source) as file:
        with (
            ensure_listening(flags.pid, flags.memory),
            _deferring_signals() as signals,
            Stream(flags.pid, options, flags.rate) as stream,
        ):
            if not flags.quiet and sys.stderr and sys.stderr.isatty():
                span = f"for {flags.duration:g} s" if flags.duration else "until Ctrl-C"
                warn_once(f"recording process {flags.pid} to {path} {span}")
            children_ns = _record(stream, file, flags.duration or math.inf, signals)
        with working_on("Finishing the recording"):
            file.finish(children_ns)
    if not flags.quiet:
        _summarize(path)
        if flags.memory:
            warn_once(
                "the memory figures count only what was allocated after the attach; if the"
                f" process tracked it before, `jitprof dump {flags.pid} --memory` shows the rest"
            )


def _record(stream: Stream, file: RecordingFile, seconds: float, signals: list[int]) -> int:
    """Returns the CPU time that the process's children took meanwhile, in ns."""
    deadline = time.monotonic() + seconds
    first_ns = highest_ns = children_cpu_ns(stream.pid)
    try:
        while not (signals or stream.has_ended) and time.monotonic() < deadline:
            file.add(stream.read())
            time.sleep(max(0, min(_READ_SECONDS, deadline - time.monotonic())))
            highest_ns = max(highest_ns, children_cpu_ns(stream.pid))  # 0 once the process ends
        stream.stop()
        file.add(stream.read_to_end())
    except UnreachableError as error:
        if not file.has_begun:
            raise
        ended = f"process {stream.pid} has ended"
        warn_once(ended if has_exited(error) else f"the recording ends early: {error}")
    return highest_ns - first_ns


@contextmanager
def _deferring_signals() -> Iterator[list[int]]:
    """Collect them in a list, since an exception could come between a read and its write."""
    seen: list[int] = []
    before = {each: signal.getsignal(each) for each in _ENDING_SIGNALS}
    for each, handler in before.items():
        if (each, handler) != (_HANG_UP, signal.SIG_IGN):  # under `nohup`
            signal.signal(each, lambda number, _: seen.append(number))
    try:
        yield seen
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _path(pattern: str | None, pid: int) -> str:
    if pattern == "":
        raise UsageError("the output path is empty")
    # Under `jitprof run`, SCRIPT.PID.jitprof is taken.
    pattern = pattern or "attach.{pid}.jitprof"
    path = pattern.replace("{host}", host.name()).replace("{pid}", str(pid))
    return f"./{path}" if path.startswith("-") else path


def _summarize(path: str) -> None:
    from jitprof.analysis.options import Options
    from jitprof.loading.load import load
    from jitprof.reports.views.summary import summary

    with working_on("Reading the recording"):
        report = summary(load(path), Options())
    show(report)


def _parser() -> Parser:
    parser = sampling_parser(
        "attach",
        "Record a running process, and leave it as it was.",
        "how long to record (default: until Ctrl-C, or the process ends)",
    )
    add = parser.add_argument
    purpose = "the recording; {pid} and {host} are filled in (default: attach.PID.jitprof)"
    add("-o", "--output", metavar="FILE", help=purpose)
    add("--memory", action="store_true", help="sample allocations too")
    add("--no-source", action="store_true", help="keep source text out of the recording")
    add("-q", "--quiet", action="store_true", help="print no summary")
    return parser
