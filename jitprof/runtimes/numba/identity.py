"""What makes two of Numba's functions different, where their name and first line do not say."""

import enum
import os
import sys
import weakref
import zlib
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from jitprof import paths, variants
from jitprof.recording.source import SENT_FILE

_MOST_ELEMENTS = 1 << 17
_DEEPEST = 40
_SCALARS = (type(None), bool, float, complex, str, bytes)

_names: "weakref.WeakKeyDictionary[FunctionType, str]" = weakref.WeakKeyDictionary()


def recorded_name(function: FunctionType) -> str:
    """Its qualified name, with a tag if it may have variants. The first answer stays."""
    if function not in _names:
        name, code = function.__qualname__, function.__code__
        is_unique = code.co_name != "<lambda>" and os.path.isfile(code.co_filename)
        if not is_unique or function.__closure__ or _has_own_globals(function):
            place = f"{paths.base_name(code.co_filename)}:{code.co_firstlineno}"
            name = variants.tagged(name, place, ascii(_describe(function, {}, 0)).encode())
        _names[function] = name
    return _names[function]


def _has_own_globals(function: FunctionType) -> bool:
    """As a generator gives them to `exec`. A module's may change under one function."""
    module = sys.modules.get(function.__module__)
    is_modules = type(module) is ModuleType and vars(module) is function.__globals__
    return not is_modules and function.__code__.co_filename != SENT_FILE


def _frozen_by(function: FunctionType) -> list[object]:
    """The values that Numba compiles into the function, but for a module's globals."""
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # The cell is empty.
            values.append(None)
    if _has_own_globals(function):
        values += map(function.__globals__.get, function.__code__.co_names)
    return values


def _describe(value: Any, seen: dict[FunctionType, int], depth: int) -> object:
    """Plain data that is the same in every process. None of the program's own code is run."""
    kind, numpy, numba = type(value), sys.modules["numpy"], sys.modules["numba"]

    def each(values: Any) -> list[object]:
        return [_describe(one, seen, depth + 1) for one in values if depth < _DEEPEST]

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
        return value.__qualname__, each([value.__code__, *_frozen_by(value)])
    if kind is numpy.ndarray or issubclass(kind, numpy.generic):
        array = numpy.asarray(value)
        return array.dtype.str, array.shape, zlib.crc32(array.flat[:_MOST_ELEMENTS].tobytes())
    if issubclass(kind, enum.Enum):
        return kind.__name__, value._name_
    if kind in (ModuleType, BuiltinFunctionType, numpy.ufunc) or issubclass(kind, type):
        return value.__name__
    if issubclass(kind, numpy.dtype | numba.types.Number):
        return str(value)
    if str(kind.__module__).startswith("numba."):
        # A dispatcher, a ufunc or a callback stands for its Python function.
        fields = getattr(value, "__dict__", {})
        held = map(fields.get, ("py_func", "_pyfunc", "_dispatcher"))
        return each(one for one in held if one is not None)
    return kind.__name__
