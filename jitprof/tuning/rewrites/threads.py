"""Running a loop on several threads, with even shares of its work."""

import ast

from jitprof.analysis.syntax.affine import constant_step, definitions_in, index_of, names_behind
from jitprof.analysis.syntax.kernel import Range, assigned_in, names_in, range_of
from jitprof.tuning.dependence import Freedom, independent, jumps_in
from jitprof.tuning.draft import Draft, inner_loops
from jitprof.tuning.editor import Swaps
from jitprof.tuning.memory import reads_elements
from jitprof.tuning.rewrites.options import with_option

_LANES = 64


def parallel(draft: Draft) -> Draft | None:
    """Each outermost hot loop whose iterations are independent."""
    kernel, chosen = draft.kernel, list[ast.For]()
    swaps: dict[ast.AST, str] = {}
    assumptions = ["It uses every core, and an exception inside the parallel loop may be lost."]
    if draft.definition.options.get("nogil"):
        assumptions.append("With the workqueue layer, two threads must not call it at once.")
    is_parallel = draft.definition.options.get("parallel")
    given = list(filter(draft.is_parallel, kernel.loops))
    # The option would also wake a `prange` that has been running as a `range`.
    if any(draft.is_hot(x) if is_parallel else not _can_be_parallel(draft, x) for x in given):
        return None
    for loop in draft.hot_loops:
        header = range_of(loop)
        if not (header and isinstance(loop, ast.For) and isinstance(loop.iter, ast.Call)):
            continue
        if (
            header.is_short
            or constant_step(header) != 1
            or set(chosen) & set(kernel.loops_around(loop))
        ):
            continue
        if freedom := _can_be_parallel(draft, loop):
            chosen.append(loop)
            assumptions += freedom.assumptions
            prange = draft.spelling("numba.prange")
            is_uneven = _is_triangular(draft, loop, header) and _has_steady_range(draft, loop)
            swaps |= _lanes(draft, loop, header, prange) if is_uneven else {loop.iter.func: prange}
    return with_option(draft, "parallel", "True", assumptions, swaps) if swaps else None


def interleaved(draft: Draft) -> Draft | None:
    """Each thread gets iterations from all over the range."""
    for loop in draft.hot_loops:
        header = range_of(loop)
        if (
            header
            and header.is_parallel
            and isinstance(loop, ast.For)
            and isinstance(loop.iter, ast.Call)
        ):
            is_done = isinstance(header.stop, ast.Constant) and header.stop.value == _LANES
            is_whole = all(isinstance(x, ast.Continue) for x in jumps_in(loop, draft))
            if is_whole and _has_steady_range(draft, loop) and not (is_done or loop.orelse):
                return draft.changed(
                    _lanes(draft, loop, header, draft.editor.source(loop.iter.func))
                )
    return None


def _can_be_parallel(draft: Draft, loop: ast.stmt) -> Freedom | None:
    """Numba has no reduction that is written as an `if`."""
    freedom = independent(draft, loop) if isinstance(loop, ast.For) else None
    is_plain = freedom and not any(x.startswith("if") for x in freedom.reductions.values())
    return freedom if is_plain else None


def _has_steady_range(draft: Draft, loop: ast.For) -> bool:
    """Each lane computes the range again."""
    is_assigned = not names_in(loop.iter).isdisjoint(assigned_in(*loop.body))
    return not (is_assigned or reads_elements(draft.kernel, loop.iter))


def _is_triangular(draft: Draft, loop: ast.For, header: Range) -> bool:
    """Whether inner loops' lengths follow the counter, or the data."""
    definitions = definitions_in(draft.kernel)
    for each in inner_loops(loop):
        inner = range_of(each)
        bounds = [index_of(x, definitions) for x in inner.bounds[:2]] if inner else []
        slopes = [
            {x: n for x, n in bound.items() if header.variable in names_behind({x: 1})}
            for bound in bounds
        ]
        if isinstance(each, ast.While) or (inner and slopes[0] != slopes[1]):
            return True
    return False


def _lanes(draft: Draft, loop: ast.For, header: Range, prange: str) -> Swaps:
    editor, lane = draft.editor, draft.fresh("lane")
    start, stop = editor.source(header.start), editor.source(header.stop)
    # The counter of a `prange` is unsigned, and would make the inner one so.
    first = f"{draft.spelling('numpy')}.int64({lane})"
    if start != "0":
        is_simple = isinstance(header.start, ast.Name | ast.Constant)
        first = f"{start} + {first}" if is_simple else f"({start}) + {first}"
    inner = editor.header(loop, {loop.iter: f"range({first}, {stop}, {_LANES})"})
    return {
        loop: editor.nested(f"for {lane} in {prange}({_LANES}):", inner, editor.block(loop.body))
    }
