"""Writing out the calls of small helpers that return a new array, so that none is needed."""

import ast
import builtins
import copy
from collections.abc import Iterator

from jitprof.analysis.syntax.kernel import assigned_in, body_of, names_in, walk
from jitprof.analysis.syntax.temporaries import allocates
from jitprof.tuning.draft import Draft


def inlined(draft: Draft) -> Draft | None:
    """Only a helper that assigns a few names and then returns, and that writes to no array."""
    swaps: dict[ast.AST, str] = {}
    variables: dict[str, str] = {}
    numbers = dict(draft.definition.numbers)
    for statement in draft.kernel.nodes:
        if not (isinstance(statement, ast.Assign | ast.AugAssign) and draft.is_hot(statement)):
            continue
        if any(
            isinstance(x, ast.IfExp | ast.BoolOp | ast.comprehension) for x in walk([statement])
        ):
            continue
        calls = [x for x in reversed(list(walk([statement]))) if isinstance(x, ast.Call)]
        callees = (x.func.id for x in calls if isinstance(x.func, ast.Name))
        if any(draft.facts.written_by.get(each, frozenset()) != frozenset() for each in callees):
            continue  # the order of its calls matters
        own: dict[ast.AST, str] = {}
        lines: list[str] = []
        for call in calls:
            if (helper := draft.facts.helpers.get(ast.unparse(call.func))) and _fits(
                draft, call, helper
            ):
                *before, own[call] = _written_out(draft, call, helper, own, variables)
                lines += before
                numbers |= helper.definition.numbers
        if own:
            swaps[statement] = "\n".join([*lines, draft.editor.block([statement], own, bare=True)])
    return draft.changed(swaps, variables=variables, numbers=numbers)


def _fits(draft: Draft, call: ast.Call, helper: Draft) -> bool:
    kernel = helper.kernel
    *steps, last = body_of(kernel.tree)
    is_straight = all(
        isinstance(x, ast.Assign) and isinstance(x.targets[0], ast.Name) for x in steps
    )
    if not (
        is_straight
        and isinstance(last, ast.Return)
        and last.value
        and allocates(kernel, last.value)
    ):
        return False
    own = kernel.own_names
    hidden = draft.kernel.own_names
    known = {x for x, meaning in helper.definition.meanings.items() if meaning}
    known |= {
        *helper.definition.numbers,
        *(x for x in dir(builtins) if x not in helper.definition.meanings),
    }
    is_neighbour = (
        helper.definition.file == draft.definition.file and "<" not in helper.definition.name
    )
    is_plain = len(call.args) == len(kernel.parameters) and not (
        call.keywords or helper.definition.signatures
    )
    models = {x.definition.options.get("error_model") for x in (draft, helper)}
    is_plain &= len(models) == 1 or "error_model" not in helper.definition.options
    is_typed = own <= helper.variables.keys() and assigned_in(*steps).isdisjoint(kernel.parameters)
    return is_neighbour and is_plain and is_typed and names_in(*steps, last) - own <= known - hidden


def _written_out(
    draft: Draft,
    call: ast.Call,
    helper: Draft,
    swaps: dict[ast.AST, str],
    variables: dict[str, str],
) -> Iterator[str]:
    """The statements, and then the name of the result."""
    kernel, names = helper.kernel, {}
    arguments = dict(zip(kernel.parameters, call.args, strict=True))

    def new_name(name: str, type_text: str) -> str:
        name = draft.fresh(name, variables)
        variables[name] = type_text
        return name

    for name in sorted(kernel.own_names):
        if isinstance(argument := arguments.get(name), ast.Name):
            names[name] = argument.id
        else:
            names[name] = new_name(name, helper.variables[name])
            if argument:
                yield f"{names[name]} = {draft.editor.source(argument, swaps)}"
    *steps, last = copy.deepcopy(body_of(kernel.tree))
    for node in walk([*steps, last]):
        if isinstance(node, ast.Name):
            node.id = names.get(node.id, node.id)
    yield from map(ast.unparse, steps)
    returned = kernel.type_of(next(ast.iter_child_nodes(kernel.tree.body[-1])))
    axes = ", ".join([":"] * max(returned.ndim - 1, 0) + ["::1"])
    result = new_name(f"{kernel.name}_result", f"{returned.dtype or 'float64'}[{axes}]")
    yield f"{result} = {ast.unparse(next(ast.iter_child_nodes(last)))}"
    yield result
