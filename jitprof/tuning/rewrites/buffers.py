"""Rewrites of where a kernel keeps its data."""

import ast
import re

from jitprof.analysis.syntax.accesses import accesses_in
from jitprof.analysis.syntax.affine import definitions_in, index_of, text_of
from jitprof.analysis.syntax.carried import read_before_written
from jitprof.analysis.syntax.kernel import (
    SourceLoop,
    assigned_in,
    body_of,
    divisors_among,
    names_in,
    quoted,
    range_of,
    walk,
)
from jitprof.analysis.syntax.temporaries import allocates
from jitprof.analysis.syntax.types import ALLOCATORS, called_name
from jitprof.tuning.dependence import jumps_in, read_after
from jitprof.tuning.draft import Draft, inner_loops
from jitprof.tuning.editor import UnsupportedError
from jitprof.tuning.memory import OF_SHAPE, QUERIES, Use, owners_in, reads_elements, uses_in

_FILLS = {"zeros": "0", "ones": "1"}


def hoisted(draft: Draft) -> Draft | None:
    """An array that each iteration makes anew, and that does not outlive it, is made once."""
    kernel, editor = draft.kernel, draft.editor
    before: dict[SourceLoop, list[str]] = {}
    swaps: dict[ast.AST, str] = {}
    divisors: list[ast.expr] = []
    for node in kernel.nodes:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call() as call) if _is_allocation(draft, call):
                loops = _loops_to_leave(draft, node, name, call)
            case _:
                continue
        if loops and draft.is_hot(loops[0]):
            kind = called_name(call).removesuffix("_like")
            given = [*call.args[1:], *(x.value for x in call.keywords if x.arg == "fill_value")]
            fill = editor.source(given[0]) if kind == "full" else _FILLS.get(kind)
            if kind == "copy" and isinstance(call.func, ast.Attribute):
                fill = editor.source(call.args[0] if call.args else call.func.value)
            swaps[node] = f"{name}[:] = {fill}" if fill else ""
            made = editor.source(call, _clamped_lengths(draft, call))
            before.setdefault(loops[-1], []).append(f"{name} = {made}")
            divisors += divisors_among(walk([call]))
    for loop in reversed(kernel.loops):
        if loop in before:
            swaps[loop] = "\n".join([*before[loop], editor.block([loop], swaps, bare=True)])
    assumptions = (f"{quoted(x)} must not be zero, even if no loop runs." for x in divisors)
    return draft.changed(swaps, assumptions)


def local_sum(draft: Draft) -> Draft | None:
    """An element that an inner loop only adds to is kept in a variable meanwhile."""
    kernel, editor = draft.kernel, draft.editor
    swaps: dict[ast.AST, str] = {}
    variables: dict[str, str] = {}
    assumptions = []
    for loop in (each for each in draft.hot_loops if not inner_loops(each)):
        uses, own, before, after = _uses(draft, [loop]), dict[ast.AST, str](), [], []
        returns = any(isinstance(each, ast.Return) for each in jumps_in(loop, draft))
        if uses is None or returns or loop.orelse:
            continue
        owners = owners_in(kernel, draft.facts.overlapping)
        varying = assigned_in(loop) | {each.name for each in uses if each.is_write}
        for text in dict.fromkeys(ast.unparse(each.node) for each in uses if each.is_write):
            same = [each for each in uses if ast.unparse(each.node) == text]
            first, type_ = same[0], kernel.type_of(same[0].node)
            others = (x for x in uses if x not in same and owners[x.name] & owners[first.name])
            is_steady = names_in(*first.indices).isdisjoint(
                varying
            ) and first.name not in assigned_in(loop)
            if (
                is_steady
                and _always_exists(draft, first, loop)
                and type_.dtype in ("float64", "int64")
                and type_.is_number
                and all(_is_apart(first, x) for x in others)
            ):
                name = draft.fresh(f"{first.name}_sum", variables)
                variables[name] = type_.dtype
                own |= {each.node: name for each in same}
                before.append(f"{name} = {text}")
                after.append(f"{text} = {name}")
                assumptions.append(f"{quoted(first.name)} must not overlap what that loop reads.")
                assumptions.append(f"{quoted(text)} must exist even if that loop never uses it.")
        if own:
            swaps[loop] = "\n".join([*before, editor.block([loop], own, bare=True), *after])
    return draft.changed(swaps, assumptions, variables, needs_bounds_check=True)


def contiguous_copy(draft: Draft) -> Draft | None:
    """An argument of any layout that is only read is copied first, if it is not contiguous."""
    kernel, uses = draft.kernel, _uses(draft, draft.kernel.tree.body)
    if uses is None:
        return None
    owners = owners_in(kernel, draft.facts.overlapping)
    written = {x for each in uses if each.is_write for x in owners[each.name]}
    returned = {x for each in kernel.nodes if isinstance(each, ast.Return) for x in names_in(each)}
    escaping = written.union(*(owners.get(name, ()) for name in returned))
    hot = {each.name for each in accesses_in(kernel, walk(draft.hot_loops))}
    names = [x for x in kernel.parameters if x in hot and kernel.types[x].layout == "A"]
    names = [each for each in names if not owners[each] & escaping]
    if not names:
        return None
    first = body_of(kernel.tree)[0]
    copies = [f"{name} = {draft.spelling('numpy')}.ascontiguousarray({name})" for name in names]
    swaps = {first: "\n".join([*copies, draft.editor.block([first], bare=True)])}
    variables = {name: draft.variables[name].replace(":]", "::1]") for name in names}
    return draft.changed(
        swaps, ["What it copies must not overlap what it writes."] * bool(written), variables
    )


