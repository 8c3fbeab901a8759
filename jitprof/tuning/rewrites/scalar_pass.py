"""Rewriting the statements of one region so that they work on numbers."""

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import reduce

from jitprof.analysis.syntax.carried import read_before_written
from jitprof.analysis.syntax.kernel import assigned_in, names_in, quoted, walk
from jitprof.analysis.syntax.temporaries import allocates
from jitprof.analysis.syntax.types import called_name
from jitprof.tuning.draft import Draft
from jitprof.tuning.editor import UnsupportedError
from jitprof.tuning.memory import owners_in, reads_elements, uses_in
from jitprof.tuning.rewrites.elements import Elements, vector_length
from jitprof.tuning.rewrites.reductions import FOLDS, SUM, is_blas, ndim_of, reduced_arrays

LONGEST_UNROLLED = 4


class ScalarPass:
    """One try at a region, on the guess that none of `names` needs an array."""

    def __init__(
        self, draft: Draft, length: int | None, names: set[str], variables: dict[str, str]
    ) -> None:
        self._draft, self._kernel, self._length, self._names = draft, draft.kernel, length, names
        self._numpy = draft.spelling("numpy")
        self.swaps: dict[ast.AST, str] = {}
        self.variables = dict(variables)
        self.conditions: list[str] = []
        self.assumptions: list[str] = []
        self.in_place: set[ast.stmt] = set()
        """The assignments of an array's name that now write into that array."""
        self._before: dict[ast.If, list[str]] = {}
        self._lines: list[str] = []
        self._bound: dict[ast.expr, str] = {}
        self._values: dict[str, Callable[[Sequence[str]], str]] = {}
        self._elements = Elements(draft, self._number, self._view, self._values)
        self._counters = [draft.fresh(each) for each in ("k", "m", "p")]
        self._scalars = {x: [draft.fresh(f"{x}_{at}") for at in range(length or 0)] for x in names}
        if length:
            self._values |= {x: lambda at, x=x: self._scalars[x][_whole(at)] for x in names}

    def run(self, region: Sequence[ast.stmt]) -> set[str]:
        """Returns the names that do need one. Unless that is none, the results are void."""
        for statement in (x for x in walk(region) if isinstance(x, ast.stmt)):
            parts = [x for x in ast.iter_child_nodes(statement) if isinstance(x, ast.expr)]
            used = names_in(*parts) & self._names
            is_costly = any(
                allocates(self._kernel, x) or is_blas(self._draft, x) for x in walk(parts)
            )
            if not (used or (is_costly and self._draft.is_hot(statement))):
                continue
            self._lines, self._elements.leaves, before = [], [], len(self.conditions)
            try:
                self._rewrite(statement)
            except UnsupportedError:
                del self.conditions[before:]
                if used:
                    return used
        for test, lines in reversed(self._before.items()):
            code = self._draft.editor.block([test], self.swaps, bare=True)
            self.swaps[test] = "\n".join([*lines, code])
        return set()

    def _rewrite(self, statement: ast.stmt) -> None:
        type_of = self._kernel.type_of
        match statement:
            case ast.Assign([ast.Name(name)], value) if name in self._names:
                self._define(statement, name, value)
            case ast.Assign([target], value) | ast.AugAssign(target, _, value) if type_of(
                target
            ).ndim:
                is_rebound = isinstance(target, ast.Name) and isinstance(statement, ast.Assign)
                if is_rebound and not _is_own_update(self._draft, target, value):
                    raise UnsupportedError
                if _is_parallel_reduction(self._draft, target):
                    raise UnsupportedError
                self._store(statement, target, value)
                self.in_place.add(statement)
            case ast.Assign() | ast.AugAssign() | ast.Return() | ast.Expr():
                parts = [x for x in ast.iter_child_nodes(statement) if isinstance(x, ast.expr)]
                swaps = {x: text for each in parts for x, text in self._inner_swaps(each).items()}
                if not swaps:
                    raise UnsupportedError
                self._lines.append(self._draft.editor.block([statement], swaps, bare=True))
            case ast.If(test) | ast.While(test):
                swaps = self._inner_swaps(test)
                if self._lines and isinstance(statement, ast.If):
                    self._draft.editor.block([statement])  # which refuses an `elif`
                    self._before[statement] = self._lines
                elif self._lines:
                    raise UnsupportedError
                self.swaps |= swaps
                return
            case _:
                raise UnsupportedError
        self.swaps[statement] = "\n".join(self._lines)

    def _define(self, statement: ast.Assign, name: str, value: ast.expr) -> None:
        if self._length and self._kernel.types[name].ndim == 1:
            self.variables |= dict.fromkeys(self._scalars[name], self._kernel.types[name].dtype)
            self._assign(self._scalars[name], self._each(value), name in names_in(value))
        elif self._length or not self._can_wait(statement, name):
            raise UnsupportedError
        else:
            self._elements.at(value, self._counters[: self._kernel.types[name].ndim])
            self._values[name] = lambda indices: self._elements.at(value, indices)

    def _can_wait(self, statement: ast.Assign, name: str) -> bool:
        """Whether its elements are still the same at each of its uses."""
        kernel, draft = self._kernel, self._draft
        uses = [x for x in kernel.nodes if isinstance(x, ast.Name) and x.id == name]
        block = next(
            x
            for _, x in ast.iter_fields(kernel.parents[statement])
            if isinstance(x, list) and statement in x
        )
        later = block[block.index(statement) + 1 :]
        if any(isinstance(x.ctx, ast.Store) or x not in set(walk(later)) for x in uses[1:]):
            return False
        last = max((at for at, x in enumerate(later) if name in names_in(x)), default=-1)
        read = names_in(*(self._expanded(statement.value)))
        owners = owners_in(kernel, draft.facts.overlapping)
        changes = uses_in(draft.definition, kernel, draft.facts.written_by, later[: last + 1])
        written = {x for each in changes if each.is_write for x in owners[each.name]}
        self._note_overlap([x.name for x in changes if x.is_write], read)
        return read.isdisjoint(assigned_in(*later[: last + 1])) and not any(
            owners.get(x, set()) & written for x in read
        )

    def _expanded(self, value: ast.expr) -> Iterator[ast.expr]:
        """It, and the values of the temporaries that it uses."""
        yield value
        for node in self._kernel.nodes:
            if (
                isinstance(node, ast.Assign)
                and assigned_in(node) & names_in(value) & self._values.keys()
            ):
                yield from self._expanded(node.value)

    def _store(self, statement: ast.stmt, target: ast.expr, value: ast.expr) -> None:
        def updated(at: Sequence[str]) -> str:
            new = self._elements.at(value, at)
            if not isinstance(statement, ast.AugAssign):
                return new
            text = self._elements.operation(self._elements.at(target, at), statement.op, new, value)
            return _tidied(text)

        ndim, owners = (
            self._kernel.type_of(target).ndim,
            owners_in(self._kernel, self._draft.facts.overlapping),
        )
        dtypes = ("float64",) if names_in(target) & self._names else ("float32", "float64", "int64")
        is_by_data = isinstance(target, ast.Subscript) and reads_elements(
            self._kernel, target.slice
        )
        if self._kernel.type_of(target).dtype not in dtypes or (is_by_data and self._moves(target)):
            raise UnsupportedError
        indices = [[str(at)] for at in range(self._length or 0)] or [self._counters[:ndim]]
        values, targets = (
            list(map(updated, indices)),
            [self._elements.at(target, x) for x in indices],
        )
        own = owners.get(
            next(
                iter(x.id for x in ast.walk(target) if isinstance(x, ast.Name) and x.id in owners),
                "",
            ),
            set(),
        )
        others = [x for x in self._elements.leaves if ast.unparse(x) != ast.unparse(target)]
        overlaps = any(owners.get(name, set()) & own for name in names_in(*others))
        if self._length:
            self._require_length(target, value)
            reads_updated = any(x in y for at, x in enumerate(targets) for y in values[at + 1 :])
            self._assign(targets, values, overlaps or reads_updated)
        elif overlaps:
            raise UnsupportedError
        else:
            self._note_overlap(list(names_in(target)), names_in(*others))
            self._loop(target, value, f"{targets[0]} = {values[0]}", ndim)

    def _moves(self, target: ast.expr) -> bool:
        """Whether its index reads the array that it writes, and so might change on the way."""
        arrays = [
            x.id for x in walk([target]) if isinstance(x, ast.Name) and ndim_of(self._draft, x)
        ]
        return arrays.count(arrays[0]) > 1

    def _assign(self, targets: Sequence[str], values: Sequence[str], is_at_once: bool) -> None:
        if is_at_once:
            self._lines.append(f"{', '.join(targets)} = {', '.join(values)}")
        else:
            self._lines += (f"{x} = {y}" for x, y in zip(targets, values, strict=True))

    def _inner_swaps(self, node: ast.expr) -> dict[ast.AST, str]:
        """For the reductions in an expression, and for the elements of temporaries."""
        if operands := reduced_arrays(self._draft, node):
            with suppress(UnsupportedError):
                return {node: self._reduction(node, operands)}
        if isinstance(node, ast.Subscript) and getattr(node.value, "id", None) in self._names:
            index = ast.unparse(node.slice)
            if (
                self._length
                and not index.isdigit()
                and isinstance(node.ctx, ast.Load)
                and self._kernel.type_of(node).is_number
            ):
                return {node.value: f"({', '.join(self._each(node.value))})"}
            # A variable would not convert what is stored, as an array of another type does.
            can_store = self._length and self._kernel.type_of(node).dtype == "float64"
            if not index.isdigit() or (isinstance(node.ctx, ast.Store) and not can_store):
                raise UnsupportedError
            text = self._elements.at(node.value, [index])
            return {node: text if text.isidentifier() else f"({text})"}
        if isinstance(node, ast.Name) and node.id in self._names:
            raise UnsupportedError
        parts = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
        swaps = {x: text for each in parts for x, text in self._inner_swaps(each).items()}
        # A loop in front of the statement would run even where the expression does not.
        if (
            swaps
            and isinstance(node, ast.IfExp | ast.BoolOp | ast.Lambda | ast.ListComp)
            and self._lines
        ):
            raise UnsupportedError
        return swaps

    def _reduction(self, node: ast.expr, operands: list[ast.expr]) -> str:
        name = called_name(node) if isinstance(node, ast.Call) else "dot"
        dtype, ndim = self._kernel.type_of(node).dtype, ndim_of(self._draft, operands[0])
        is_exact = name in ("all", "any") or (name, dtype) == ("sum", "int64")
        if not (is_exact or self._kernel.type_of(operands[0]).dtype.startswith("float")):
            raise UnsupportedError
        start, step = (each.replace("np.", f"{self._numpy}.") for each in FOLDS.get(name, SUM))

        def term(at: Sequence[str]) -> str:
            factors = [f"({self._elements.at(each, at)})" for each in operands]
            return f"({factors[0]} ** 2)" if name == "norm" else f"({' * '.join(factors)})"

        self._elements.leaves = []
        if self._length and ndim == 1:
            total, count = (
                reduce(step.format, (term([str(at)]) for at in range(self._length))),
                str(self._length),
            )
            self._require_length(*operands)
        elif self._length:
            raise UnsupportedError
        else:
            element, total = term(self._counters[:ndim]), self._variable("total", dtype)
            start = f"{self._numpy}.float32({start})" if dtype == "float32" else start
            self._lines.append(f"{total} = {'0' if dtype == 'int64' else start}")
            update = (
                f"{total} = {step.format(total, element)}"
                if name in FOLDS
                else f"{total} += {element}"
            )
            count = " * ".join(self._loop(None, node, _tidied(update), ndim))
        if name in ("min", "max", "mean") and not self._length:
            self.assumptions.append(f"{quoted(operands[0])} must not be empty.")
        if not is_exact and name not in FOLDS:
            self.assumptions.append(
                f"{quoted(node)} is added up one by one, so its last digits may change."
            )
        text = _tidied(
            {"norm": f"{self._numpy}.sqrt({total})", "mean": f"({total}) / ({count})"}.get(
                name, total
            )
        )
        is_operand = isinstance(
            self._kernel.parents[node], ast.BinOp | ast.UnaryOp | ast.Attribute | ast.Compare
        )
        return f"({text})" if is_operand and name != "norm" and not text.isidentifier() else text

    def _loop(self, target: ast.expr | None, value: ast.expr, line: str, ndim: int) -> list[str]:
        """Returns the lengths that it runs over."""
        whole = [x for x in self._elements.leaves if self._kernel.type_of(x).ndim == ndim]
        if not whole:
            raise UnsupportedError
        lengths = self._elements.lengths(target or whole[0])
        if len(set(map(ast.unparse, self._elements.leaves))) > 1:
            self.assumptions.append(f"No axis of length 1 may be broadcast in {quoted(value)}.")
        headers = (f"for {x} in range({n}):" for x, n in zip(self._counters, lengths, strict=False))
        self._lines.append(self._draft.editor.nested(*headers, line))
        return lengths

    def _each(self, value: ast.expr) -> list[str]:
        texts = [self._elements.at(value, [str(at)]) for at in range(self._length or 0)]
        self._require_length(value)
        return texts

    def _require_length(self, *values: ast.expr) -> None:
        for length in filter(None, (vector_length(self._draft, x) for x in walk(values))):
            if not isinstance(length, ast.Constant):
                self.conditions.append(f"{ast.unparse(length)} == {self._length}")
            elif length.value != self._length:
                raise UnsupportedError
        for leaf in self._elements.leaves:
            if self._kernel.type_of(leaf).ndim > 1 or leaf in self._bound:
                raise UnsupportedError
            self.conditions.append(f"{self._elements.lengths(leaf)[0]} == {self._length}")

    def _number(self, node: ast.expr) -> str:
        """It is computed once, before any element is written."""
        if isinstance(node, ast.Name | ast.Constant) or not names_in(node):
            return ast.unparse(node)
        if node not in self._bound:
            leaves = self._elements.leaves
            text = self._draft.editor.source(node, self._inner_swaps(node))
            self._elements.leaves = leaves
            self._bound[node] = (
                text
                if text.isidentifier()
                else self._variable("factor", self._kernel.type_of(node).dtype)
            )
            self._lines += [f"{self._bound[node]} = {text}"] * (not text.isidentifier())
        return self._bound[node]

    def _view(self, node: ast.expr) -> str:
        if node not in self._bound:
            type_ = self._kernel.type_of(node)
            self._bound[node] = self._variable(
                "part", f"{type_.dtype}[{', '.join([':'] * type_.ndim)}]"
            )
            self._lines.append(f"{self._bound[node]} = {self._draft.editor.source(node)}")
        return self._bound[node]

    def _variable(self, name: str, type_text: str) -> str:
        name = self._draft.fresh(name, self.variables)
        self.variables[name] = type_text
        return name

    def _note_overlap(self, written: Sequence[str], read: set[str]) -> None:
        arrays = [x for x in self._kernel.parameters if self._kernel.type_of(ast.Name(x)).layout]
        for name in (each for each in arrays if each in written):
            for other in (each for each in arrays if each in read and each != name):
                self.assumptions.append(f"`{name}` must not overlap `{other}`.")


