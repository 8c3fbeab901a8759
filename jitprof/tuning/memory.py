"""Which arrays a function's statements read and write, and which of those may be the same."""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from jitprof.analysis.syntax.accesses import accesses_in
from jitprof.analysis.syntax.kernel import Kernel, walk
from jitprof.analysis.syntax.temporaries import allocates
from jitprof.analysis.syntax.types import (
    ALLOCATORS,
    FLOAT_FUNCTIONS,
    REDUCTIONS,
    SAME_TYPE_FUNCTIONS,
    UNKNOWN,
    called_name,
    parse_type,
)
from jitprof.tuning.definitions import Definition
from jitprof.tuning.editor import UnsupportedError

_BUILTINS = ("range", "len", "min", "max", "abs", "int", "float", "bool", "complex", "round", "pow")
OF_SHAPE = ("shape", "size", "ndim", "dtype")
QUERIES = (
    *REDUCTIONS,
    "argmin",
    "argmax",
    "any",
    "all",
    "copy",
    "astype",
    "median",
    "array",
    "cross",
)
"""Methods and NumPy functions that only read an array, and return no view of it."""
_OF_NUMBERS = ("floor", "ceil", "rint", "isnan", "isfinite", "divide", "searchsorted", "conj")
_OF_TWO = (
    "hypot",
    "arctan2",
    "fmod",
    "minimum",
    "maximum",
    "power",
    "divide",
    "dot",
    "vdot",
    "cross",
    "searchsorted",
)


class Use(NamedTuple):
    """A read or a write of an array."""

    name: str
    indices: Sequence[ast.expr]
    """For its first axes. A slice, or the lack of an index, stands for any."""
    is_write: bool
    node: ast.expr


def uses_in(
    definition: Definition,
    kernel: Kernel,
    written_by: Mapping[str, frozenset[int] | None],
    statements: Iterable[ast.stmt],
) -> list[Use]:
    """Raises `UnsupportedError` if they have any other effect, or one that cannot be told."""
    nodes, uses = list(walk(statements)), []
    whole = {each.array: each for each in accesses_in(kernel, nodes)}
    written = {x for node in nodes for x in _written_by_call(definition, kernel, written_by, node)}
    for node in nodes:
        parent = kernel.parents[node]
        if isinstance(
            node, ast.Try | ast.With | ast.Raise | ast.Assert | ast.Global | ast.Lambda | ast.Delete
        ):
            raise UnsupportedError
        is_stored = isinstance(node, ast.Subscript | ast.Attribute) and isinstance(
            node.ctx, ast.Store
        )
        if (
            (is_stored or node in written)
            and _root(node) not in whole
            and not _is_array(kernel, node)
        ):
            raise UnsupportedError
        if not isinstance(node, ast.Name) or getattr(parent, "attr", "") in OF_SHAPE:
            continue
        if kernel.type_of(node).container not in ("", "tuple") and isinstance(
            parent, ast.AugAssign
        ):
            raise UnsupportedError
        if isinstance(parent, ast.Call) and definition.meaning(parent.func) == "len":
            continue
        if access := whole.get(node):
            is_write = (
                access.is_write or access.node in written or _is_stored_into(kernel, access.node)
            )
            uses.append(Use(node.id, access.indices, is_write, access.node))
        elif _is_array(kernel, node) and (
            isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign)
        ):
            is_write = (
                node in written or isinstance(node.ctx, ast.Store) or _is_stored_into(kernel, node)
            )
            uses.append(Use(node.id, (), is_write, node))
        elif _holds_arrays(kernel, node) and isinstance(node.ctx, ast.Load):
            uses.append(Use(node.id, (), False, node))
    return uses


def owners_in(kernel: Kernel, overlapping: Iterable[frozenset[str]]) -> dict[str, set[object]]:
    """For each array's name, the allocations and arguments whose memory it may refer to."""
    arrays = [name for name, type_ in kernel.types.items() if type_.layout]
    arrays += (x for x in sorted(kernel.own_names) if _holds_arrays(kernel, ast.Name(x)))
    bound = {name: values for name in arrays if (values := list(_values_of(kernel, name)))}
    owners: dict[str, set[object]] = {name: set() for name in arrays}
    for name in arrays:
        if name in kernel.parameters or name not in bound:
            owners[name] |= {name, *(each for each in overlapping if name in each)}
    rotated = _rotated_names(kernel)
    for _ in arrays:
        for name, values in bound.items():
            for value in values:
                if isinstance(value, ast.expr) and allocates(kernel, value):
                    owners[name].add(value)
                elif not (isinstance(value, ast.Name) and {name, value.id} <= rotated):
                    names = [x.id for x in ast.walk(value) if isinstance(x, ast.Name)]
                    sources = [
                        owners.get(x) or {x}
                        for x in names
                        if not kernel.types.get(x, UNKNOWN).is_number
                    ]
                    owners[name] |= set().union(*sources) - {"np", "numpy"} or {value}
    # Names that only change places are apart from each other, but each may be what another was.
    for name, other in combinations(sorted(rotated & owners.keys()), 2):
        for third in owners.keys() - rotated:
            for one, two in (name, other), (other, name):
                if owners[third] & owners[one]:
                    owners[third].add((two,))
                    owners[two].add((two,))
    return owners


