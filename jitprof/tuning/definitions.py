"""A kernel and the kernels that it calls, as text and values that a child can compile."""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba import cloudpickle
from numba.core.registry import CPUDispatcher

from jitprof.analysis.syntax.kernel import Kernel, parse_kernel, walk
from jitprof.runtimes.numba.internals import is_numba_file
from jitprof.sources.freshness import compiles_to, with_nested
from jitprof.sources.reading import command_code

_PACKAGES = ("numpy", "numba", "math", "cmath", "random")
_FOREIGN = ("ctypes", "_ctypes", "_cffi_backend", "cffi")


class UntunableError(Exception):
    """Its message completes "It was left alone because"."""


@dataclass(frozen=True)
class Definition:
    """One compiled function."""

    name: str
    file: str
    first_line: int
    text: str
    """With its decorators, and indented as in the file."""
    options: Mapping[str, Any]
    signatures: Sequence[Any] | None
    """None unless it was given some, and so compiles for no others."""
    is_cached: bool
    callees: Mapping[str, int]
    """The position of each one's definition, by the name that this calls it by."""
    meanings: Mapping[str, str]
    """For each global name of its module, what it is of NumPy, Numba or `math`; or else ""."""
    numbers: Mapping[str, float]
    """The global numbers that it reads."""
    pickled: bytes
    """Its other globals, its closure, its defaults and the types of its `locals`."""
    owns_decorator: bool = True
    """False for a second kernel of one function, as `njit(first.py_func)` makes."""

    @property
    def place(self) -> tuple[str, int]:
        return self.file, self.first_line

    def parsed(self, variables: Mapping[str, str]) -> Kernel:
        """Its syntax, with the line numbers of its file."""
        variables = {x: "function" for x, each in self.meanings.items() if not each} | {**variables}
        kernel = parse_kernel(dict(enumerate(self.text.split("\n"), self.first_line)), variables)
        if kernel is None:
            raise UntunableError(f"{self.name} is no `def` of its own, or is too large")
        return kernel

    def meaning(self, node: ast.expr) -> str:
        """Such as "numpy.linalg.norm" for `np.linalg.norm`, "len", or "" for anything else."""
        if isinstance(node, ast.Attribute):
            owner = self.meaning(node.value)
            return f"{owner}.{node.attr}" if owner.startswith(_PACKAGES) else ""
        return self.meanings.get(node.id, node.id) if isinstance(node, ast.Name) else ""


def is_users_kernel(value: object) -> bool:
    """Whether it is what `njit` makes of a function that is not Numba's own."""
    return type(value) is CPUDispatcher and not is_numba_file(value.py_func.__code__.co_filename)  # type: ignore[attr-defined]


def definitions_of(kernel: Any) -> list[Definition]:
    """Its own comes first. Raises `UntunableError`."""
    dispatchers, definitions = [kernel], []
    for dispatcher in dispatchers:
        function: FunctionType = dispatcher.py_func
        values = _values_of(function)
        callees = {name: each for name, each in values.items() if _has_source(each)}
        dispatchers += {each for each in callees.values() if each not in dispatchers}
        others = {name: each for name, each in values.items() if name not in callees}
        try:
            pickled = cloudpickle.dumps((others, function.__defaults__, dispatcher.locals))
        except Exception as error:
            raise UntunableError(_why_not_copied(function, others, error)) from None
        definition = Definition(
            name=function.__qualname__,
            file=function.__code__.co_filename,
            first_line=function.__code__.co_firstlineno,
            text=_text_of(function),
            options=dict(dispatcher.targetoptions),
            signatures=None if dispatcher._can_compile else dispatcher.nopython_signatures,
            is_cached=type(dispatcher._cache).__name__ != "NullCache",
            callees={name: dispatchers.index(each) for name, each in callees.items()},
            meanings={x: _meaning(each) for x, each in (function.__globals__ | values).items()},
            numbers={x: each for x, each in values.items() if type(each) in (int, float)},
            pickled=pickled,
            owns_decorator=_owns_decorator(dispatcher),
        )
        if effect := next(_side_effects(definition, others), None):
            raise UntunableError(f"{definition.name} {effect}")
        definitions.append(definition)
    return definitions


