"""The tables that the threads of a Firefox profile share."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jitprof.base.paths import base_name
from jitprof.errors import printable
from jitprof.model.profile import Frame, Stack
from jitprof.reports.exports.inlining import is_inlined_into
from jitprof.reports.exports.names import line_of, name_of
from jitprof.reports.html.numbering import Numbers

# The viewer takes the first grey one for the default, and knows "Idle" by its name.
_COLOURS = {
    "Other": "grey",
    "Python": "blue",
    "JIT": "green",
    "Native": "orange",
    "Virtual": "lightblue",
    "Compiler": "purple",
    "GIL": "red",
    "Idle": "transparent",
}
CATEGORIES = {name: number for number, name in enumerate(_COLOURS)}
_OF_KIND = {"python": "Python", "jit": "JIT", "native": "Native", "virtual": "Virtual"}
_OF_WAIT = {"idle": "Idle", "gil": "GIL"}
_NO_LIBRARY = "generated code"
_RESOURCE_IS_A_LIBRARY = 1


class _Frame(NamedTuple):
    function: int
    line: int | None
    category: int
    subcategory: int = 0
    inline_depth: int = 0
    symbol: int | None = None
    """What it was inlined into."""


class Tables:
    def __init__(self) -> None:
        self.strings: Numbers[str] = Numbers()
        self._libraries: Numbers[str] = Numbers()
        self._sources: Numbers[str] = Numbers()
        self._symbols: Numbers[tuple[int, int]] = Numbers()
        self._functions: Numbers[tuple[int, bool, int, int | None, int | None]] = Numbers()
        self._frames: Numbers[_Frame] = Numbers()
        self._nodes: Numbers[tuple[int | None, int]] = Numbers()
        self._subcategories = [Numbers({"Other": 0}) for _ in CATEGORIES]
        # Stacks share their frames, whose ids are far cheaper to hash than their fields.
        self._known: dict[int, tuple[int, _Frame, Frame]] = {}

    def node_of(self, stack: Stack, is_wait: bool) -> int | None:
        """The innermost frame, whose category colours the timeline, also tells the state."""
        node, depth, frames, last = None, 0, stack.frames, len(stack.frames) - 1
        for at, frame in enumerate(frames):
            number, row, _ = self._known.get(id(frame)) or self._meet(frame)
            is_inlined = frame.inlined and at and is_inlined_into(frame, frames[at - 1])
            depth = depth + 1 if is_inlined else 0
            if depth:
                row = _Frame(*row[:4], depth, self._symbol(frames[at - depth]))
            if at == last:
                row = self._in_state(row, stack.state, is_wait)
            node = self._nodes[node, self._frames[row] if depth or at == last else number]
        return node

    def categories(self) -> list[dict[str, object]]:
        return [
            {"name": name, "color": colour, "subcategories": list(subcategories)}
            for (name, colour), subcategories in zip(
                _COLOURS.items(), self._subcategories, strict=True
            )
        ]

    def libraries(self) -> list[dict[str, object]]:
        return [
            {"name": base_name(path), "path": path, "breakpadId": "", "codeId": None}
            | {"debugName": base_name(path), "debugPath": path, "arch": None}
            for path in self._libraries
        ]

    def shared(self) -> dict[str, object]:
        strings = self.strings
        resources = [(at, strings[base_name(path)]) for path, at in self._libraries.items()]
        symbols = [(*symbol, at) for symbol, at in self._symbols.items()]
        return {
            "stackTable": table(("prefix", "frame"), self._nodes),
            "frameTable": table(
                ("func", "line", "category", "subcategory", "inlineDepth", "nativeSymbol"),
                self._frames,
                address=-1,
                innerWindowID=0,
                column=None,
            ),
            "funcTable": table(
                ("name", "isJS", "resource", "source", "lineNumber"),
                self._functions,
                relevantForJS=False,
                columnNumber=None,
            ),
            "resourceTable": table(
                ("lib", "name"), resources, type=_RESOURCE_IS_A_LIBRARY, host=None
            ),
            "nativeSymbols": table(("libIndex", "name", "address"), symbols, functionSize=None),
            "sources": table(("filename",), [(strings[file],) for file in self._sources], id=None),
            "stringArray": list(strings),
        }

    def _meet(self, frame: Frame) -> tuple[int, _Frame, Frame]:
        function = self._functions[
            self.strings[name_of(frame)],
            frame.kind != "native",  # so the viewer's "JavaScript" filter hides the native frames
            self._libraries[printable(frame.library)] if frame.library else -1,
            self._sources[printable(frame.file)] if frame.file else None,
            line_of(frame.first_line) or None,
        ]
        category = CATEGORIES[_OF_KIND.get(frame.kind, "Other")]
        row = _Frame(function, line_of(frame.line) or None, category)
        self._known[id(frame)] = self._frames[row], row, frame
        return self._known[id(frame)]

    def _symbol(self, frame: Frame) -> int:
        library = self._libraries[printable(frame.library or _NO_LIBRARY)]
        return self._symbols[library, self.strings[name_of(frame)]]

    def _in_state(self, row: _Frame, state: str, is_wait: bool) -> _Frame:
        category = row.category
        if is_wait or state == "compiler":
            category = CATEGORIES[_OF_WAIT.get(state, "Compiler")]
        subcategory = self._subcategories[category][printable(state) or "Other"]
        return row._replace(category=category, subcategory=subcategory)


def table(
    names: Sequence[str], rows: Iterable[Sequence[object]], **constants: object
) -> dict[str, object]:
    """Rows as the format has them: an array for each column."""
    listed = list(rows)
    columns = {name: [row[at] for row in listed] for at, name in enumerate(names)}
    filled = {name: [value] * len(listed) for name, value in constants.items()}
    return {**columns, **filled, "length": len(listed)}
