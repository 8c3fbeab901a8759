"""The tables that the threads of a Firefox profile share."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from jitprof.base.numbering import Numbers
from jitprof.base.paths import base_name
from jitprof.errors import printable
from jitprof.model.call_tree import Base, CallTree
from jitprof.model.stacks import Frame, Stack
from jitprof.reports.exports.names import line_of, name_of
from jitprof.reports.passes import MachineFrame, as_machine_frames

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
        self._stacks = CallTree[_Frame]()
        """A frame's row is one less than its number here, and so is a stack's."""
        self._subcategories = [Numbers({"Other": 0}) for _ in CATEGORIES]
        self._plain_row, self._in_state = cache(self._add_frame), cache(self._with_state)
        self._machine_frames = CallTree[MachineFrame]()
        self._grouped = cache(lambda tree: as_machine_frames(tree, self._machine_frames))
        self._rows = cache(self._rows_of)
        self._callers = self._machine_frames.transduce(
            self._stacks, None, lambda _, frames: (None, Base.CALLER, self._rows(frames))
        ).nodes

    def node_of(self, stack: Stack, is_wait: bool) -> int:
        """Its row in the stack table. The leaf colours the timeline, so it has the state."""
        grouped, node = self._machine_frames, self._grouped(stack._tree)[stack._node]
        *hosts, leaf = self._rows(grouped.frames[node])
        rows = *hosts, self._in_state(leaf, stack.state, is_wait)
        return self._stacks.add(rows, self._callers[grouped.parents[node]]) - 1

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
        parents, numbers = self._stacks.columns()
        return {
            "stackTable": {
                "prefix": [parent - 1 if parent else None for parent in parents[1:]],
                "frame": [number - 1 for number in numbers[1:]],
                "length": len(parents) - 1,
            },
            "frameTable": table(
                ("func", "line", "category", "subcategory", "inlineDepth", "nativeSymbol"),
                self._stacks.distinct_frames,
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

    def _rows_of(self, frames: MachineFrame) -> list[_Frame]:
        host, *calls = map(self._plain_row, frames)
        symbol = self._symbol(frames[0]) if calls else None
        inlined = (
            x._replace(inline_depth=depth, symbol=symbol) for depth, x in enumerate(calls, 1)
        )
        return [host, *inlined]

    def _add_frame(self, frame: Frame) -> _Frame:
        function = self._functions[
            self.strings[name_of(frame)],
            frame.kind != "native",  # so the viewer's "JavaScript" filter hides the native frames
            self._libraries[printable(frame.library)] if frame.library else -1,
            self._sources[printable(frame.file)] if frame.file else None,
            line_of(frame.first_line) or None,
        ]
        category = CATEGORIES[_OF_KIND.get(frame.kind, "Other")]
        return _Frame(function, line_of(frame.line) or None, category)

    def _symbol(self, frame: Frame) -> int:
        library = self._libraries[printable(frame.library or _NO_LIBRARY)]
        return self._symbols[library, self.strings[name_of(frame)]]

    def _with_state(self, row: _Frame, state: str, is_wait: bool) -> _Frame:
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
