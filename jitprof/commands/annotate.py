"""`jitprof annotate`: a recording's source or machine code, with the share of each line."""

import os

from jitprof.analysis.options import EVERY_PACKAGE, Options
from jitprof.base.argument_parser import Parser
from jitprof.commands.output import show, show_notes
from jitprof.commands.parsing import (
    AddFiles,
    add_packages,
    add_selection,
    positive_count,
    selection_of,
)
from jitprof.commands.progress import working_on
from jitprof.loading.load import load
from jitprof.recording.family import is_recording
from jitprof.reports.annotate.asm import annotate_asm
from jitprof.reports.annotate.source import annotate
from jitprof.reports.views.by_name import Report


def main(arguments: list[str]) -> None:
    flags = _parser().parse_intermixed_args(arguments)
    files, function = _files_and_function(flags.words)
    options = Options(
        abridged=not (flags.all or flags.json),
        limit=flags.limit,
        function=function,
        packages=EVERY_PACKAGE if flags.all else tuple(flags.packages),
    )
    with working_on("Annotating"):
        profile = load(*files, **selection_of(flags))
        report: Report = (
            annotate_asm(profile, options)
            if flags.asm
            else annotate(profile, options, flags.signatures)
        )
    view = "asm" if flags.asm else "source"
    show(report, view if flags.json else None, profile.unit)
    show_notes(profile, options)


def _files_and_function(words: list[str]) -> tuple[list[str], str | None]:
    """Whether the last word is a function. A script or a package may have the same name as one."""
    *others, last = words
    is_file = is_recording(last) or (os.path.isfile(last) and not last.isidentifier())
    is_file = is_file or last.endswith(".jitprof")
    return (words, None) if is_file or not others else (others, last)


def _parser() -> Parser:
    parser = Parser(
        prog="jitprof annotate",
        usage="%(prog)s [options] FILE... [FUNCTION]",
        description="Show the hottest functions' source, with each line's share of the time.",
    )
    add = parser.add_argument
    purpose = "recordings, which are merged; then the only function to show"
    add("words", nargs="+", action=AddFiles, metavar="FILE... [FUNCTION]", help=purpose)
    add("--asm", action="store_true", help="show machine code and its loops")
    add("--signatures", action="store_true", help="show each signature of a function apart")
    add("-n", "--limit", metavar="FUNCTIONS", type=positive_count, help="functions to show")
    add("--all", action="store_true", help="show libraries, and cold functions and lines, too")
    add("--json", action="store_true", help="print the annotation as JSON")
    add_packages(parser)
    add_selection(parser)
    return parser
