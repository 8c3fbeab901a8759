"""The frames of a region's instructions, from the source map of its object."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from jitprof.base.labels import Label
from jitprof.base.paths import base_name, is_same_file
from jitprof.binary.demangle import demangled
from jitprof.model.stacks import Frame
from jitprof.recording.contents import GeneratedCode
from jitprof.symbols.neighbours import Neighbours
from jitprof.symbols.source_map import Scope, SourceFunction, SourceLine, SourceMap

# The files of functions that have no source. Glue is plumbing too.
_GLUE, _GENERATED = "<glue>", "<generated>"
_UNDESCRIBED = Scope(SourceFunction(None, None, None, None), None, SourceLine(None, 0))


class _Call(NamedTuple):
    scope: Scope
    at: SourceLine


class SourceFrames:
    """The function, the inlined calls and the lines at each offset of one region."""

    def __init__(
        self,
        region: GeneratedCode,
        source: SourceMap,
        labels: Mapping[str, Label],
        code: bytes,
        architecture: str,
    ) -> None:
        """`labels` has, by symbol, the functions that a runtime has named and placed."""
        self._region, self._source, self._labels = region, source, labels
        self._neighbours = Neighbours(source.lines.starts, region.address, code, architecture)

    def at(self, offset: int) -> list[Frame]:
        """Outermost first. Empty if the line table does not cover the offset."""
        address = self._region.address + offset
        frames: list[Frame] = []
        # A call from a wrapper is the function's own call, whatever LLVM has made of it.
        inlined = False
        calls = self._with_lines(self._calls_at(address), address)
        for call in calls:
            frames += self._frames_of(call, inlined)
            inlined = inlined or _has_source(call.scope)
        if calls[1:] and self._is_inlining_loop(calls[0].scope):
            frames[0] = replace(frames[0], plumbing=True)
        return frames

    def _calls_at(self, address: int) -> list[_Call]:
        at = self._source.lines.at(address)
        if at is None or not 0 <= address - self._region.address < self._region.size:
            return []
        calls = []
        scope: Scope | None = self._source.scopes.at(address) or _UNDESCRIBED
        while scope:
            calls.append(_Call(scope, at))
            at, scope = scope.call, scope.caller
        return calls[::-1]

    def _with_lines(self, calls: list[_Call], address: int) -> list[_Call]:
        """Fills in each missing line from a neighbour that is in the same call."""
        if len(calls) == 1 and self._is_inlining_loop(calls[0].scope):
            served = (each for each in self._calls_near(address) if each[1:] and _has_line(each[1]))
            calls = next(served, calls)[:2]
        for depth, call in enumerate(calls):
            if _has_source(call.scope) and not _has_line(call):
                others = (each[depth] for each in self._calls_near(address) if each[depth:])
                same = (each for each in others if each.scope is call.scope and _has_line(each))
                calls[depth] = next(same, call)
        return calls

    def _calls_near(self, address: int) -> Iterator[list[_Call]]:
        return map(self._calls_at, self._neighbours.of(address))

    def _is_inlining_loop(self, scope: Scope) -> bool:
        """A ufunc's loop that never calls its kernel has the kernel's label, and does its work."""
        function = scope.function
        is_renamed = function.name != self._region.label.name
        return scope.caller is None and function.file == _GENERATED and is_renamed

    def _frames_of(self, call: _Call, inlined: bool) -> list[Frame]:
        function, (file, line) = call.scope.function, call.at
        if not _has_source(call.scope):
            name = function.name or self._region.label.name
            return [Frame(name, "jit", inlined=inlined, plumbing=function.file == _GLUE)]
        label = self._label_of(call.scope)
        frame = Frame(
            label.name, "jit", label.file, label.first_line, None, inlined, None, label.plumbing
        )
        if not file or not _has_line(call):
            return [frame]
        if label.file is None:
            return [replace(frame, file=file, line=line)]
        # Debug information may spell out a path that Python has as a relative one.
        if is_same_file(file, label.file):
            return [replace(frame, line=line)]
        # The table does not say which function the line belongs to, nor which line called it.
        name = f"<code from {base_name(file)}>"
        return [frame, Frame(name, "jit", file, None, line, inlined=True)]

    def _label_of(self, scope: Scope) -> Label:
        function, own = scope.function, self._region.label
        symbol = function.symbol or (own.symbol if scope.caller is None else None)
        if label := self._labels.get(symbol or ""):
            return label
        if function.name is None and scope.caller is None:
            return own._replace(name=demangled(own.name))
        name = function.name or demangled(function.symbol or "<inlined code>")
        return Label(name, function.file, function.first_line)


def _has_source(scope: Scope) -> bool:
    return scope.function.file not in (_GLUE, _GENERATED)


def _has_line(call: _Call) -> bool:
    """Statements that were made from text have no line in a function that has a real file."""
    file, own = call.at.file or "", call.scope.function.file
    return call.at.line > 0 and (not file.startswith("<") or own in (file, None))
