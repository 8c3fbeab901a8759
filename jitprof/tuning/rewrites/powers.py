"""Multiplications and square roots in place of `pow`."""

import ast

from jitprof.analysis.syntax.kernel import assigned_in, names_in, quoted
from jitprof.analysis.syntax.powers import cheaper_power, power_in, value_of
from jitprof.tuning.draft import Draft
from jitprof.tuning.editor import Swaps


def cheaper(draft: Draft) -> Draft | None:
    """An exponent that is an argument gets a version for the value that it had."""
    kernel, editor = draft.kernel, draft.editor
    assigned = assigned_in(*kernel.tree.body)
    constants = {x: n for x, n in draft.definition.numbers.items() if x not in kernel.parameters}
    known = {x: n for x, n in {**constants, **draft.facts.numbers}.items() if x not in assigned}
    swaps: dict[ast.AST, str] = {}
    conditions: dict[ast.stmt, list[str]] = {}
    assumptions = []
    for node in reversed(kernel.nodes):
        base, exponent = power_in(node) or (None, None)
        if not (base and exponent and isinstance(node, ast.expr) and draft.is_hot(node)):
            continue
        outermost = [kernel.statement_of(node), *kernel.loops_around(node)][-1]
        given = value_of(exponent, known)
        written = ast.Name(
            f"({editor.source(base, swaps)})" if _has_operator(base) else editor.source(base, swaps)
        )
        kernel.types[written.id] = kernel.type_of(base)
        if given is None or not (
            new := cheaper_power(kernel, written, given, draft.spelling("numpy"))
        ):
            continue
        # The test is on the names, since computing the exponent early might raise.
        for name in sorted(names_in(exponent)):
            conditions.setdefault(outermost, []).append(f"{name} == {known[name]}")
        tidied = ast.parse(f"({ast.unparse(new)})", mode="eval").body
        parent, text = kernel.parents[node], ast.unparse(tidied)
        binds_tightly = isinstance(tidied, ast.Call) or (power_in(tidied) and not power_in(parent))
        is_operand = isinstance(parent, ast.BinOp | ast.UnaryOp) and not binds_tightly
        is_owner = isinstance(parent, ast.Attribute | ast.Subscript)
        swaps[node] = f"({text})" if is_operand or is_owner else text
        assumptions.append(f"{quoted(node)} rounds a little differently.")
        if given < 0:
            assumptions.append(f"{quoted(base)} must not be zero.")
    result: Swaps = swaps
    for statement, tests in conditions.items():
        result = {**result, **editor.versioned([statement], tests, swaps)}
    return draft.changed(result, reversed(assumptions))


def _has_operator(node: ast.expr) -> bool:
    return not isinstance(node, ast.Name | ast.Subscript | ast.Call | ast.Attribute)
