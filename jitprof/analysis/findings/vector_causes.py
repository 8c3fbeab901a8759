"""Causes that keep a loop from running on whole vectors."""

import ast
from collections.abc import Iterator
from typing import NamedTuple, cast

from jitprof.analysis.findings.evidence import Diagnosis
from jitprof.analysis.findings.finding import Cause
from jitprof.analysis.findings.hot_loops import HotLoop, Line
from jitprof.analysis.syntax.accesses import Access, accesses_in
from jitprof.analysis.syntax.carried import float_total, recurrences_in
from jitprof.analysis.syntax.indices import may_be_negative
from jitprof.analysis.syntax.kernel import (
    assigned_in,
    divisors_among,
    names_in,
    quoted,
    quoted_names,
    range_of,
)
from jitprof.analysis.syntax.types import ALLOCATORS, REDUCTIONS, called_name
from jitprof.machine.instruction import Role
from jitprof.runtimes.llvm.replay import Verdict
from jitprof.runtimes.lookup import advice

_SHORT = 8
_INSTRUCTIONS_PER_CYCLE = 4
_LEAST_CHAIN_CYCLES = 3
# Wraparound takes a copy, a shift, a mask and an addition.
_WRAPAROUND_INSTRUCTIONS, _LEAST_CHECKING_SHARE = 4, 0.3
# A check that can raise hides the other obstacles, so it comes first.
_OBSTACLES = ("bounds_check", "division_check", "reduction_order", "nan_order", "wraparound")


def short_loop(hot: HotLoop) -> Diagnosis | None:
    """A few iterations at a time, of a number that stays the same."""
    iterations = hot.induction.iterations
    if iterations is None or iterations > _SHORT or not hot.main.parent or _has_varying_length(hot):
        return None
    return _short(hot, iterations)


def recurrence(hot: HotLoop) -> Diagnosis | None:
    """A chain that takes longer than the processor needs for all the loop's instructions."""
    if not (hot.origin and hot.statement) or hot.main.vector_bits > 128:
        return None
    line = hot.origin.line
    issuing = len(hot.main.own_instructions) / hot.induction.copies / _INSTRUCTIONS_PER_CYCLE
    for name, statement, cycles in recurrences_in(line.kernel, hot.statement)[:1]:
        if cycles >= max(_LEAST_CHAIN_CYCLES, issuing / 2):
            outer = next(filter(None, map(range_of, line.kernel.loops_around(hot.statement))), None)
            change = advice("recurrence_in_nest" if outer else "recurrence")
            return Diagnosis(
                "recurrence",
                line.at(statement),
                f"each iteration of a loop waits for {quoted(name)} from the one before",
                f"The chain through {quoted(statement)} takes about {cycles} cycles.",
                change.format(names=quoted(name), outer=quoted(outer.variable if outer else "")),
            )
    return None


def may_be_held_back(hot: HotLoop) -> bool:
    """False for a loop that plainly runs on whole vectors."""
    main = hot.main
    moving = (each.instruction for each in hot.induction.accesses)
    is_piecemeal = any(not each.vector_bits and "mm" in each.operands for each in moving)
    return main.vector_bits <= 128 or main.has(Role.GATHER) or is_piecemeal


def obstacles(hot: HotLoop, verdict: Verdict) -> Diagnosis | None:
    """What LLVM says, or shows, that it would take. The advice covers all of that."""
    iterations = hot.induction.iterations
    # LLVM vectorizes only innermost loops, so what gained would be another on the same lines.
    if (
        verdict.quality[0] == 2
        or hot.main.inner
        or (iterations is not None and iterations <= 2 * _SHORT)
    ):
        return None
    # Without wraparound LLVM may only gather in another way, which gains little.
    needed = [each for each in _OBSTACLES if each in verdict.obstacles]
    if needed == ["wraparound"] and verdict.quality[1] < 1.5:
        return None
    found = [each for name in needed if (each := _obstacle(hot, name))]
    if not found:
        return None
    result = "vectorizes it" if not verdict.quality[0] else "loads whole vectors"
    both = "With these changes" if len(found) > 1 else "With that change"
    shown = " ".join([*remarks_on(verdict), f"{both}, LLVM {result} in a replay of its IR."])
    return found[0]._replace(evidence=shown, advice=" ".join(x.advice or "" for x in found))


def remarks_on(verdict: Verdict | None) -> Iterator[str]:
    """The vectorizer's first reason, as a sentence."""
    for _, remark in verdict.remarks[:1] if verdict else ():
        yield f'LLVM says: "{remark.partition(". ")[0].rstrip(".")}".'


