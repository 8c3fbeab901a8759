"""What makes two of Numba's functions different, where their name and first line do not say.

That is their code, the values that are frozen into it, and their options. So it belongs to the
function's owner: the dispatcher, ufunc dispatcher or callback that compiles it.
"""

import _ctypes
import ctypes
import dis
import enum
import functools
import sys
import weakref
import zlib
from collections.abc import Iterator, Mapping
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from jitprof.base import paths, variants
from jitprof.recording.source import SENT_FILE
from jitprof.runtimes.numba.internals import core, python_stack

_MOST_ELEMENTS = 1 << 17
_DEEPEST = 40
_SCALARS = (type(None), bool, float, complex, str, bytes)
# Their attributes are the same for every kernel, and some are imported only when first used.
_CONSTANT_PACKAGES = ("numba", "numpy")
_OPTIONS_WITHOUT_EFFECT = ("nopython", "no_cpython_wrapper", "no_cfunc_wrapper")
_COMPILING = {
    f"{x}.compile" for x in ("Dispatcher", "UFuncDispatcher", "CFunc", "LiftedLoop", "LiftedWith")
}
_INLINING = "InlineInlinables._do_work"

_digests: "weakref.WeakKeyDictionary[Any, str | None]" = weakref.WeakKeyDictionary()
"""By owner, as of its first compile. None where it is not known."""
_latest: "weakref.WeakKeyDictionary[FunctionType, str | None]" = weakref.WeakKeyDictionary()
"""For what Numba builds after the owner's compile, such as a ufunc's loop."""
_addresses: dict[object, dict[int | None, int]] = {}


def recorded_name(function: FunctionType, owner: Any = None) -> str:
    """Its qualified name, with a tag. `owner` is by default the one that is compiling it.

    All of an owner's signatures have the name of its first, until `forget`.
    """
    variables = _compiler_variables(function) if owner is None else {"self": owner}
    if "val" in variables:  # Each inlining takes the globals anew.
        _latest[function] = _digest(function, variables["val"], {})
    elif variables:
        owner = variables["self"]
        digest = _digest(function, owner, {}, variables.get("topt"))
        _latest[function] = _digests[owner] = digest
    elif function not in _latest:
        _latest[function] = _digest(function, None, {})
    if (digest := _latest[function]) is None:
        return function.__qualname__
    code = function.__code__
    place = f"{paths.base_name(code.co_filename)}:{code.co_firstlineno}"
    return variants.tagged(function.__qualname__, place, digest)


def add_lifted_block(block: Any, function: FunctionType) -> None:
    """Note the dispatcher of a block that is being cut out of `function`, or unpickled."""
    _digests[block] = _latest.get(function)


def forget(owner: Any) -> None:
    """Call it when an owner drops its code, so that its next compile freezes new values."""
    _digests.pop(owner, None)


def _compiler_variables(function: FunctionType) -> Mapping[str, Any]:
    """Those of the innermost frame in which Numba compiles or inlines `function`, if any."""
    for module, frame in python_stack():
        name = frame.f_code.co_qualname
        if (name in _COMPILING or name == _INLINING) and module.startswith("numba."):
            variables = frame.f_locals
            if _function_of(variables.get("val" if name == _INLINING else "self")) is function:
                return variables
    return {}


def _function_of(owner: Any) -> Any:
    fields = getattr(owner, "__dict__", {})
    return fields.get("py_func") or fields.get("_pyfunc")


def _digest(
    function: FunctionType, owner: Any, known: dict[Any, str | None], options: Any = None
) -> str | None:
    """The digest is the same in every process, and wherever in its file the function is."""
    if owner is not None and owner in _digests:
        return _digests[owner]
    if owner not in known:
        known[owner] = None  # It may call itself.
        options = _options_of(owner, options)
        # Object mode looks its globals up as it runs.
        space = {} if options.get("forceobj") else function.__globals__ | _globals_compiled(owner)
        parts = function.__qualname__, function.__code__, *_frozen_by(function, space)
        described = _describe((parts, _as_tuples(options)), known, {function: 0}, 0)
        known[owner] = variants.digest(ascii(described).encode())
    return known[owner]


def _options_of(owner: Any, given: Any) -> dict[str, Any]:
    if owner is None:
        return {}
    fields = vars(vars(owner).get("_compiler", owner))
    pipeline = fields.get("pipeline_class")
    options = {
        **(given or fields.get("targetoptions") or {}),
        "locals": fields.get("locals") or None,
        "pipeline": None if pipeline is core("compiler").Compiler else pipeline,
        "owner": None if isinstance(owner, core("dispatcher").Dispatcher) else type(owner),
    }
    return {k: x for k, x in options.items() if x is not None and k not in _OPTIONS_WITHOUT_EFFECT}