def _uses(draft: Draft, statements: list[ast.stmt]) -> list[Use] | None:
    try:
        return uses_in(draft.definition, draft.kernel, draft.facts.written_by, statements)
    except UnsupportedError:
        return None


def _always_exists(draft: Draft, use: Use, loop: SourceLoop) -> bool:
    """Not if a test in the loop may be what keeps its index in range."""
    kernel = draft.kernel
    counters = {each.variable for each in map(range_of, kernel.loops_around(loop)) if each}
    tests = [each.test for each in walk([loop]) if isinstance(each, ast.If | ast.IfExp | ast.While)]
    return not tests or (names_in(*use.indices) <= counters and use.name not in names_in(*tests))


def _is_apart(one: Use, other: Use) -> bool:
    """Whether they differ in an index that is a constant in both."""
    pairs = zip(one.indices, other.indices, strict=False)
    values = [(getattr(x, "value", None), getattr(y, "value", None)) for x, y in pairs]
    return one.name == other.name and any(type(x) is type(y) is int and x != y for x, y in values)


def _is_allocation(draft: Draft, call: ast.Call) -> bool:
    if called_name(call) == "copy" and isinstance(call.func, ast.Attribute):
        return isinstance(call.args[0] if call.args else call.func.value, ast.Name)
    return called_name(call) in ALLOCATORS and draft.definition.meaning(call.func).startswith(
        "numpy."
    )


def _clamped_lengths(draft: Draft, call: ast.Call) -> dict[ast.AST, str]:
    """A length such as `n - 1` can be negative where the loop never made the array."""
    kernel = draft.kernel
    shapes = [*call.args[:1], *(each.value for each in call.keywords if each.arg == "shape")]
    lengths = (x for each in shapes for x in (each.elts if isinstance(each, ast.Tuple) else [each]))
    return {
        each: f"max({draft.editor.source(each)}, 0)"
        for each in lengths
        if kernel.type_of(each).is_integer
        and re.search(r"(?<!\[)-", text_of(index_of(each, definitions_in(kernel))))
    }


def _loops_to_leave(
    draft: Draft, statement: ast.Assign, name: str, call: ast.Call
) -> list[SourceLoop]:
    """Innermost first. Each thread of a parallel loop needs an array of its own."""
    kernel, loops = draft.kernel, []
    own = [each for each in kernel.nodes if isinstance(each, ast.Name) and each.id == name]
    is_rebound = (
        sum(
            isinstance(x.ctx, ast.Store) and not isinstance(kernel.parents[x], ast.AugAssign)
            for x in own
        )
        > 1
    )
    if is_rebound or name in kernel.parameters or any(_escapes(draft, each) for each in own):
        return []
    # A model or an original is read only for its shape, or again where the array is filled.
    has_model = called_name(call) == "copy" or called_name(call).endswith("_like")
    sizes = [*call.args[has_model:], *(each.value for each in call.keywords)]
    is_by_data = any(reads_elements(kernel, each) for each in sizes)
    for loop in kernel.loops_around(statement):
        is_live = name in read_before_written(loop.body) | read_after(draft, loop)
        if (
            is_live
            or is_by_data
            or draft.is_parallel(loop)
            or names_in(call) & _rebound_in(draft, loop)
        ):
            break
        loops.append(loop)
    return loops


def _rebound_in(draft: Draft, loop: SourceLoop) -> set[str]:
    """An array that is updated in place keeps its shape."""
    targets = (x.target for x in walk(loop.body) if isinstance(x, ast.AugAssign))
    in_place = {each for each in targets if draft.kernel.type_of(each).layout}
    names = (x for x in walk([loop]) if isinstance(x, ast.Name) and x not in in_place)
    return {each.id for each in names if isinstance(each.ctx, ast.Store)}


def _escapes(draft: Draft, node: ast.expr) -> bool:
    """Whether this use of an array may keep a reference to it."""
    parent = draft.kernel.parents[node]
    match parent:
        case ast.Subscript() if parent.value is node:
            is_number = draft.kernel.type_of(parent).is_number
            return isinstance(parent.ctx, ast.Load) and not is_number and _escapes(draft, parent)
        case ast.Attribute(_, attribute):
            return attribute not in (*OF_SHAPE, *QUERIES, "fill", "sort", "argsort")
        case ast.For():
            return draft.kernel.type_of(node).ndim != 1
        case ast.Assign(targets, value):
            return value is node and not all(
                draft.kernel.type_of(getattr(x, "value", x)).layout and isinstance(x, ast.Subscript)
                for x in targets
            )
        case ast.Call():
            return not _keeps_nothing(draft, parent)
    return not isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Compare | ast.AugAssign)


def _keeps_nothing(draft: Draft, call: ast.Call) -> bool:
    """Whether no reference to an argument outlives a call. In doubt, its result is a view."""
    kernel, name = draft.kernel, called_name(call)
    is_dropped = isinstance(statement := kernel.parents[call], ast.Expr) or (
        isinstance(statement, ast.Assign) and kernel.type_of(statement.targets[0]).is_number
    )
    if draft.definition.meaning(call.func).startswith("numpy."):
        return is_dropped or name in (*QUERIES, "argsort") or allocates(kernel, call)
    is_callee = draft.facts.written_by.get(ast.unparse(call.func)) is not None
    return name == "len" or (is_callee and is_dropped)
