"""`jitprof dump`: what a running process is doing at this moment."""

from functools import partial

from jitprof.analysis.options import EVERY_PACKAGE, Options
from jitprof.base.argument_parser import Parser
from jitprof.commands.output import show
from jitprof.commands.parsing import ALL_HELP, positive_count, process_id
from jitprof.live import client
from jitprof.live.errors import NotListeningError, UnreachableError
from jitprof.live.injection.client import can_inject
from jitprof.live.remote_source import RemoteSource
from jitprof.live.transport import program_behind
from jitprof.loading.load import profile_of
from jitprof.recording.contents import parse
from jitprof.reports.views.by_name import Report
from jitprof.reports.views.dump import dump, memory_dump


def main(arguments: list[str]) -> None:
    parser = _parser()
    flags = parser.parse_args(arguments)
    if flags.limit and not flags.memory:
        parser.error("--limit goes with --memory")
    options = Options(
        folded=not flags.all,
        abridged=not (flags.all or flags.json),
        limit=flags.limit,
        packages=EVERY_PACKAGE,  # a dump is to show exactly where a thread is
    )
    view, make = ("holders", _allocations) if flags.memory else ("dump", _stacks)
    try:
        report = make(program_behind(flags.pid), options)
    except NotListeningError as error:
        if not can_inject(flags.pid):
            raise
        # Injection waits until the main thread has moved on, so it would show another moment.
        others = "`jitprof attach --memory`" if flags.memory else "`jitprof top` and `attach`"
        raise UnreachableError(f"{error}; {others} can reach it as it is") from None
    show(report, view if flags.json else None)


def _stacks(pid: int, options: Options) -> Report:
    # Stacks first, or they would show the sections' callbacks.
    recording, sections = client.thread_dump(pid), client.sections(pid)
    name = f"process {pid}"
    profile = profile_of([(name, recording)])
    text_of = partial(RemoteSource(pid).text_of, parse(recording, name))
    return dump(profile, options, sections, text_of)


def _allocations(pid: int, options: Options) -> Report:
    recording, sections = client.heap_dump(pid), client.sections(pid)
    return memory_dump(profile_of([(f"process {pid}", recording)]), options, sections)


def _parser() -> Parser:
    parser = Parser(prog="jitprof dump", description="Show a running process's stacks.")
    add = parser.add_argument
    add("pid", metavar="PID", type=process_id, help="a process that listens")
    add("--memory", action="store_true", help="show its live allocations instead")
    add("-n", "--limit", metavar="ROWS", type=positive_count, help="allocation sites to show")
    add("--json", action="store_true", help="print it as JSON")
    add("--all", action="store_true", help=ALL_HELP)
    return parser
