"""The views by name, and the two ways to write one.

A view is a pure function from a profile to a frozen dataclass that can draw itself. The fields of
that dataclass are the view's JSON, so they are a promise: see docs/commands.md.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from importlib import import_module
from typing import Any, Protocol, TextIO

from rich.text import Text

from jitprof.analysis.options import Options
from jitprof.base.margins import Margins
from jitprof.model.profile import Profile, Unit
from jitprof.reports.layout import BARS_IN_ASCII

_JSON_VERSION = 1


class Report(Protocol):
    def draw(self, width: int | None) -> Iterator[Text]:
        """The lines to show. With no `width`, no name is cut."""


View = Callable[[Profile, Options], Report]


def _imported_on_use(name: str) -> View:
    """Each is the function of its name in the module of its name, and some are slow to import."""

    def view(profile: Profile, options: Options) -> Report:
        module = import_module(f"{__package__}.{name}")
        report: Report = getattr(module, _FUNCTIONS.get(name, name))(profile, options)
        return report

    return view


_FUNCTIONS = {"compile": "compiles"}
_NAMES = (
    *("summary", "flat", "tree", "callers", "compile", "findings"),
    *("parallel", "threads", "processes", "lines", "virtual", "memory"),
)
VIEWS = {name: _imported_on_use(name) for name in _NAMES}


def write_text(report: Report, stream: TextIO) -> None:
    """Draw a report: in colour and cut to its width for a terminal, plain and whole otherwise."""
    console = None
    if stream.isatty():
        from rich.console import Console  # slow to import

        console = Console(file=stream)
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
    import json

    def as_object(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {
            key.replace("seconds", unit): value._asdict() if isinstance(value, Margins) else value
            for key, value in fields
            if key != "unit" and not key.startswith("_")
        }

    head = {"version": _JSON_VERSION, "view": view} | ({"unit": unit} if unit != "seconds" else {})
    stream.write(json.dumps(head | asdict(report, dict_factory=as_object), indent=2) + "\n")
