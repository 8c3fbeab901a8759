"""Which line of source each LLVM instruction was lowered from.

A statement of Numba's IR has a `Loc`. Two kinds of `Loc` are of no use to a user, and are marked
as they are made, since they cannot be told from others later: those of a function that Numba
wrote as text, and those of its own source that it pastes into the user's function. So are those
of a user's function that it inlines, which would lose their caller.
"""

import functools
import os
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from jitprof.core.hooks import observe
from jitprof.runtimes.numba.catalog import generated_body, is_numbas, label_of
from jitprof.runtimes.numba.compiler import lowerers_at_work
from jitprof.runtimes.numba.internals import SURPRISE
from jitprof.runtimes.numba.line_tables import InlinedCall, Place
from jitprof.sources import capture

_NO_LINE = Place("", 0)


def install() -> None:
    observe(sys.modules["numba.core.ir"].FunctionIR, "__init__", _mark_made_up_lines, SURPRISE)


@functools.cache
def _watch_inliners() -> None:
    """Not before there is IR to inline: their module loads much that `import numba` does not."""
    from numba.core import inline_closurecall

    observe(inline_closurecall, "_replace_returns", _mark_call_site, SURPRISE)


class Statements:
    """Notes the statement that a lowerer is at as it emits each instruction of one function."""

    def __init__(self, lowerer: Any) -> None:
        self.origin = _origin(lowerer, lowerers_at_work())
        self._places: dict[int, Place] = {}
        self._files: set[str] = set()
        self._locs: dict[Any, Any] = {}
        locs, insert = self._locs, lowerer.builder._insert

        def note_and_insert(instruction: Any) -> Any:
            locs[instruction] = lowerer.loc
            return insert(instruction)

        lowerer.builder._insert = note_and_insert

    @staticmethod
    def stop(lowerer: Any) -> None:
        """What follows the last statement, such as a generator's resuming, is no part of it."""
        vars(lowerer.builder).pop("_insert", None)

    def place_of(self, instruction: Any) -> Place | None:
        loc = self._locs.get(instruction)
        if loc is None or isinstance(loc, int):  # It is -1 before the first statement.
            return None
        if id(loc) not in self._places:
            place = self._places[id(loc)] = _place(loc, self.origin)
            if place.file not in self._files:  # What Numba inlines is never lowered on its own.
                self._files.add(place.file)
                if not is_numbas(place.file):
                    capture.remember(place.file)
        return self._places[id(loc)]


def _origin(lowerer: Any, enclosing: Iterator[Any]) -> Place | None:
    """If Numba wrote this function for a statement of another, where that statement is."""
    if not generated_body(lowerer.fndesc.qualname):
        return None
    owner = next(enclosing, None)
    return _place(owner.loc, _origin(owner, enclosing)) if owner else _NO_LINE


def _place(loc: Any, origin: Place | None) -> Place:
    if hasattr(loc, "_jitprof_made_up"):
        return origin or _NO_LINE
    return getattr(loc, "_jitprof_place", None) or Place(loc.filename, max(loc.line or 0, 0))


def _mark_made_up_lines(
    function_ir: object, blocks: Any, is_generator: object, func_id: Any, *_: object, **__: object
) -> None:
    """The user's statements are not among the blocks yet. Their file may be `<string>` too."""
    _watch_inliners()
    if generated_body(func_id.func_name):
        for loc in _locs_in(blocks):
            loc._jitprof_made_up = True


def _mark_call_site(blocks: Any, *_: object, **__: object) -> None:
    """Each of Numba's inliners gets here with a copy of the callee that is this call's alone."""
    inliners = vars(sys.modules["numba.core.inline_closurecall"])
    frame = sys._getframe()
    while frame.f_globals is not inliners and frame.f_back:
        frame = frame.f_back
    call_site = _place(frame.f_locals["instr"].loc, None)
    numba = os.path.join(sys.modules["numba"].__path__[0], "")
    if not call_site.file.startswith(numba):
        for loc in _locs_in(blocks):
            if _place(loc, None).file.startswith(numba):
                loc._jitprof_place = call_site
        # The other inliner is for closures and comprehensions, which are part of their function.
        if frame.f_code.co_name == "inline_ir":
            _mark_inlined(blocks, frame.f_locals["callee_ir"].func_id.func, call_site, numba)


def _mark_inlined(blocks: Any, callee: FunctionType, call_site: Place, numba: str) -> None:
    label = label_of(callee)
    if not label.file or label.file.startswith(numba):
        return
    call = InlinedCall(label.name, Place(label.file, label.first_line or 0), call_site)
    last_line = max((line or 0 for _, _, line in callee.__code__.co_lines()), default=0)

    def under_call(place: Place) -> Place:
        if place.call:
            return place._replace(call=place.call._replace(site=under_call(place.call.site)))
        # The arguments keep the caller's places.
        is_callees = place.file == label.file and call.start.line <= place.line <= last_line
        return place._replace(call=call) if is_callees else place

    for loc in {id(loc): loc for loc in _locs_in(blocks)}.values():
        if (place := _place(loc, None)) != (marked := under_call(place)):
            loc._jitprof_place = marked


def _locs_in(blocks: Any) -> Iterator[Any]:
    """A statement that a later pass adds takes any of these."""
    for block in blocks.values():
        yield block.loc
        for statement in block.body:
            for part in ("target", "value"):
                if loc := getattr(getattr(statement, part, None), "loc", None):
                    yield loc
            yield statement.loc
