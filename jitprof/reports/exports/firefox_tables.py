"""The tables that the threads of a Firefox profile share."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from jitprof.base.paths import base_name
from jitprof.errors import printable
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.stacks import Frame, Stack
from jitprof.reports.exports.names import line_of, name_of
from jitprof.reports.passes import Numbers, is_inlined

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


class _Caller(NamedTuple):
    prefix: int | None
    """Its row in the stack table."""
    inline_depth: int = 0
    host: int = ROOT
    """The node of the call tree that it was inlined into, or its own."""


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
        self._plain_row = cache(self._add_frame)
        self._callers = cache(lambda x: x.inherit(_Caller(None), partial(self._add_caller, x)))

    def node_of(self, stack: Stack, is_wait: bool) -> int:
        """Its row in the stack table. The leaf colours the timeline, so it has the state."""
        caller = self._callers(stack._tree)[stack._tree.parents[stack._node]]
        row = self._in_state(self._row(stack._tree, caller, stack._node), stack.state, is_wait)
        return self._nodes[caller.prefix, self._frames[row]]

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

    def _add_caller(self, tree: CallTree[Frame], caller: _Caller, node: int) -> _Caller:
        row = self._row(tree, caller, node)
        prefix = self._nodes[caller.prefix, self._frames[row]]
        return _Caller(prefix, row.inline_depth, caller.host if row.inline_depth else node)

    def _row(self, tree: CallTree[Frame], caller: _Caller, node: int) -> _Frame:
        row = self._plain_row(tree.frames[node])
        if not is_inlined(tree, node):
            return row
        symbol = self._symbol(tree.frames[caller.host])
        return row._replace(inline_depth=caller.inline_depth + 1, symbol=symbol)

    def _add_frame(self, frame: Frame) -> _Frame:
        function = self._functions[
            self.strings[name_of(frame)],
            frame.kind != "native",  # so the viewer's "JavaScript" filter hides the native frames
            self._libraries[printable(frame.library)] if frame.library else -1,
            self._sources[printable(frame.file)] if frame.file else None,
            line_of(frame.first_line) or None,
        ]
        category = CATEGORIES[_OF_KIND.get(frame.kind, "Other")]
        row = _Frame(function, line_of(frame.line) or None, category)
        self._frames[row]
        return row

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
