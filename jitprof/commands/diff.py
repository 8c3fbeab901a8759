"""`jitprof diff`: what got slower or faster."""

import argparse
from dataclasses import dataclass

from jitprof.analysis.comparison.compare import comparison_of
from jitprof.analysis.comparison.flame import matched_sides
from jitprof.analysis.comparison.gate import Judgement, judge
from jitprof.analysis.comparison.result import Comparison
from jitprof.analysis.comparison.sides import runs_in
from jitprof.analysis.comparison.tallies import Tallies
from jitprof.analysis.options import Options
from jitprof.base.argument_parser import Parser
from jitprof.commands.output import show
from jitprof.commands.parsing import AddFiles, positive_count, real_number
from jitprof.commands.progress import working_on
from jitprof.commands.saving import check_output, save
from jitprof.errors import UsageError, warn_once
from jitprof.reports.html.page import comparison_page
from jitprof.reports.views.comparison import ComparisonView

_DEFAULT_ROWS = 15
_STATUSES = {None: 0, "pass": 0, "fail": 1, "undecided": 3}


@dataclass(frozen=True)
class _Judged(Judgement, Comparison):
    """The fields of both are the JSON."""


def main(arguments: list[str]) -> int:
    parser = _parser()
    flags = parser.parse_intermixed_args(arguments)
    old, new = _sides(flags, parser)
    if flags.html is not None:
        check_output(flags.html, [*old, *new], "--html", flags.force)

    with working_on("Comparing"):
        tallies = Tallies(runs_in(old), runs_in(new), folded=not flags.all)
        if flags.fail_over is None:
            comparison, judgement = comparison_of(tallies, flags.absolute), Judgement()
        else:
            _check_samples(tallies)
            comparison, judgement = judge(tallies, flags.fail_over, flags.absolute)
    if flags.html is not None:
        _write_page(flags.html, tallies, comparison, f"{_named(old)} against {_named(new)}")
    options = Options(abridged=not (flags.all or flags.json), limit=flags.limit)
    shown = comparison.abridged(options.rows(_DEFAULT_ROWS))
    if flags.json:
        show(_Judged(**vars(shown), **vars(judgement)), "diff", shown.total.unit)
    else:
        show(ComparisonView(shown))
    for change in judgement.failures:
        warn_once(f"over {flags.fail_over:g}%: {change}")
    for reason in (*judgement.undecided, *judgement.advice):
        warn_once(f"undecided at {flags.fail_over:g}%: {reason}")
    return _STATUSES[judgement.verdict]


def _parser() -> Parser:
    parser = Parser(
        prog="jitprof diff",
        usage="%(prog)s [options] OLD NEW\n       %(prog)s [options] --old FILE... --new FILE...",
        description="Show what got slower or faster, by function and by line.",
    )
    add = parser.add_argument
    add("sides", nargs="*", metavar="OLD NEW", help="each a recording, or a folder of repeats")
    for side in ("old", "new"):
        add(f"--{side}", nargs="+", action=AddFiles, metavar="FILE", help=f"the {side} runs")
    add(
        "--fail-over",
        metavar="PERCENT",
        type=real_number("a percentage from 0 up", unit="%"),
        help="exit with 1 if a hot function or the total grew by more, and with 3 if undecided",
    )
    add("--absolute", action="store_true", help="assume that the machine's speed never changes")
    add("--json", action="store_true", help="print the comparison as JSON")
    add("--html", metavar="FILE", help="also write a differential flame graph")
    add("--force", action="store_true", help="replace that FILE even if it is not an export")
    add("-n", "--limit", metavar="ROWS", type=positive_count, help="rows to show")
    add("--all", action="store_true", help="fold nothing away: native code keeps its own time")
    return parser


def _sides(flags: argparse.Namespace, parser: Parser) -> tuple[list[str], list[str]]:
    if len(flags.sides) == 2 and not (flags.old or flags.new):
        return flags.sides[:1], flags.sides[1:]
    if flags.sides or not (flags.old and flags.new):
        parser.error("name OLD and NEW, or give several files a side with --old and --new")
    return flags.old, flags.new


def _check_samples(tallies: Tallies) -> None:
    """An empty recording would pass every gate."""
    for profile in tallies.originals:
        if not profile.samples:
            path = profile._runs[0].path if profile._runs else "a recording"
            raise UsageError(f"{path} has no samples, so --fail-over has nothing to judge")


def _write_page(path: str, tallies: Tallies, comparison: Comparison, title: str) -> None:
    notes = ["Times are as measured, with noise and drift left in.", *comparison.warnings]
    with working_on("Drawing"):
        page = comparison_page(*matched_sides(tallies), title, notes)
    save(path, page.encode(), [run.path for each in tallies.originals for run in each._runs])


def _named(paths: list[str]) -> str:
    return paths[0] + f" and {len(paths) - 1} more" * (len(paths) > 1)
