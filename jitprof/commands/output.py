"""Where commands write."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TextIO

from jitprof.errors import warn_once, writing

if TYPE_CHECKING:
    from jitprof.analysis.options import Options
    from jitprof.model.profile import Profile, Unit

_STDOUT = 1


@contextmanager
def open_output() -> Iterator[TextIO]:
    """Stdout, opened so that any name can be written and a failure is one line."""
    with writing("to stdout"):
        # Not sys.stdout itself: Python would retry a failed write as it exits, and complain.
        encoding, errors = getattr(sys.stdout, "encoding", None), "backslashreplace"
        try:
            with open(_STDOUT, "w", encoding=encoding, errors=errors, closefd=False) as stream:
                yield stream
        except OSError as error:
            if sys.platform == "win32" and error.errno == errno.EINVAL:
                raise BrokenPipeError from error  # which is how Windows reports a closed pipe
            raise


def show(report: Any, json_view: str | None = None, unit: "Unit" = "seconds") -> None:
    """Draw a report on stdout or, given the name of its view, print it as JSON."""
    from jitprof.reports.views.by_name import write_json, write_text  # `export` needs no views

    with open_output() as stream:
        if json_view:
            write_json(json_view, report, stream, unit)
        else:
            write_text(report, stream)


def show_notes(profile: "Profile", options: "Options", are_in_report: bool = False) -> None:
    """Say on stderr what a reader must know. The report may have those on `profile` already."""
    from jitprof.analysis.notes import notes_on  # some commands read no profile

    for note in *([] if are_in_report else notes_on(profile)), *options.notes(profile):
        warn_once(note)
