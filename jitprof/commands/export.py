"""`jitprof export`: recordings in the formats of other tools."""

import importlib
import os
from collections.abc import Iterable

from jitprof.analysis.options import Options
from jitprof.base.argument_parser import Parser
from jitprof.commands.output import open_output, show_notes
from jitprof.commands.parsing import add_recordings, selection_of
from jitprof.commands.progress import working_on
from jitprof.commands.saving import check_output, pieces_of, save
from jitprof.errors import UsageError
from jitprof.loading.load import load

# Each is a module of `jitprof.reports.exports`, and is imported only when it is chosen.
_FORMATS = {
    "folded": "one line per stack, for flame graphs",
    "firefox": "threads on a timeline, for profiler.firefox.com",
    "html": "the whole report as one offline page",
    "pprof": "for go tool pprof",
    "pstats": "for Python's pstats and its viewers",
    "speedscope": "each thread in time order, for speedscope.app",
}
_FOR_TERMINALS = ("folded",)


def main(arguments: list[str]) -> None:
    flags = _parser().parse_intermixed_args(arguments)
    path = None if flags.output == "-" else flags.output
    if path is not None:
        check_output(path, flags.files, force=flags.force)
    if path is None and flags.format not in _FOR_TERMINALS and os.isatty(1):
        raise UsageError(f"{flags.format} is not for a terminal; name a file with -o")

    with working_on("Reading"):
        profile = load(*flags.files, **selection_of(flags))
    options = Options(
        folded=not flags.all, by_process=flags.by_process, packages=tuple(flags.packages)
    )
    with working_on(f"Converting to {flags.format}"):
        module = importlib.import_module(f"jitprof.reports.exports.{flags.format}")
        data: bytes | Iterable[bytes] = module.export(profile, options)
    if path is None:
        with open_output() as stream:
            stream.buffer.writelines(pieces_of(data))
    else:
        inputs = [run.path for run in profile._runs]  # children's recordings too
        check_output(path, inputs, force=flags.force)
        save(path, data, made_from=inputs)
    show_notes(profile, options)


def _parser() -> Parser:
    parser = Parser(prog="jitprof export", description="Convert recordings for other tools.")
    parser.add_argument(
        "-f",
        "--format",
        required=True,
        choices=list(_FORMATS),
        help="; ".join(f"{name}: {purpose}" for name, purpose in _FORMATS.items()),
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="the file to write (default: stdout)")
    parser.add_argument(
        "--force", action="store_true", help="replace OUT even if it is not an earlier export"
    )
    add_recordings(parser)
    return parser