def reads_elements(kernel: Kernel, node: ast.expr) -> bool:
    """Whether an expression's value can depend on more than numbers, and than arrays' shapes."""
    for name in (each for each in ast.walk(node) if isinstance(each, ast.Name)):
        parent, type_ = kernel.parents[name], kernel.type_of(name)
        is_sized = isinstance(parent, ast.Call) and called_name(parent) == "len"
        is_data = (
            type_.layout or type_.container not in ("", "tuple") or _holds_arrays(kernel, name)
        )
        if is_data and not (is_sized or getattr(parent, "attr", "") in OF_SHAPE):
            return True
    return any(isinstance(each, ast.Call) and not called_name(each) for each in ast.walk(node))


def view_of(kernel: Kernel, name: str) -> ast.Subscript | None:
    """The subscript of another array that a name is, if that is its only binding."""
    match list(_values_of(kernel, name)):
        case [ast.Subscript(ast.Name()) as value] if name not in kernel.parameters:
            # `for row in a[i]` and `u, v = a[i]` bind parts of it.
            match kernel.parents[value]:
                case ast.Assign([ast.Name()]) | ast.Tuple() if not allocates(kernel, value):
                    return value
    return None


def writes_of(
    definitions: Sequence[Definition], kernels: Sequence[Kernel]
) -> list[frozenset[int] | None]:
    """For each function, the positions of the arguments that it writes; None if it does more."""
    found: list[frozenset[int] | None] = [None] * len(definitions)
    for _ in definitions:  # a caller is known once its callees are
        for at, (definition, kernel) in enumerate(zip(definitions, kernels, strict=True)):
            callees = {name: found[index] for name, index in definition.callees.items()}
            try:
                uses = uses_in(definition, kernel, callees, kernel.tree.body)
            except UnsupportedError:
                continue
            owners = owners_in(kernel, ())
            written = {x for each in uses if each.is_write for x in owners[each.name]}
            found[at] = frozenset(n for n, name in enumerate(kernel.parameters) if name in written)
    return found


def _holds_arrays(kernel: Kernel, node: ast.Name) -> bool:
    """Whether it may: a container, a tuple or an object among the function's own names."""
    type_ = kernel.type_of(node)
    is_known = type_.is_number or type_.layout or (type_.container == "tuple" and type_.dtype)
    return not is_known and node.id in kernel.own_names


def _is_array(kernel: Kernel, node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and bool(kernel.type_of(node).layout)


def _root(node: ast.AST) -> ast.AST:
    while isinstance(node, ast.Subscript):
        node = node.value
    return node


def _is_stored_into(kernel: Kernel, node: ast.AST) -> bool:
    """As `a[1:]` is in `a[1:][0] = 1`, and `a` in `a.T[0] = 1`."""
    parent = kernel.parents[node]
    if not isinstance(parent, ast.Subscript | ast.Attribute) or parent.value is not node:
        return False
    return isinstance(parent.ctx, ast.Store) or _is_stored_into(kernel, parent)


def _written_by_call(
    definition: Definition,
    kernel: Kernel,
    written_by: Mapping[str, frozenset[int] | None],
    node: ast.AST,
) -> list[ast.expr]:
    if not isinstance(node, ast.Call):
        return []
    meaning, name = definition.meaning(node.func), called_name(node)
    if isinstance(node.func, ast.Name) and node.func.id in written_by:
        if (positions := written_by[node.func.id]) is None or (positions and node.keywords):
            raise UnsupportedError
        return [each for at, each in enumerate(node.args) if at in positions]
    if isinstance(node.func, ast.Attribute) and kernel.type_of(node.func.value).layout:
        if name in ("fill", "sort"):
            return [node.func.value]
        is_pure = name in QUERIES
    elif meaning.startswith("numpy.") and "random" not in meaning:
        # A further argument of a ufunc is its output.
        is_known = name in (*FLOAT_FUNCTIONS, *SAME_TYPE_FUNCTIONS, *QUERIES, *_OF_NUMBERS)
        is_pure = is_known and len(node.args) <= 1 + (name in _OF_TWO)
        is_pure |= name in ALLOCATORS or parse_type(name).is_number
    else:
        is_pure = meaning in (*_BUILTINS, "ord", "numba.prange") or meaning.startswith(
            ("math.", "cmath.")
        )
    if not is_pure or any(each.arg == "out" for each in node.keywords):
        raise UnsupportedError
    return []


def _values_of(kernel: Kernel, name: str) -> Iterator[ast.AST]:
    """What each binding of a name is made from."""
    for node in kernel.nodes:
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store):
            parent, statement = kernel.parents[node], kernel.statement_of(node)
            value = getattr(statement, "value", None) or getattr(statement, "iter", statement)
            if (
                isinstance(parent, ast.Tuple)
                and isinstance(value, ast.Tuple)
                and len(value.elts) == len(parent.elts)
            ):
                yield value.elts[parent.elts.index(node)]
            elif not isinstance(statement, ast.AugAssign):
                yield value


def _rotated_names(kernel: Kernel) -> set[str]:
    """Those of `a, b = b, a`, or of the same swap through a third name."""
    names: set[str] = set()
    for node in kernel.nodes:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                sides = [sorted(map(ast.unparse, each)) for each in (targets, values)]
                names.update(sides[0] if sides[0] == sides[1] else ())
            case ast.For(body=body) | ast.While(body=body):
                pairs = [
                    (ast.unparse(x.targets[0]), ast.unparse(x.value))
                    if isinstance(x, ast.Assign)
                    else ("", "?")
                    for x in body
                ]
                for (spare, one), (same, other), last in zip(
                    pairs, pairs[1:], pairs[2:], strict=False
                ):
                    if same == one and last == (other, spare):
                        names.update((spare, one, other))
    rebound = {
        x
        for x in names
        for each in _values_of(kernel, x)
        if isinstance(each, ast.Name) and each.id not in names
    }
    return set() if rebound else names
