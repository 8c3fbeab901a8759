"""Which line of source each LLVM instruction was lowered from.

A statement of Numba's IR has a `Loc`. Two kinds of `Loc` are of no use to a user, and are marked
as they are made, since they cannot be told from others later: those of a function that Numba
wrote as text, and those of its own source that it pastes into the user's function. So are those
of a user's function that it inlines, which would lose their caller.
"""

import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from jitprof.core.hooks import Patch, observe
from jitprof.runtimes.numba.catalog import generated_body, label_of
from jitprof.runtimes.numba.compiler import active_lowerers
from jitprof.runtimes.numba.internals import MISMATCH, core, is_numba_file, python_stack
from jitprof.runtimes.numba.line_tables import InlinedCall, Place
from jitprof.runtimes.numba.modules import variables_of
from jitprof.sources import capture

_NO_LINE = Place("", 0)


def install() -> None:
    """Mark the `Loc`s of all IR that is made from now on."""
    observe(core("ir").FunctionIR, "__init__", _mark_generated_lines, MISMATCH)


@functools.cache
def _watch_inliners() -> None:
    """Deferred until there is IR to inline, as their module loads more than `import numba` does."""
    from numba.core import inline_closurecall

    observe(inline_closurecall, "_replace_returns", _mark_call_site, MISMATCH)


class Statements:
    """Notes the statement that a lowerer is at as it emits each instruction of one function."""

    def __init__(self, lowerer: Any) -> None:
        self.origin = _origin(lowerer, active_lowerers())
        self.variables = variables_of(lowerer)
        self._places: dict[int, Place] = {}
        self._files: set[str] = set()
        self._locs: dict[Any, Any] = {}
        locs = self._locs

        def noting(insert: Callable[[Any], Any]) -> Callable[[Any], Any]:
            def note_and_insert(instruction: Any) -> Any:
                locs[instruction] = lowerer.loc
                return insert(instruction)

            return note_and_insert

        self._patch = Patch(lowerer.builder, "_insert", noting).apply()

    def stop(self) -> None:
        """Call it after the last statement, since the code that follows is part of none."""
        self._patch.undo()

    def place_of(self, instruction: Any) -> Place | None:
        """None for an instruction that no statement emitted."""
        loc = self._locs.get(instruction)
        if loc is None or isinstance(loc, int):  # It is -1 before the first statement.
            return None
        if id(loc) not in self._places:
            place = self._places[id(loc)] = _place(loc, self.origin)
            if place.file not in self._files:  # What Numba inlines is never lowered on its own.
                self._files.add(place.file)
                if not is_numba_file(place.file):
                    capture.remember(place.file)
        return self._places[id(loc)]


def _origin(lowerer: Any, enclosing: Iterator[Any]) -> Place | None:
    """If Numba wrote this function for a statement of another, where that statement is."""
    if not generated_body(lowerer.fndesc.qualname):
        return None
    owner = next(enclosing, None)
    return _place(owner.loc, _origin(owner, enclosing)) if owner else _NO_LINE


def _place(loc: Any, origin: Place | None) -> Place:
    if hasattr(loc, "_jitprof_generated"):
        return origin or _NO_LINE
    return getattr(loc, "_jitprof_place", None) or Place(loc.filename, max(loc.line or 0, 0))


def _mark_generated_lines(
    function_ir: object, blocks: Any, is_generator: object, func_id: Any, *_: object, **__: object
) -> None:
    """The user's statements are not among the blocks yet. Their file may be `<string>` too."""
    _watch_inliners()
    if generated_body(func_id.func_name):
        for loc in _locs_in(blocks):
            loc._jitprof_generated = True


def _mark_call_site(blocks: Any, *_: object, **__: object) -> None:
    """Each of Numba's inliners gets here with a copy of the callee that is this call's alone."""
    frame = next(x for module, x in python_stack() if module == "numba.core.inline_closurecall")
    call_site = _place(frame.f_locals["instr"].loc, None)
    if not is_numba_file(call_site.file):
        for loc in _locs_in(blocks):
            if is_numba_file(_place(loc, None).file):
                loc._jitprof_place = call_site
        # The other inliner is for closures and comprehensions, which are part of their function.
        if frame.f_code.co_name == "inline_ir":
            _mark_inlined(blocks, frame.f_locals["callee_ir"].func_id.func, call_site)


def _mark_inlined(blocks: Any, callee: FunctionType, call_site: Place) -> None:
    label = label_of(callee)
    if not label.file or is_numba_file(label.file):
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