def unused_version(hot: HotLoop) -> Diagnosis | None:
    """The compiler made a vector version, and the checks before it chose the scalar one."""
    widths = [each.lanes or 1 for each in hot.versions if each.vector_bits]
    iterations = hot.induction.iterations
    if hot.main.vector_bits or not widths or iterations is None:
        return None
    # LLVM interleaves up to four vectors.
    if iterations <= 4 * max(widths):
        return None if _has_varying_length(hot) else _short(hot, iterations)
    if not (found := _overlap(hot)):
        return None
    apart = f"{quoted_names(found.arrays[:4])} lie apart"
    if read := found.steady or found.row:
        apart = f"{quoted(read)} lies apart from what it writes"
    elif len(found.arrays) < 2 or _is_own_allocation(found):
        return None  # it works in place already, or no other array can overlap
    return _aliasing(
        found,
        f"It has a vector version for when {apart}. The samples are in the scalar one,"
        f" which makes about {iterations:,} iterations.",
    )


def refused_overlap(hot: HotLoop, verdict: Verdict) -> Diagnosis | None:
    """LLVM made no vector version, for a dependence that only one fixed element can cause."""
    is_refused = any("unsafe dependent memory" in remark for _, remark in verdict.remarks[:1])
    found = _overlap(hot) if is_refused and not hot.main.vector_bits else None
    if not (found and found.steady and found.is_in_place):
        return None
    return _aliasing(found, " ".join(remarks_on(verdict)))


class _Overlap(NamedTuple):
    """How a loop uses the first array that it writes."""

    line: Line
    arrays: list[str]
    """That array, and then the others that it uses."""
    steady: ast.expr | None
    """An element of it that every iteration reads."""
    row: str | None
    """Another row of it, along which the loop reads."""
    is_in_place: bool
    """Whether all its other elements have the index of the write."""


def _overlap(hot: HotLoop) -> _Overlap | None:
    accesses = [(x, y) for x in hot.lines for y in accesses_in(x.kernel, x.nodes)]
    writes = [(line, each) for line, each in accesses if each.is_write]
    if not writes:
        return None
    line, write = writes[0]
    names = list(dict.fromkeys([write.name, *(each.name for _, each in accesses)]))
    varying = assigned_in(*line.kernel.loops_around(write.node)[:1])
    same = [x for its, x in accesses if its.kernel is line.kernel and x.name == write.name]
    own = [each.node for each in same]
    fixed = [x for x in own if varying and varying.isdisjoint(names_in(x))]
    steady = fixed[0] if fixed and isinstance(fixed[0].ctx, ast.Load) else None
    moving = {ast.unparse(each) for each in own if each not in fixed}
    still = (x for x in same if x.indices[1:] and varying.isdisjoint(names_in(*x.indices[:-1])))
    rows = (_row_of(each) for each in still if not each.is_write and each.node not in fixed)
    row = next((each for each in rows if each != _row_of(write)), None)
    return _Overlap(line, names, steady, row, len(moving) == 1)


def _is_own_allocation(found: _Overlap) -> bool:
    """Whether the function allocates the written array, and gets the others as arguments."""
    kernel, (written, *others) = found.line.kernel, found.arrays
    stores = (x for x in kernel.nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store))
    values = [getattr(kernel.parents[x], "value", None) for x in stores if x.id == written]
    is_new = all(isinstance(x, ast.Call) and called_name(x) in ALLOCATORS for x in values)
    return bool(values) and is_new and set(others) <= set(kernel.parameters)


def _row_of(access: Access) -> str:
    return f"{access.name}[{', '.join(map(ast.unparse, access.indices[:-1]))}]"


def _aliasing(found: _Overlap, evidence: str) -> Diagnosis:
    array = quoted(found.arrays[0])
    change = advice("aliasing").format(array=array)
    if found.steady:
        change = advice("steady_element").format(element=quoted(found.steady))
    elif found.row:
        change = advice("steady_row").format(row=quoted(found.row))
    message = f"a loop runs scalar, because {array} overlaps what it reads"
    return Diagnosis("aliasing", found.line.frame, message, evidence, change)


def index_checks(hot: HotLoop) -> Diagnosis | None:
    """Checks that are much of a scalar loop's instructions."""
    own = hot.main.own_instructions
    is_checked = any("boundscheck=True" in ast.unparse(x) for x in _decorators(hot))
    exits = hot.induction.exits - 1
    if is_checked and exits > 0 and (found := _obstacle(hot, "bounds_check")):
        return found._replace(
            evidence=f"{exits} of its {len(own)} instructions can leave it early."
        )
    checking = _WRAPAROUND_INSTRUCTIONS * sum(Role.SIGN_TEST in each.roles for each in own)
    if checking >= _LEAST_CHECKING_SHARE * len(own) and (found := _obstacle(hot, "wraparound")):
        return found._replace(evidence=f"About {checking} of its {len(own)} instructions do that.")
    return None


