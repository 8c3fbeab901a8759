"""Rewrites of where a kernel keeps its data."""

import ast

from jitprof.analysis.syntax.accesses import accesses_in
from jitprof.analysis.syntax.carried import read_before_written
from jitprof.analysis.syntax.kernel import (
    SourceLoop,
    assigned_in,
    body_of,
    names_in,
    quoted,
    range_of,
    walk,
)
from jitprof.analysis.syntax.types import ALLOCATORS, called_name
from jitprof.tuning.dependence import jumps_in, read_after
from jitprof.tuning.draft import Draft, inner_loops
from jitprof.tuning.editor import UnsupportedError
from jitprof.tuning.memory import Use, owners_in, reads_elements, uses_in

_FILLS = {"zeros": "0", "ones": "1"}


def hoisted(draft: Draft) -> Draft | None:
    """An array that each iteration makes anew, and that does not outlive it, is made once."""
    kernel, editor = draft.kernel, draft.editor
    before: dict[SourceLoop, list[str]] = {}
    swaps: dict[ast.AST, str] = {}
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
            before.setdefault(loops[-1], []).append(f"{name} = {editor.source(call)}")
    for loop in reversed(kernel.loops):
        if loop in before:
            swaps[loop] = "\n".join([*before[loop], editor.block([loop], swaps, bare=True)])
    return draft.changed(swaps)


def local_sum(draft: Draft) -> Draft | None:
    """An element that an inner loop only adds to is kept in a variable meanwhile."""
    kernel, editor = draft.kernel, draft.editor
    swaps: dict[ast.AST, str] = {}
    variables: dict[str, str] = {}
    assumptions = []
    for loop in (each for each in draft.hot_loops if not inner_loops(each)):
        uses, own, before, after = _uses(draft, loop.body), dict[ast.AST, str](), [], []
        if uses is None or any(isinstance(each, ast.Return) for each in jumps_in(loop, draft)):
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
    tests = [each.test for each in walk(loop.body) if isinstance(each, ast.If | ast.IfExp)]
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
        header = range_of(loop)
        is_live = name in read_before_written(loop.body) | read_after(draft, loop)
        if (
            is_live
            or is_by_data
            or (header and header.is_parallel)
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
            return attribute in ("T", "reshape", "ravel", "view", "flat", "transpose")
        case ast.Assign(targets, value):
            return value is node and not all(
                draft.kernel.type_of(getattr(x, "value", x)).layout and isinstance(x, ast.Subscript)
                for x in targets
            )
        case ast.Call():
            is_numpy = draft.definition.meaning(parent.func).startswith("numpy.")
            is_view = called_name(parent) in (
                "asarray",
                "ascontiguousarray",
                "reshape",
                "ravel",
                "transpose",
            )
            keeps_nothing = isinstance(statement := draft.kernel.parents[parent], ast.Expr) or (
                isinstance(statement, ast.Assign)
                and draft.kernel.type_of(statement.targets[0]).is_number
            )
            is_callee = (
                draft.facts.written_by.get(ast.unparse(parent.func)) is not None and keeps_nothing
            )
            return not ((is_numpy and not is_view) or is_callee or called_name(parent) == "len")
    return not isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Compare | ast.AugAssign | ast.For)