def _tidied(code: str) -> str:
    """Without needless brackets."""
    return ast.unparse(ast.parse(code))


def _whole(indices: Sequence[str]) -> int:
    if len(indices) != 1 or not indices[0].isdigit() or int(indices[0]) >= LONGEST_UNROLLED:
        raise UnsupportedError
    return int(indices[0])


def _is_parallel_reduction(draft: Draft, target: ast.expr) -> bool:
    """Numba gives each thread its own `x` for `x += ...`, but not for `x[k] += ...`."""
    loops = filter(draft.is_parallel, draft.kernel.loops_around(target))
    return isinstance(target, ast.Name) and any(
        target.id in read_before_written(each.body) for each in loops
    )


def _is_own_update(draft: Draft, target: ast.expr, value: ast.expr) -> bool:
    """Whether it is `x = x + ...`, for an array of this function's with no other name."""
    name, owners = ast.unparse(target), owners_in(draft.kernel, draft.facts.overlapping)
    is_alone = not any(owners[name] & each for other, each in owners.items() if other != name)
    is_made = all(isinstance(each, ast.expr) for each in owners[name])
    uses = (draft.kernel.parents[x] for x in draft.kernel.nodes if getattr(x, "id", "") == name)
    is_kept = any(
        (isinstance(x, ast.Tuple | ast.List) and not _is_final_or_target(draft, x))
        or (isinstance(x, ast.Call) and called_name(x) == "append")
        for x in uses
    )
    return name in names_in(value) and is_alone and is_made and not is_kept


def _is_final_or_target(draft: Draft, node: ast.Tuple | ast.List) -> bool:
    is_returned = isinstance(draft.kernel.parents[node], ast.Return)
    return is_returned or isinstance(node.ctx, ast.Store)
