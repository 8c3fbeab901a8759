"""Whether a loop's iterations can run in another order. In doubt, they cannot."""

import ast
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from jitprof.analysis.syntax.affine import (
    Index,
    coefficient,
    constant_step,
    definitions_in,
    index_of,
    names_behind,
    text_of,
)
from jitprof.analysis.syntax.carried import read_before_written, reductions_in
from jitprof.analysis.syntax.indices import lowest_value
from jitprof.analysis.syntax.kernel import (
    SourceLoop,
    assigned_in,
    names_in,
    quoted_names,
    range_of,
    walk,
)
from jitprof.analysis.syntax.temporaries import allocates
from jitprof.analysis.syntax.types import indices_of
from jitprof.base.polynomials import factors_in, plus
from jitprof.tuning.draft import Draft
from jitprof.tuning.editor import UnsupportedError
from jitprof.tuning.memory import Use, owners_in, uses_in, view_of


class Freedom(NamedTuple):
    """What a change of order rests on."""

    reductions: dict[str, str]
    assumptions: list[str]


def independent(draft: Draft, loop: ast.For) -> Freedom | None:
    """None unless no iteration uses what another writes, apart from reductions into numbers."""
    body = _Body.of(draft, loop)
    if body is None or any(body.distance(*pair, loop) != 0 for pair in body.conflicts()):
        return None
    return body.freedom()


def interchangeable(draft: Draft, outer: ast.For, inner: ast.For) -> Freedom | None:
    """For a loop whose whole body is another. No dependence may point forward in only one."""
    body = _Body.of(draft, outer)
    if body is None or _Body.of(draft, inner) is None:
        return None
    sums = []
    for pair in body.conflicts():
        one, other = body.distance(*pair, outer), body.distance(*pair, inner)
        if one != 0 and other != 0 and (one is None or other is None or one * other < 0):
            if pair[0].name != pair[1].name or not all(map(body.is_sum, pair)):
                return None
            sums.append(pair[0].name)
    return body.freedom(sums)


def read_after(draft: Draft, statement: ast.stmt) -> set[str]:
    """The names whose values, as a statement leaves them, may be read."""
    names: set[str] = set()
    inner: ast.AST = statement
    for parent in draft.kernel.ancestors(statement):
        for block in (getattr(parent, each, []) for each in ("body", "orelse")):
            if isinstance(block, list) and inner in block:
                names |= read_before_written(block[block.index(inner) + 1 :])
        if isinstance(parent, SourceLoop):
            own = assigned_in(parent.target) if isinstance(parent, ast.For) else set()
            names |= read_before_written(parent.body) - own
            names |= names_in(parent.test) if isinstance(parent, ast.While) else set()
        inner = parent
    return names


def jumps_in(loop: SourceLoop, draft: Draft) -> Iterator[ast.stmt]:
    """The `break` and `continue` statements of this very loop, and all `return` statements."""
    for node in walk(loop.body):
        is_own = (
            isinstance(node, ast.Break | ast.Continue)
            and draft.kernel.loops_around(node)[0] is loop
        )
        if isinstance(node, ast.stmt) and (is_own or isinstance(node, ast.Return)):
            yield node