def _as_tuples(option: Any) -> Any:
    if type(option) is dict:
        return tuple((key, _as_tuples(option[key])) for key in sorted(option))
    return frozenset(option) if type(option) is set else option


def _globals_compiled(owner: Any) -> dict[str, Any]:
    """The values that globals had, if the owner compiled before anything was watching."""
    first = next(iter(getattr(owner, "overloads", {}).values()), None)
    blocks = getattr(first and first.type_annotation, "blocks", {})
    ir = core("ir")
    values = (each.value for block in blocks.values() for each in block.find_insts(ir.Assign))
    return {each.name: each.value for each in values if isinstance(each, ir.Global)}


def _own_globals(function: FunctionType) -> dict[str, Any]:
    """Those that a code generator gave to `exec`. A module's are left out, as they may change."""
    module = sys.modules.get(function.__module__)
    is_modules = type(module) is ModuleType and vars(module) is function.__globals__
    return {} if is_modules or function.__code__.co_filename == SENT_FILE else function.__globals__


def _frozen_by(function: FunctionType, space: dict[str, Any]) -> Iterator[object]:
    """The values of its closure, and those that it takes from `space` and from modules there."""
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The cell is empty.
            yield None
    for name, *attributes in _global_paths(function.__code__) if space else ():
        value = space.get(name)
        for attribute in attributes:
            if type(value) is not ModuleType or value.__name__ in _CONSTANT_PACKAGES:
                break
            value = vars(value).get(attribute)
        yield value


@functools.lru_cache(maxsize=1024)
def _global_paths(code: CodeType) -> list[list[str]]:
    """Each global that the code reads, with the attributes that it then reads of that."""
    found: list[list[str]] = []
    path: list[str] = []
    for each in dis.get_instructions(code):
        if each.opname == "LOAD_GLOBAL":
            found.append(path := [each.argval])
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            path.append(each.argval)
        elif each.opname != "EXTENDED_ARG":
            path = []
    return found + [
        x for each in code.co_consts if type(each) is CodeType for x in _global_paths(each)
    ]


def _numbered(description: object, address: int | None) -> object:
    """Tells apart values that look alike by the order in which their addresses were first seen."""
    addresses = _addresses.setdefault(description, {})
    return description, addresses.setdefault(address, len(addresses))


def _describe(
    value: Any, known: dict[Any, str | None], seen: dict[FunctionType, int], depth: int
) -> object:
    """Plain data that is the same in every process. None of the program's own code is run."""
    kind, numpy, numba = type(value), sys.modules["numpy"], sys.modules["numba"]

    def each(values: Any) -> list[object]:
        return [_describe(one, known, seen, depth + 1) for one in values if depth < _DEEPEST]

    if kind in _SCALARS:
        return value
    if kind is int:
        return hex(value)  # There is a limit on decimal digits.
    if issubclass(kind, tuple):
        return each(tuple.__iter__(value))
    if kind is frozenset:
        return sorted(map(ascii, each(value)))
    if kind is CodeType:
        return value.co_code, value.co_linetable, value.co_names, each(value.co_consts)
    if kind is FunctionType:
        if value in seen:
            return seen[value]
        seen[value] = len(seen)
        return value.__qualname__, each([value.__code__, *_frozen_by(value, _own_globals(value))])
    if kind is numpy.ndarray or issubclass(kind, numpy.generic):
        array = numpy.asarray(value)
        start = array.dtype.str, array.shape, zlib.crc32(array.flat[:_MOST_ELEMENTS].tobytes())
        return start if array.size <= _MOST_ELEMENTS else _numbered(start, array.ctypes.data)
    if issubclass(kind, _ctypes.CFuncPtr):
        return _numbered(vars(value).get("__name__"), ctypes.cast(value, ctypes.c_void_p).value)
    if kind.__module__ == "_cffi_backend" and kind.__name__.endswith(("CDataBase", "CDataOwnGC")):
        return _numbered(None, hash(value))  # which follows the address
    if issubclass(kind, enum.Enum):
        return kind.__name__, value._name_
    if kind in (ModuleType, BuiltinFunctionType, numpy.ufunc) or issubclass(kind, type):
        return value.__name__
    if issubclass(kind, numpy.dtype | numba.types.Number):
        return str(value)
    if str(kind.__module__).startswith("numba."):
        owner = getattr(value, "__dict__", {}).get("_dispatcher", value)  # A ufunc has one.
        if type(function := _function_of(owner)) is FunctionType:
            return _digest(function, owner, known)
    return kind.__name__
