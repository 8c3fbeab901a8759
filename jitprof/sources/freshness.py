"""Whether a file's text is still the one from which the running code was made."""

import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from jitprof.base.system import process_start
from jitprof.sources.reading import change_time, namespaces_of, own_attributes

CodeKey = tuple[str, int, bytes]
"""A function's qualified name, first line and `co_linetable`, which also holds its columns."""

_MOST_WRAPPERS = 4
_TRIAL_FILE = "<jitprof trial>"
_IGNORE_TRIALS = ("ignore", None, Warning, re.compile(_TRIAL_FILE), 0)

PROGRAM_STARTED = process_start()
"""In ns since the epoch, and kept across forks. 0 if jitprof was first imported after one."""


def is_older_than_process(file: str) -> bool:
    """Whether a file is known to be unchanged since before the program started."""
    changed = change_time(file)
    return changed is not None and changed < PROGRAM_STARTED


def loaded_code(file: str) -> list[CodeType]:
    """The code of the functions and methods that a file's module holds now."""
    values = [value for names in namespaces_of(file) for value in list(names.values())]
    found = (code for value in values for code in code_in(value))
    return [code for code in found if code.co_filename == file]


def compiles_to(text: str, loaded: Collection[CodeType], sampled: Collection[CodeKey] = ()) -> bool:
    """Whether compiling `text` gives all of the `loaded` code and the `sampled` keys."""
    return _compiled(text).issuperset(loaded) and code_keys_in(text).issuperset(sampled)


def code_key(code: CodeType) -> CodeKey:
    return code.co_qualname, code.co_firstlineno, code.co_linetable


def code_keys_in(text: str) -> set[CodeKey]:
    """The keys of all the code that `text` compiles to."""
    return set(map(code_key, _compiled(text)))


def with_nested(codes: Iterable[CodeType]) -> list[CodeType]:
    """These code objects, and all that are defined inside them."""
    found = list(codes)
    for code in found:
        found += [each for each in code.co_consts if isinstance(each, CodeType)]
    return found


def code_in(value: object) -> Iterator[CodeType]:
    """The code of `functions_in`."""
    return (function.__code__ for function in functions_in(value))


def functions_in(value: Any, depth: int = _MOST_WRAPPERS) -> Iterator[FunctionType]:
    """A function itself, a class's methods, or what a decorator wraps."""
    if type(value) is FunctionType:
        yield value
    if not depth:
        return
    attributes = own_attributes(value)
    if issubclass(type(value), type):
        inner = list(attributes.values())
    elif type(value) in (staticmethod, classmethod):
        inner = [value.__func__]
    else:  # decorators, and Numba's dispatchers and ufuncs
        keys = ("__wrapped__", "py_func", "_dispatcher")
        inner = [attributes[key] for key in keys if key in attributes]
    for each in inner:
        yield from functions_in(each, depth - 1)


def compile_quietly(text: str, flags: int = 0) -> Any:
    """Like `compile`, but with no warnings, and None in place of an error."""
    # `catch_warnings` would reach other threads, and make the program repeat its warnings.
    filters: Any = warnings.filters
    filters.insert(0, _IGNORE_TRIALS)
    try:
        return compile(text, _TRIAL_FILE, "exec", flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    finally:
        if _IGNORE_TRIALS in filters:
            filters.remove(_IGNORE_TRIALS)


@lru_cache(maxsize=2)
def _compiled(text: str) -> frozenset[CodeType]:
    code = compile_quietly(text)
    return frozenset(with_nested([code] if code else []))
