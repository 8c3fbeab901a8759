"""`jitprof tune`: run a program once, and try rewrites of its hot kernels."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from jitprof.base.argument_parser import Parser
from jitprof.commands.launch.flags import split_at_program
from jitprof.commands.launch.program import identify
from jitprof.commands.output import show
from jitprof.commands.parsing import real_number
from jitprof.commands.saving import check_output, save
from jitprof.errors import FileAccessError, UsageError, warn_once
from jitprof.reports.layout import shell_word, text
from jitprof.tuning.api import require_packages
from jitprof.tuning.result import Tuning

if TYPE_CHECKING:
    from jitprof.tuning.subject import Subject

_LEAST_SHARE, _MOST_KERNELS = 0.1, 3
_WITH_VALUES = ("--function", "--tolerance", "--patch", "--html")


@dataclass(frozen=True)
class Tunings:
    """Its fields are the JSON of `jitprof tune`."""

    kernels: Sequence[Tuning]
    patch: str
    patch_file: str | None

    def draw(self, width: int | None) -> Iterator[Text]:
        for each in self.kernels:
            yield Text()
            yield from each.draw(width)
        if self.patch and self.patch_file:
            yield Text.assemble(
                "\nNext: ", text(f"git apply {shell_word(self.patch_file)}", "bold")
            )
        elif self.patch:
            yield Text()
            for line in self.patch.splitlines():
                yield text(
                    line.expandtabs(4), {"+": "green", "-": "red", "@": "dim"}.get(line[:1], "")
                )
            yield text("--patch FILE saves this for git apply.", "dim")


def main(arguments: list[str]) -> None:
    ours, words = split_at_program(arguments, _WITH_VALUES.__contains__)
    flags = _parser().parse_args(ours)
    target = identify(words)
    if target.is_foreign:  # trials import the program's modules beside jitprof's own
        raise UsageError(
            f"cannot tune {target.name}: it runs on {target.python}, in another environment; "
            "install jitprof there, and run it from there"
        )
    words = target.words
    require_packages()
    for flag, path in ("--patch", flags.patch), ("--html", flags.html):
        if path is not None:
            _check_path(path, flag, flags.force)
    if flags.patch and flags.html and os.path.realpath(flags.patch) == os.path.realpath(flags.html):
        raise UsageError(f"--patch and --html both name {flags.html}")
    from jitprof.tuning.children import run_program
    from jitprof.tuning.session import Session

    with tempfile.TemporaryDirectory(prefix="jitprof-") as folder:
        recording = Path(folder, "program.jitprof") if flags.html else None
        program = run_program(words, Path(folder), not flags.json, recording)
        if program.status:
            warn_once(f"the program ended with status {program.status}")
        session = Session(
            program.subjects, Path(folder), program.setting, flags.tolerance, warn_once
        )
        chosen = _chosen(program.subjects, flags.function)
        tunings = [session.tune(at, flags.function, program.seconds) for at in chosen]
        patch = session.patch
        if patch and flags.patch is not None:
            save(flags.patch, patch.encode(errors="surrogateescape"), ())
        elif flags.patch is not None:
            warn_once(f"{flags.patch} was not written, since there is nothing to change")
        if "--- a/../" in patch:
            warn_once("the patch changes a file outside this folder; run tune from one above it")
        try:
            if recording:
                _save_page(flags.html, recording, tunings)
        finally:  # the trials took long, and their result is not to be lost
            result = Tunings(tunings, patch, flags.patch if patch else None)
            show(result, "tune" if flags.json else None)


def _save_page(path: str, recording: Path, tunings: Sequence[Tuning]) -> None:
    from jitprof.analysis.options import Options
    from jitprof.loading.load import load
    from jitprof.reports.html.findings import Fix
    from jitprof.reports.html.page import profile_page

    fixes = [Fix(*(getattr(each, field) for field in Fix._fields)) for each in tunings]
    save(path, profile_page(load(recording), Options(), fixes).encode(), [str(recording)])
    warn_once(f"the report is {path}")


def _chosen(subjects: "Sequence[Subject]", function: str | None) -> list[int]:
    from jitprof.tuning.session import has_name

    if not subjects:
        raise UsageError(
            "the program's own process finished no call of an @njit function from Python"
        )
    if function is None:
        least = _LEAST_SHARE * sum(each.seconds for each in subjects)
        return [at for at, each in enumerate(subjects) if each.seconds >= least or not at][
            :_MOST_KERNELS
        ]
    own = [at for at, each in enumerate(subjects) if has_name(each.name, function)]
    callers = [
        at
        for at, x in enumerate(subjects)
        if any(has_name(y.name, function) for y in x.definitions)
    ]
    if not (own or callers):
        names = [x.name for x in subjects] + [y.name for x in subjects for y in x.definitions]
        raise UsageError(
            f"no kernel called {function} ran; choose from {', '.join(dict.fromkeys(names))}"
        )
    return (own or callers)[:1]


def _check_path(path: str, flag: str, force: bool) -> None:
    """Before the program runs, so that no work is lost."""
    if os.path.isdir(path) or not path or not os.path.isdir(os.path.dirname(path) or os.curdir):
        raise FileAccessError(
            f"cannot write {path or 'an empty path'}: it is no file in an existing folder"
        )
    check_output(path, (), flag, force)


def _parser() -> Parser:
    parser = Parser(
        prog="jitprof tune",
        usage="%(prog)s [options] (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGS...]",
        description="Run a Python program once, then try rewrites of its hot Numba kernels on "
        "their real arguments. The source is never edited.",
    )
    add = parser.add_argument
    add("--function", metavar="NAME", help="tune this kernel, in place of the hottest ones")
    purpose = "how far floats may differ (default: 1e-9, or 8 units in the last place for float32)"
    add("--tolerance", metavar="REL", type=real_number("a relative error from 0 up"), help=purpose)
    add("--patch", metavar="FILE", help="write the best rewrites there, as a diff for git apply")
    add("--html", metavar="FILE", help="write the run's HTML report there, with the measured fixes")
    add("--force", action="store_true", help="let those replace a file that jitprof did not write")
    add("--json", action="store_true", help="print the result as JSON")
    return parser
