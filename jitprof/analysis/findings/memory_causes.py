"""Causes in a loop's data: where it lies, and what values it has."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from jitprof.analysis.findings.evidence import Diagnosis
from jitprof.analysis.findings.hot_loops import HotLoop, Line
from jitprof.analysis.syntax.accesses import Access, accesses_in, movement
from jitprof.analysis.syntax.affine import definitions_in
from jitprof.analysis.syntax.kernel import names_in, quoted, quoted_names, range_of
from jitprof.machine.instruction import Instruction, Role
from jitprof.recording.registers import RegisterSample
from jitprof.runtimes.lookup import advice

_CACHE_LINE = 64
# A row of a few numbers, such as a point's coordinates, is shorter even if LLVM unrolls the loop.
_LONG_STRIDE = 200
_FEWEST_SAMPLES = 4
_SUBNORMAL_SHARE = 0.25
_VECTOR_REGISTER = re.compile(r"\b(?:[xyz]mm|[sdvz])(\d{1,2})\b")


def subnormal(hot: HotLoop) -> Diagnosis | None:
    """Only a register that arithmetic has just written, or reads next, is known to hold a float."""
    samples = hot.induction.samples
    for role, least in (Role.ON_DOUBLES, "1e-300"), (Role.ON_FLOATS, "1e-30"):
        count = sum(_has_subnormal(hot.main.own_instructions, each, role) for each in samples)
        if count >= max(_FEWEST_SAMPLES, _SUBNORMAL_SHARE * len(samples)):
            return Diagnosis(
                "subnormal",
                hot.site,
                "a loop computes on subnormal floats",
                f"Its operands were subnormal in {count} of {len(samples)} sampled register sets.",
                advice("subnormal").format(names=_float_targets(hot), least=least),
            )
    return None


def _has_subnormal(loop: Sequence[Instruction], sample: RegisterSample, role: Role) -> bool:
    mask = sample.subnormal_floats if role is Role.ON_FLOATS else sample.subnormal_doubles
    coming = (
        sorted(loop, key=lambda each: (each.offset < sample.offset, each.offset)) if mask else ()
    )
    named = [(role in each.roles, _VECTOR_REGISTER.findall(each.operands)) for each in coming]
    for number in (str(bit) for bit in range(32) if mask >> bit & 1):
        reader = next(((x, used) for x, used in named if number in used), (False, []))
        is_written = next((x for x, used in reversed(named) if used[:1] == [number]), False)
        if is_written or (reader[0] and number in reader[1][1:]):
            return True
    return False


def false_sharing(hot: HotLoop) -> Diagnosis | None:
    """Threads whose stores never leave one cache line, which is the same for both."""
    for instruction, offsets in hot.induction.fixed_stores():
        enough = (each for each in offsets.values() if len(each) >= _FEWEST_SAMPLES)
        usual = [Counter(each).most_common(1)[0] + (len(each),) for each in enough]
        fixed = [offset for offset, count, total in usual if count > total / 2]
        line = hot.line_of(instruction)
        writes = [x for x in accesses_in(line.kernel, line.nodes) if x.is_write] if line else []
        if line and writes and _is_in_parallel_loop(line, writes[0].node):
            for one, other in combinations(fixed, 2):
                if one // _CACHE_LINE == other // _CACHE_LINE:
                    array = quoted(writes[0].name)
                    return Diagnosis(
                        "false_sharing",
                        line.frame,
                        f"threads keep writing to one cache line of {array}",
                        f"Two threads store to addresses {abs(one - other)} bytes apart.",
                        advice("false_sharing").format(array=array),
                    )
    return None


def long_stride(hot: HotLoop) -> Diagnosis | None:
    """Each iteration is on another cache line, whether the registers or the indices show that."""
    induction = hot.induction
    strides = [(induction.stride(each), each.instruction) for each in induction.accesses]
    if not hot.main.vector_bits and (induction.iterations or _LONG_STRIDE) > 8:
        for stride, instruction in sorted(strides, key=lambda each: -(each[0] or 0))[:4]:
            line = hot.line_of(instruction)
            if stride and stride >= _LONG_STRIDE and line:
                shown = f"Its address moves by about {stride:,} bytes at a time."
                if found := _blame(hot, [line, *hot.lines], shown, is_measured=True):
                    return found
    # Vectors hide the addresses of a gather, and some platforms give no registers.
    is_unmeasured = (
        hot.main.vector_bits or hot.main.inner or any(stride is None for stride, _ in strides)
    )
    if is_unmeasured and any(_outer_variable(hot, x, y) for x, y in _crossing(hot, hot.lines)):
        return _blame(hot, hot.lines, _gathers(hot))
    return None


def short_stride(hot: HotLoop) -> Diagnosis | None:
    """A column of a narrow array costs little in scalar code, but vectors have to gather it."""
    has_gathers = hot.main.has(Role.GATHER)
    return (
        _blame(hot, hot.lines, _gathers(hot))
        if has_gathers and any(_crossing(hot, hot.lines))
        else None
    )


def noncontiguous(hot: HotLoop) -> Diagnosis | None:
    """An array of any layout, whose stride LLVM does not know."""
    for line in hot.lines:
        for access in accesses_in(line.kernel, line.nodes):
            if access.type.layout == "A" and _movement(hot, line, access) != "still":
                return _any_layout(line, access, "")
    for line in hot.lines if not hot.header else ():
        for node in line.nodes:
            if isinstance(node, ast.Name) and (type_ := line.kernel.type_of(node)).layout == "A":
                return _any_layout(line, Access(ast.Subscript(node, node), node, type_, []), "")
    return None


def _blame(
    hot: HotLoop, lines: list[Line], shown: str, is_measured: bool = False
) -> Diagnosis | None:
    crossing = list(_crossing(hot, lines))
    crossing.sort(key=lambda each: not _outer_variable(hot, *each))
    for line, access in crossing:
        inner, outer = hot.header and hot.header.variable, _outer_variable(hot, line, access)
        if access.type.layout == "A" and not outer:
            return _any_layout(line, access, shown)
        array = quoted(access.name)
        fields = {"array": array, "inner": quoted(inner or ""), "outer": quoted(outer or "")}
        # Swapping the loops would only make another array's accesses strided.
        others = (
            y for x in hot.lines for y in accesses_in(x.kernel, x.nodes) if x.kernel is line.kernel
        )
        definitions = definitions_in(line.kernel)
        moves = [(movement(x, outer or "", definitions), _movement(hot, line, x)) for x in others]
        gains = sum(now == "across" for _, now in moves) - sum(
            then == "across" for then, _ in moves
        )
        change = advice("loop_order" if outer and gains > 0 else "transpose").format(**fields)
        message = f"a loop walks {array} across its memory order"
        shown = f"{quoted(access.node)} is strided in {fields['inner']}. {shown}".strip()
        return Diagnosis("strided_access", line.frame, message, shown, change)
    return _blame_unindexed(hot, lines, shown) if is_measured else None


def _blame_unindexed(hot: HotLoop, lines: list[Line], shown: str) -> Diagnosis | None:
    """For a stride that the loop's own variable does not show: in a view, a slice or a callee."""
    for line in lines:
        arrays = [
            x for x in line.nodes if isinstance(x, ast.expr) and line.kernel.type_of(x).layout
        ]
        for node in arrays:
            type_ = line.kernel.type_of(node)
            if (
                isinstance(node, ast.Name)
                and node.id in line.kernel.parameters
                and type_.layout == "A"
            ):
                return _any_layout(line, Access(ast.Subscript(node, node), node, type_, []), shown)
        if strided := [x for x in arrays if line.kernel.type_of(x).layout == "A"] or arrays[-1:]:
            array = quoted(strided[0])
            message = f"a loop walks {array} across its memory order"
            change = advice("transpose").format(array=array, inner="this loop")
            return Diagnosis("strided_access", line.frame, message, shown, change)
    return None


