"""The views by name, and the two ways to write one.

A view is a pure function from a profile to a frozen dataclass that can draw itself. The fields of
that dataclass are the view's JSON, so they are a promise: see docs/commands.md.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any, Protocol, TextIO

from rich.console import Console
from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.base.margins import Margins
from jitprof.model.profile import Profile, Unit
from jitprof.reports.layout import BARS_IN_ASCII
from jitprof.reports.views.callers import callers
from jitprof.reports.views.compile import compiles
from jitprof.reports.views.findings import findings
from jitprof.reports.views.flat import flat
from jitprof.reports.views.lines import lines
from jitprof.reports.views.memory import memory
from jitprof.reports.views.parallel import parallel
from jitprof.reports.views.processes import processes
from jitprof.reports.views.summary import summary
from jitprof.reports.views.threads import threads
from jitprof.reports.views.tree import tree
from jitprof.reports.views.virtual import virtual

_JSON_VERSION = 1


class Report(Protocol):
    def draw(self, width: int | None) -> Iterator[Text]:
        """The lines to show. With no `width`, no name is cut."""


VIEWS: dict[str, Callable[[Profile, Options], Report]] = {
    "summary": summary,
    "flat": flat,
    "tree": tree,
    "callers": callers,
    "compile": compiles,
    "findings": findings,
    "parallel": parallel,
    "threads": threads,
    "processes": processes,
    "lines": lines,
    "virtual": virtual,
    "memory": memory,
}


def write_text(report: Report, stream: TextIO) -> None:
    """Draw a report: in colour and cut to its width for a terminal, plain and whole otherwise."""
    console = Console(file=stream) if stream.isatty() else None
    has_bars = (getattr(stream, "encoding", None) or "utf").lower().startswith("utf")
    for line in report.draw(console.width if console else None):
        if not has_bars:
            line.plain = line.plain.translate(BARS_IN_ASCII)
        if console:
            console.print(line, soft_wrap=True)
        else:
            stream.write(f"{line.plain}\n")


def write_json(view: str, report: Any, stream: TextIO, unit: Unit = "seconds") -> None:
    """Write the fields of a dataclass. With counts, "count" replaces "seconds" in every key."""

    def as_object(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {
            key.replace("seconds", unit): value._asdict() if isinstance(value, Margins) else value
            for key, value in fields
            if key != "unit" and not key.startswith("_")
        }

    head = {"version": _JSON_VERSION, "view": view} | ({"unit": unit} if unit != "seconds" else {})
    stream.write(json.dumps(head | asdict(report, dict_factory=as_object), indent=2) + "\n")