class _Body:
    """The uses of memory that a loop's iterations share."""

    def __init__(self, draft: Draft, loop: ast.For, uses: Sequence[Use]) -> None:
        self._draft, self._loop, kernel = draft, loop, draft.kernel
        self._definitions = definitions_in(kernel)
        self._unsigned: list[str] = []
        self._varying = assigned_in(loop)
        self._owners = owners_in(kernel, draft.facts.overlapping)
        inside = set(walk(loop.body))
        made = {x for x in inside if isinstance(x, ast.expr) and allocates(kernel, x)}
        shared = (each for each in uses if not self._owners[each.name] <= made)
        views = {x for each in self._varying if (x := view_of(kernel, each)) in inside}
        self._uses = [self._through_view(each) for each in shared if each.node not in views]
        self._written = {each.name for each in self._uses if each.is_write}

    @classmethod
    def of(cls, draft: Draft, loop: ast.For) -> "_Body | None":
        """None if the loop can end early, has other effects, or carries a number forward."""
        header, assigned = range_of(loop), assigned_in(*loop.body)
        if not header or loop.orelse or header.variable in assigned:
            return None
        if not all(isinstance(each, ast.Continue) for each in jumps_in(loop, draft)):
            return None
        carried = assigned & (read_before_written(loop.body) | read_after(draft, loop))
        numbers = {x for x in reductions_in(loop) if draft.kernel.type_of(ast.Name(x)).is_number}
        if carried - numbers or header.variable in read_after(draft, loop):
            return None
        try:
            return cls(
                draft,
                loop,
                uses_in(draft.definition, draft.kernel, draft.facts.written_by, loop.body),
            )
        except UnsupportedError:
            return None

    def conflicts(self) -> Iterator[tuple[Use, Use]]:
        """Each write, with each use that may be of the same array."""
        for write, other in product((x for x in self._uses if x.is_write), self._uses):
            if self._owners[write.name] & self._owners[other.name]:
                yield write, other

    def is_sum(self, use: Use) -> bool:
        """Whether it only adds to its element. Floats that are added to integers are cut off."""
        type_of = self._draft.kernel.type_of
        match self._draft.kernel.parents[use.node]:
            case ast.AugAssign(target, ast.Add() | ast.Sub(), value) if target is use.node:
                return type_of(target).has_floats or not type_of(value).has_floats
        return False

    def distance(self, one: Use, other: Use, loop: ast.For) -> int | None:
        """By how much the counter differs where both use one element. It is 0 if they never do."""
        header = range_of(loop)
        if not header or one.name != other.name or one.name in self._varying:
            return None
        found = None
        for mine, theirs in self._axes(one, other):
            slope, gap = coefficient(mine, header.variable), plus(mine, theirs, -1)
            rest = names_behind(mine) - {header.variable}
            if gap.keys() - {()} or not rest.isdisjoint(self._varying | self._written):
                continue
            if slope and slope.keys() == {()}:
                step = slope[()] * constant_step(header)
                if not gap:
                    return 0
                found = gap[()] // step if step and not gap[()] % step else None if not step else 0
        return found

    def freedom(self, sums: Sequence[str] = ()) -> Freedom:
        """`sums` are the arrays whose elements get their terms in another order."""
        kernel = self._draft.kernel
        reductions = {
            x: op
            for x, op in reductions_in(self._loop).items()
            if x in read_before_written(self._loop.body)
        }
        assumptions = []
        names = [each.name for each in self._uses if each.name in kernel.parameters]
        written = [each for each in names if each in self._written]
        others = [each for each in names if each not in written] or sorted(
            set(written) - set(written[:1])
        )
        if written and others:
            assumptions.append(f"{quoted_names(written)} must not overlap {quoted_names(others)}.")
        totals = [*(x for x, op in reductions.items() if op in "+*"), *sums]
        if floats := [x for x in totals if kernel.type_of(ast.Name(x)).has_floats]:
            assumptions.append(
                f"{quoted_names(floats)} is added up in another order, so its last digits change."
            )
        if self._unsigned:
            assumptions.append(f"{quoted_names(self._unsigned)} must not be negative.")
        return Freedom(reductions, assumptions)

    def _axes(self, one: Use, other: Use) -> Iterator[tuple[Index, Index]]:
        """Each axis on which both have a plain index that cannot wrap around onto another's."""
        for pair in zip(one.indices, other.indices, strict=False):
            if any(isinstance(x, ast.Constant) and x.value in (None, ...) for x in pair):
                return  # later indices are not those of the same axis
            if all(self._draft.kernel.type_of(x).is_integer and self._never_wraps(x) for x in pair):
                mine, theirs = (self._split(each) for each in pair)
                if mine[0] == theirs[0]:
                    yield from zip(mine[1], theirs[1], strict=True)

    def _never_wraps(self, index: ast.expr) -> bool:
        lowest = lowest_value(self._draft.kernel, index)
        if lowest is None:
            return False
        is_given = any(times > 0 for factors, times in lowest.items() if factors)
        if is_given and not all("shape" in x or "len(" in x for x in factors_in(lowest)):
            self._unsigned.append(text_of(lowest))
        return is_given or all(times > 0 for times in lowest.values())

    def _split(self, index: ast.expr) -> tuple[Index | None, list[Index]]:
        """`row * width + column` is a width and two axes, if `column` is in `range(width)`."""
        value = index_of(index, self._definitions)
        for header in filter(None, map(range_of, self._draft.kernel.loops_around(index))):
            start, width = (
                index_of(each, self._definitions) for each in (header.start, header.stop)
            )
            rest = plus(value, {(header.variable,): 1}, -1)
            rows = [x for x in names_behind(rest) if width and coefficient(rest, x) == width]
            if (
                len(rows) == 1
                and not start
                and len(rest) == len(width)
                and header.variable not in names_behind(rest)
            ):
                return width, [{(rows[0],): 1}, {(header.variable,): 1}]
        return None, [value]

    def _through_view(self, use: Use) -> Use:
        view = view_of(self._draft.kernel, use.name) if use.name in self._varying else None
        if not view or not isinstance(view.value, ast.Name) or view.value.id not in self._owners:
            return use
        return self._through_view(Use(view.value.id, indices_of(view), use.is_write, use.node))
