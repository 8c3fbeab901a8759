"""One region's annotated machine code, and how it is drawn."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from jitprof.analysis.places import place
from jitprof.base.wording import counted
from jitprof.reports.annotate import layout
from jitprof.reports.layout import percent, text
from jitprof.reports.shares import TimedFunction, WithShares

_MNEMONIC = re.compile(r"^((lock|rep\w*|notrack|bnd) )*\S+")
_MNEMONIC_WIDTH = 12


@dataclass(frozen=True)
class Origin:
    """The user's line that some instructions come from."""

    name: str
    file: str | None
    line: int
    text: str | None


@dataclass(frozen=True)
class AnnotatedLoop:
    header: int
    parent: int | None
    """An index into the same list."""
    vector_bits: int
    lanes: int | None
    scalable: bool
    """True for scalable vectors, where those two are only minimums."""
    label: str
    total_seconds: float
    """With its inner loops and its calls."""
    run_total_seconds: float


@dataclass(frozen=True)
class AnnotatedInstruction:
    offset: int
    size: int
    text: str
    origin: int | None
    loop: int | None
    self_seconds: float
    total_seconds: float
    run_self_seconds: float
    run_total_seconds: float
    elided: bool


@dataclass(frozen=True)
class AnnotatedCode(TimedFunction):
    signature: str | None
    note: str | None
    origins: Sequence[Origin]
    loops: Sequence[AnnotatedLoop]
    instructions: Sequence[AnnotatedInstruction]

    def draw(self, view: WithShares, width: int | None) -> Iterator[Text]:
        # That is more than the function's self time, if others were inlined into it.
        yield layout.heading(self, self.signature, view, "in this code")
        yield from layout.note_lines(self.note)
        if self.instructions:
            yield from (
                layout.fitted(line, width)
                for line in _Drawing(self, view.run_seconds, width).lines()
            )


class _Drawing:
    """Each level of loops has a column in the margin: `,` opens a loop and `'` closes it."""

    def __init__(self, code: AnnotatedCode, seconds: float, width: int | None) -> None:
        self._code, self._seconds, self._is_terminal = code, seconds, width is not None
        self._nests: dict[int | None, tuple[int, ...]] = {None: ()}
        for index, loop in enumerate(code.loops):
            self._nests[index] = (*self._nests[loop.parent], index)
        shown = [each for each in code.instructions if not each.elided]
        self._last = {loop: each.offset for each in shown for loop in self._nests[each.loop]}
        self._depth = max((len(self._nests[each.loop]) for each in shown), default=0)
        self._digits = max(len("offset"), len(hex(code.instructions[-1].offset)))
        self._opened: set[int] = set()
        self._sources: dict[int, Text] = {}

    def lines(self) -> Iterator[Text]:
        yield layout.share_titles() + text(f"  {'offset':>{self._digits}}", "dim")
        for is_elided, group in groupby(self._code.instructions, lambda each: each.elided):
            run = list(group)
            yield from [self._elision(run)] if is_elided else self._rows(run)

    def _rows(self, instructions: Sequence[AnnotatedInstruction]) -> Iterator[Text]:
        origin = None
        for each in instructions:
            nest = self._nests[each.loop]
            for depth, loop in enumerate(nest):
                if loop not in self._opened:
                    self._opened.add(loop)
                    origin = None
                    yield self._loop_title(nest[: depth + 1])
            if each.origin not in (origin, None):
                yield self._row(self._margin(nest), self._source(each.origin or 0))
                origin = each.origin
            body = text("    " + _MNEMONIC.sub(_padded, each.text))
            if not each.run_total_seconds:
                body.stylize("dim")
            margin = self._margin(nest, each.offset)
            yield self._row(
                margin, body, hex(each.offset), each.run_self_seconds, each.run_total_seconds
            )

    def _loop_title(self, nest: Sequence[int]) -> Text:
        loop = self._code.loops[nest[-1]]
        rule = ("| " * (len(nest) - 1) + ",").ljust(2 * self._depth - 1, "-")
        share = (
            f", {percent(loop.run_total_seconds, self._seconds)}" if loop.run_total_seconds else ""
        )
        return self._row(text(f"{rule}-", "cyan"), text(f" {loop.label}{share}", "bold cyan"))

    def _margin(self, nest: Sequence[int], offset: int | None = None) -> Text:
        marks = "".join("' " if self._last[loop] == offset else "| " for loop in nest)
        return text(marks.ljust(2 * self._depth), "cyan")

    def _source(self, index: int) -> Text:
        if index not in self._sources:
            origin = self._code.origins[index]
            (source,) = layout.source_lines(
                [(origin.text or "").strip()], origin.file, self._is_terminal
            )
            is_same_file = origin.file == self._code.file and origin.text is not None
            where = str(origin.line) if is_same_file else place(origin.file, origin.line, None)
            is_own = self._code.name == origin.name
            self._sources[index] = Text.assemble(
                text(f"{where or origin.line}: ", "bold"),
                source,
                text("" if is_own else f"   (in {origin.name})", "dim italic"),
            )
        return self._sources[index]

    def _elision(self, instructions: Sequence[AnnotatedInstruction]) -> Text:
        own = sum(each.run_self_seconds for each in instructions)
        total = sum(each.run_total_seconds for each in instructions)
        start = instructions[0]
        nest = self._nests[start.loop]
        running = [
            each for each in nest if each in self._opened and self._last[each] > start.offset
        ]
        body = text(f"    {counted(len(instructions), 'cold instruction')}", "dim italic")
        return self._row(self._margin(running), body, "...", own, total)

    def _row(
        self, margin: Text, body: Text, offset: str = "", own: float = 0, total: float = 0
    ) -> Text:
        shares = layout.shares(own, total, self._code.run_total_seconds, self._seconds)
        return Text.assemble(shares, text(f"  {offset:>{self._digits}}  ", "dim"), margin, body)


def _padded(mnemonic: re.Match[str]) -> str:
    return mnemonic[0].ljust(_MNEMONIC_WIDTH)