def compile_all(definitions: Sequence[Definition], files: Sequence[str], **options: Any) -> Any:
    """The first one's dispatcher. Each is compiled as if it were in its file of `files`."""
    namespaces, dispatchers = [], list[Any]()
    for definition, file in zip(definitions, files, strict=True):
        values, defaults, local_types = cloudpickle.loads(definition.pickled)
        tree = definition.parsed({}).tree
        # A decorator that does nothing keeps the function's first line.
        idle = ast.copy_location(ast.Name("as_written", ast.Load()), tree)
        idle.lineno = idle.end_lineno = definition.first_line
        idle.col_offset = idle.end_col_offset = 0
        tree.decorator_list, tree.returns, tree.args.defaults = [idle], None, []
        tree.args.kw_defaults = [None] * len(tree.args.kwonlyargs)
        for argument in walk([tree.args]):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        # Numba's cache finds a function's globals by its module's name.
        name = f"jitprof_{Path(file).parent.name}_{Path(file).stem}"
        module = sys.modules[name] = ModuleType(name)
        # A rewrite may use globals that the original did not.
        meanings = {x: resolve_name(each) for x, each in definition.meanings.items() if each}
        vars(module).update({**meanings, **definition.numbers, **values})
        scope: dict[str, Any] = {"as_written": lambda function: function}
        exec(compile(ast.Module([tree], []), file, "exec"), vars(module), scope)
        scope[tree.name].__defaults__ = defaults
        chosen = {**definition.options, **options, "locals": local_types}
        chosen["cache"] = options.get("cache", False) and not dispatchers
        dispatchers.append(numba.jit(**chosen)(scope[tree.name]))
        namespaces.append(vars(module))
    for definition, namespace in zip(definitions, namespaces, strict=True):
        namespace.update({name: dispatchers[at] for name, at in definition.callees.items()})
    for definition, dispatcher in reversed(list(zip(definitions, dispatchers, strict=True))):
        for signature in definition.signatures or ():
            dispatcher.compile(signature)
        dispatcher.disable_compile(bool(definition.signatures))
    return dispatchers[0]


def _values_of(function: FunctionType) -> dict[str, Any]:
    names = {name for code in with_nested([function.__code__]) for name in code.co_names}
    values = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return values | {name: cell.cell_contents for name, cell in cells}


def _owns_decorator(dispatcher: Any) -> bool:
    function = dispatcher.py_func
    named = function.__globals__.get(function.__name__)
    return named is dispatcher or not is_users_kernel(named) or named.py_func is not function


def _has_source(value: Any) -> bool:
    return (
        is_users_kernel(value)
        and value.py_func.__name__ != "<lambda>"
        and bool(_lines_of(value.py_func))
    )


def _lines_of(function: FunctionType) -> list[str]:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, function.__globals__)
    return lines or ((command_code() or "").splitlines(True) if file == "<string>" else [])


def _text_of(function: FunctionType) -> str:
    code, lines = function.__code__, _lines_of(function)
    if not lines:
        raise UntunableError(f"the source of {function.__qualname__} is not available")
    is_file = not code.co_filename.startswith("<") and "ipykernel_" not in code.co_filename
    if is_file and not compiles_to("".join(lines), [code]):
        raise UntunableError(
            f"{code.co_filename} has changed since {function.__qualname__} was loaded"
        )
    return "".join(inspect.getblock(lines[code.co_firstlineno - 1 :])).rstrip("\n")


def _meaning(value: object) -> str:
    if type(value) is ModuleType:
        return value.__name__ if value.__name__.partition(".")[0] in _PACKAGES else ""
    name = inspect.getattr_static(value, "__name__", None) and getattr(value, "__name__", None)
    owners = (
        x
        for x in _PACKAGES
        if isinstance(name, str) and vars(sys.modules.get(x, sys)).get(name) is value
    )
    return next((f"{owner}.{name}" for owner in owners), "")


def _is_foreign(value: object) -> bool:
    kinds = {each.__name__ for each in type(value).__mro__}
    modules = {each.__module__ for each in type(value).__mro__}
    return not (modules.isdisjoint(_FOREIGN) and kinds.isdisjoint(("ExternalFunction", "CFunc")))


def _why_not_copied(function: FunctionType, values: Mapping[str, Any], error: Exception) -> str:
    if name := next((name for name, each in values.items() if _is_foreign(each)), None):
        return f"{function.__qualname__} calls `{name}`, foreign code that may have side effects"
    return f"the globals of {function.__qualname__} cannot be copied: {error}"


def _side_effects(definition: Definition, values: Mapping[str, Any]) -> Iterator[str]:
    if not definition.options.get("nopython", True) or definition.options.get("forceobj"):
        yield "runs in object mode, where it may have side effects"
    for node in definition.parsed({}).nodes:
        if isinstance(node, ast.Yield | ast.YieldFrom):
            yield "is a generator"
        elif isinstance(node, ast.Name | ast.Attribute) and definition.meaning(node) == "print":
            yield "prints, which is a side effect"
        elif isinstance(node, ast.With) and "objmode" in ast.unparse(node.items[0]):
            yield "has an objmode block, which may have side effects"
        elif isinstance(node, ast.Name) and _is_foreign(values.get(node.id)):
            yield f"calls `{node.id}`, foreign code that may have side effects"


def first_line(error: Exception) -> str:
    """The line of an error, perhaps one of Numba's, that says what is wrong."""
    lines = [each.strip() for each in str(error).splitlines() if each.strip()]
    return next((each for each in lines if not each.startswith("Failed in")), type(error).__name__)
