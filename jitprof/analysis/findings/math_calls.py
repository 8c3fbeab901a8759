"""Calls of the C math library, one for each element."""

import ast
import re
from collections.abc import Iterator, Sequence

from jitprof.analysis.findings.evidence import Candidates, Diagnosis, Evidence
from jitprof.analysis.findings.finding import Found
from jitprof.analysis.syntax.kernel import Kernel, assigned_in, names_in, quoted, range_of, walk
from jitprof.analysis.syntax.powers import cheaper_power, power_in, value_of
from jitprof.analysis.syntax.types import FLOAT_FUNCTIONS, called_name
from jitprof.base.wording import counted
from jitprof.machine.listing import listing
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.runtimes.lookup import advice

_LIBM = re.compile(
    r"_*(?:numba_)?(?:c(?=exp|log|pow))?"
    r"(a?(?:sin|cos|tan)h?|sincos|atan2|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|cbrt|hypot|erfc?"
    r"|[lt]?gamma|fmod)f?(?:_stret)?"
)


def math_findings(profile: Profile, evidence: Evidence) -> Iterator[Found]:
    """Those of the kind "math_call", at most one for each function."""
    candidates = Candidates[FunctionKey](evidence)
    calls: dict[Frame, list[tuple[float, str, Kernel | None]]] = {}
    for each in evidence.unexplained:
        if each.is_interrupted or each.stack._leaf.kind != "native":
            continue
        code, offset = each.place
        call = listing(code).instruction_at(offset)
        if not (
            call
            and (found := _LIBM.fullmatch(call.callee or ""))
            and evidence.in_loop[each.place_node]
        ):
            continue
        site = evidence.site(each.stack._node)
        kernel = evidence.kernels.of(site, code)
        # What Numba calls for its own ends, as for a random number, is not the user's to change.
        if kernel is None or _expressions(kernel, site.line, found[1]):
            candidates.add(function_key(site), site, each)
            calls.setdefault(site, []).append((each.seconds, found[1], kernel))
    for function, site, _ in candidates.significant():
        rows = candidates.rows[function]
        evidence.claim(rows)
        names = {name for _, name, _ in calls[site]}
        name = max(sorted(names), key=lambda x: sum(t for t, y, _ in calls[site] if x == y))
        kernel = calls[site][0][2]
        samples = counted(sum(each.samples for each in rows), "sample")
        diagnosis = Diagnosis(
            "math_call",
            site,
            f"a loop calls {name} for each element",
            f"{samples} fell in the C math library, which takes one number at a time.",
            _change(kernel, _expressions(kernel, site.line, name)) if kernel else None,
        )
        yield evidence.finding("math_call", rows, diagnosis)


def _expressions(kernel: Kernel, line: int | None, name: str) -> list[ast.expr]:
    """Those on a line that may call this function. A name that the line uses itself comes first."""
    nodes = [each for each in kernel.on_line(line) if isinstance(each, ast.expr)]
    calls = [x for x in nodes if isinstance(x, ast.Call) and called_name(x) in FLOAT_FUNCTIONS]
    if named := [x for x in calls if called_name(x).replace("arc", "a") == name]:
        return list(named)
    if name in ("pow", "exp2", "exp10"):
        return list(filter(power_in, nodes))
    if name == "fmod":
        return [
            x
            for x in nodes
            if isinstance(x, ast.BinOp) and isinstance(x.op, ast.Mod | ast.FloorDiv)
        ]
    if name == "hypot":
        return [x for x in nodes if isinstance(x, ast.Call) and called_name(x) == "abs"]
    return [each for each in calls if called_name(each) != "sqrt"]


def _change(kernel: Kernel, expressions: Sequence[ast.expr]) -> str:
    changes = []
    for each in expressions:
        base, exponent = power_in(each) or (None, None)
        if base and exponent and (value := value_of(exponent, {})) is not None:
            if cheaper := cheaper_power(kernel, base, value, "np"):
                changes.append(advice("power").format(old=quoted(each), new=quoted(cheaper)))
        elif outer := _needless_loop(kernel, each):
            changes.append(advice("repeated_call").format(call=quoted(each), outer=quoted(outer)))
        elif isinstance(exponent, ast.Name) and exponent.id not in assigned_in(*kernel.loops):
            changes.append(advice("variable_power").format(exponent=quoted(exponent)))
    return " ".join(changes[:2]) or advice("math_call").format(call=quoted(expressions[0]))


def _needless_loop(kernel: Kernel, expression: ast.expr) -> str | None:
    """The variable of a loop around the innermost one, if the value does not change with it."""
    for loop in kernel.loops_around(expression)[1:]:
        header, needed = range_of(loop), names_in(expression)
        for statement in reversed(list(walk(loop.body))):
            if isinstance(statement, ast.Assign | ast.AugAssign) and needed & _written(statement):
                needed |= names_in(statement)
                if not assigned_in(statement) or isinstance(statement, ast.AugAssign):
                    return None
            elif isinstance(statement, ast.For) and needed & assigned_in(statement.target):
                needed |= set() if range_of(statement) else names_in(statement.iter)
        if header and header.variable not in needed and "random" not in ast.unparse(loop):
            return header.variable
    return None


def _written(statement: ast.Assign | ast.AugAssign) -> set[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return names_in(*(x.value if isinstance(x, ast.Subscript) else x for x in targets))
