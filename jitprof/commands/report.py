"""`jitprof report`: one view of some recordings, drawn or as JSON."""

from jitprof.analysis.options import Options
from jitprof.base.argument_parser import Parser
from jitprof.commands.output import show, show_notes
from jitprof.commands.parsing import add_recordings, positive_count, selection_of
from jitprof.commands.progress import working_on
from jitprof.loading.load import load
from jitprof.reports.views.by_name import VIEWS


def main(arguments: list[str]) -> None:
    parser = _parser()
    flags = parser.parse_intermixed_args(arguments)
    view = flags.view or ("summary" if flags.function is None else "callers")
    if flags.function is not None and view != "callers":
        parser.error(f"--function goes with --view callers, not {view}")
    options = Options(
        folded=not flags.all,
        abridged=not (flags.all or flags.json),
        limit=flags.limit,
        function=flags.function,
        by_process=flags.by_process,
        packages=tuple(flags.packages),
    )

    with working_on("Reading"):
        profile = load(*flags.files, **selection_of(flags))
        report = VIEWS[view](profile, options)
    show(report, view if flags.json else None, profile.unit)
    show_notes(profile, options, are_in_report=view == "summary")


def _parser() -> Parser:
    parser = Parser(prog="jitprof report", description="Show recordings.")
    parser.add_argument("--view", choices=list(VIEWS), help="what to show (default: summary)")
    parser.add_argument("--function", metavar="NAME", help="show the callers of this function")
    parser.add_argument("-n", "--limit", metavar="ROWS", type=positive_count, help="rows to show")
    parser.add_argument("--json", action="store_true", help="print the view as JSON")
    add_recordings(parser)
    return parser