def _obstacle(hot: HotLoop, name: str) -> Diagnosis | None:
    """None if no line of the user's has what it takes."""
    for line in hot.lines:
        function, fields = quoted(line.kernel.name), {}
        accesses = list(accesses_in(line.kernel, line.nodes))
        if name == "wraparound" and (signed := _signed_index(line, accesses)):
            message = f"a loop checks whether {signed['index']} is negative, to wrap it around"
            fields = signed
        elif name == "bounds_check" and accesses:
            message = f"a loop can raise at {quoted(accesses[0].node)}, so it runs scalar"
        elif name == "division_check" and (divisors := divisors_among(line.nodes)):
            message = f"a loop raises if {quoted(divisors[0])} is zero, so it runs scalar"
        elif name in ("reduction_order", "nan_order") and (
            total := _accumulator(line, name, bool(hot.statement))
        ):
            verb = "compares" if name == "nan_order" else "adds up"
            message = f"a loop {verb} floats one by one, in {quoted(total)}, to keep their order"
            fields = {"names": quoted(total)}
        else:
            continue
        cause = cast(Cause, "reduction_order" if name == "nan_order" else name)
        return Diagnosis(
            cause, line.frame, message, None, advice(name).format(function=function, **fields)
        )
    return None


def _signed_index(line: Line, accesses: list[Access]) -> dict[str, str] | None:
    for access in accesses:
        # LLVM checks an index that stays the same before the loop.
        varying = assigned_in(*line.kernel.loops_around(access.node)[:1])
        for index in (x for x in access.indices if not varying or varying & names_in(x)):
            if line.kernel.type_of(index).is_integer and may_be_negative(line.kernel, index):
                texts = (ast.unparse(x) for x in access.indices)
                cast = (
                    f"np.uint64({x})" if y is index else x
                    for x, y in zip(texts, access.indices, strict=True)
                )
                return {
                    "index": quoted(index),
                    "fixed": quoted(f"{access.name}[{', '.join(cast)}]"),
                }
    return None


def _accumulator(line: Line, relaxation: str, is_written_out: bool) -> ast.expr | None:
    for node in line.nodes:
        match node:
            case ast.Call() if (
                called_name(node) in REDUCTIONS and line.kernel.type_of(node).has_floats
            ):
                is_extreme = called_name(node).endswith(("min", "max"))
                if is_extreme == (relaxation == "nan_order"):
                    return node
            case ast.If(test) if relaxation == "nan_order" and names_in(test) & assigned_in(node):
                return test
            case ast.stmt() if is_written_out and relaxation == "reduction_order":
                if total := float_total(line.kernel, node):
                    return total
    return None


def _short(hot: HotLoop, iterations: int) -> Diagnosis:
    header = hot.header
    has_vectors = any(each.vector_bits for each in hot.versions)
    return Diagnosis(
        "short_loop",
        hot.origin.line.frame if hot.origin else hot.site,
        "a loop is too short to repay its set-up" + ", or to use its vector version" * has_vectors,
        f"The sampled registers show up to about {iterations} iterations at a time.",
        advice("short_loop").format(bound=quoted(header.stop) if header else "its length"),
    )


def _has_varying_length(hot: HotLoop) -> bool:
    """Whether its length depends on data, as a row of a sparse matrix does."""
    if not (hot.origin and hot.statement):
        return False
    if not isinstance(hot.statement, ast.For):
        return True
    kernel = hot.origin.line.kernel
    varying = assigned_in(*kernel.loops_around(hot.statement)[:1])
    counters = {x.variable for x in map(range_of, kernel.loops) if x}
    if any(x.is_integer for x in map(kernel.type_of, _loads(hot.statement.iter))):
        return True
    return bool(hot.header) and not (varying - counters).isdisjoint(names_in(hot.statement.iter))


def _loads(node: ast.expr) -> Iterator[ast.AST]:
    """The elements of arrays that it reads."""
    subscripts = (each for each in ast.walk(node) if isinstance(each, ast.Subscript))
    return (each for each in subscripts if not isinstance(each.value, ast.Attribute))


def _decorators(hot: HotLoop) -> Iterator[ast.expr]:
    return (each for line in hot.lines for each in line.kernel.tree.decorator_list)
