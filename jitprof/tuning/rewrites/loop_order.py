"""Swapping a loop with the one inside it, so that the inner one goes along memory."""

import ast
from collections.abc import Callable, Sequence
from itertools import groupby

from jitprof.analysis.syntax.accesses import accesses_in, movement
from jitprof.analysis.syntax.affine import constant_step, definitions_in, index_of, names_behind
from jitprof.analysis.syntax.carried import read_before_written
from jitprof.analysis.syntax.indices import is_never_negative
from jitprof.analysis.syntax.kernel import Range, assigned_in, names_in, range_of, walk
from jitprof.tuning.dependence import independent, interchangeable, jumps_in
from jitprof.tuning.draft import Draft, inner_loops
from jitprof.tuning.editor import Swaps
from jitprof.tuning.memory import reads_elements

_MOST_SWAPS = 6
_Wish = Callable[[Draft, ast.For, ast.For], bool]


def swapped(draft: Draft) -> Draft | None:
    """Only where one loop is the whole body of another."""
    return _repeatedly(draft, _saves_strides, may_split=False)


def split_and_swapped(draft: Draft) -> Draft | None:
    """The statements around an inner loop get their own loops, and arrays for their numbers."""
    found, plain = _repeatedly(draft, _saves_strides, may_split=True), swapped(draft)
    return None if found and plain and found.definition.text == plain.definition.text else found


def outer_inside(draft: Draft) -> Draft | None:
    """Whatever the strides, for an innermost loop that is short, or waits for itself."""
    return _once(draft, lambda _, outer, inner: not inner_loops(inner), may_split=True)


def _repeatedly(draft: Draft, wants: _Wish, may_split: bool) -> Draft | None:
    found = None
    for _ in range(_MOST_SWAPS):
        if not (following := _once(found or draft, wants, may_split)):
            break
        found = following
    return found


def _once(draft: Draft, wants: _Wish, may_split: bool) -> Draft | None:
    for outer in draft.hot_loops:
        if not (isinstance(outer, ast.For) and (header := range_of(outer))):
            continue
        inner = [
            x for x in outer.body if isinstance(x, ast.For) and _is_rectangular(draft, outer, x)
        ]
        if not (chosen := [each for each in inner if wants(draft, outer, each)]):
            continue
        found = _swap(draft, outer, chosen[0], header) if outer.body == chosen[:1] else None
        if found := found or (_split(draft, outer, chosen, header) if may_split else None):
            return found
    return None


def _is_rectangular(draft: Draft, outer: ast.For, inner: ast.For) -> bool:
    """Whether both ranges are the same whenever they are computed."""
    header = range_of(inner)
    is_steady = names_in(outer.iter, inner.iter).isdisjoint(assigned_in(outer))
    is_by_data = any(reads_elements(draft.kernel, each.iter) for each in (outer, inner))
    return bool(
        header and not header.is_parallel and is_steady and not (is_by_data or inner.orelse)
    )


def _saves_strides(draft: Draft, outer: ast.For, inner: ast.For) -> bool:
    definitions = definitions_in(draft.kernel)

    def cost(loop: ast.For) -> int:
        """An axis that is further from the contiguous one has the longer stride."""
        variable, total = ast.unparse(loop.target), 0
        for each in accesses_in(draft.kernel, walk(inner.body)):
            if movement(each, variable, definitions) == "across":
                axes = [
                    at
                    for at, x in enumerate(each.indices)
                    if variable in names_behind(index_of(x, definitions))
                ]
                total += 2 + (axes[-1] if each.type.layout == "F" else each.type.ndim - 1 - axes[0])
        return total

    header = range_of(outer)
    return cost(inner) > cost(outer) and not (header and header.is_short)


def _swap(draft: Draft, outer: ast.For, inner: ast.For, header: Range) -> Draft | None:
    if not (freedom := interchangeable(draft, outer, inner)):
        return None
    editor = draft.editor
    swaps: Swaps = {}
    if header.is_parallel and isinstance(outer.iter, ast.Call) and isinstance(inner.iter, ast.Call):
        # The outer loop stays the parallel one.
        if not independent(draft, inner):
            return None
        swaps = {outer.iter.func: "range", inner.iter.func: editor.source(outer.iter.func)}
    comments = editor.block([inner]).removesuffix(editor.block([inner], bare=True))
    text = editor.nested(
        editor.header(inner, swaps), editor.header(outer, swaps), editor.block(inner.body)
    )
    return draft.changed({outer: comments + text}, freedom.assumptions)


def _split(draft: Draft, outer: ast.For, chosen: Sequence[ast.For], header: Range) -> Draft | None:
    kernel, freedom = draft.kernel, independent(draft, outer)
    is_counted = isinstance(header.start, ast.Constant) and constant_step(header) == 1
    if not freedom or header.is_parallel or not is_counted or any(jumps_in(outer, draft)):
        return None
    if any(any(jumps_in(each, draft)) and not _only_continues(draft, each) for each in chosen):
        return None
    pieces = [list(run) for _, run in groupby(outer.body, lambda x: x if x in chosen else None)]
    crossing = set().union(*map(read_before_written, pieces)) & assigned_in(*outer.body)
    crossing -= freedom.reductions.keys()
    counters = assigned_in(
        *(each.target for each in inner_loops(outer) if isinstance(each, ast.For))
    )
    if crossing & counters or not all(kernel.type_of(ast.Name(x)).is_number for x in crossing):
        return None
    arrays = {name: draft.fresh(f"{name}_by_{header.variable}") for name in sorted(crossing)}
    names = (x for x in walk(outer.body) if isinstance(x, ast.Name) and x.id in arrays)
    swaps = {each: f"{arrays[each.id]}[{header.variable}]" for each in names}
    editor = draft.editor
    numpy, stop = draft.spelling("numpy"), editor.source(header.stop)
    is_size = is_never_negative(index_of(header.stop, definitions_in(kernel)))
    length = stop if is_size else f"max({stop}, 0)"
    types = {arrays[x]: kernel.types[x].dtype.replace("bool", "bool_") for x in arrays}
    parts = [f"{name} = {numpy}.empty({length}, {numpy}.{dtype})" for name, dtype in types.items()]
    for piece in pieces:
        if isinstance(loop := piece[0], ast.For) and loop in chosen:
            parts.append(editor.block([loop]).removesuffix(editor.block([loop], bare=True)))
            parts[-1] += editor.nested(
                editor.header(loop), editor.header(outer), editor.block(loop.body, swaps)
            )
        else:
            parts.append(editor.nested(editor.header(outer), editor.block(piece, swaps)))
    variables = {name: f"{dtype.rstrip('_')}[::1]" for name, dtype in types.items()}
    return draft.changed({outer: "\n".join(parts)}, freedom.assumptions, variables)


def _only_continues(draft: Draft, loop: ast.For) -> bool:
    return all(isinstance(each, ast.Continue) for each in jumps_in(loop, draft))