def _any_layout(line: Line, access: Access, shown: str) -> Diagnosis:
    array, (dtype, ndim, *_) = quoted(access.name), access.type
    given, wanted = (f"{dtype}[{', '.join([':'] * (ndim - 1) + [x])}]" for x in (":", "::1"))
    is_declared = access.name in line.kernel.parameters and any(
        isinstance(each, ast.Call) and each.args for each in line.kernel.tree.decorator_list
    )
    change = advice("contiguous_signature" if is_declared else "contiguous_copy")
    return Diagnosis(
        "noncontiguous",
        line.frame,
        f"a loop was compiled for {array} with any stride",
        f"Its type is {given}, so LLVM cannot load neighbouring elements together. {shown}".strip(),
        change.format(array=array, contiguous=wanted),
    )


def _crossing(hot: HotLoop, lines: list[Line]) -> Iterator[tuple[Line, Access]]:
    for line in dict.fromkeys(lines):
        for access in accesses_in(line.kernel, line.nodes):
            if (
                _movement(hot, line, access) == "across"
                and line.kernel.type_of(access.node).is_number
            ):
                yield line, access


def _movement(hot: HotLoop, line: Line, access: Access) -> str:
    """Empty in a callee, or if the loop has no counter."""
    if not (hot.header and hot.origin and line.kernel is hot.origin.line.kernel):
        return ""
    return movement(access, hot.header.variable, definitions_in(line.kernel))


def _outer_variable(hot: HotLoop, line: Line, access: Access) -> str | None:
    """That of a loop around this one which goes along the array's memory, and is no short one."""
    definitions = definitions_in(line.kernel)
    for header in map(range_of, line.kernel.loops_around(hot.statement) if hot.statement else ()):
        if (
            header
            and not header.is_short
            and movement(access, header.variable, definitions) == "along"
        ):
            return header.variable
    return None


def _gathers(hot: HotLoop) -> str:
    return "Its vectors are gathered and scattered." if hot.main.has(Role.GATHER) else ""


def _is_in_parallel_loop(line: Line, node: ast.AST) -> bool:
    headers = map(range_of, line.kernel.loops_around(node))
    return any(each and each.is_parallel for each in headers)


def _float_targets(hot: HotLoop) -> str:
    names = [
        name
        for line in hot.lines
        for node in line.nodes
        if isinstance(getattr(node, "ctx", None), ast.Store)
        and line.kernel.type_of(node).has_floats
        for name in sorted(names_in(getattr(node, "value", node)))
    ]
    return quoted_names(names[:3]) if names else "its data"
