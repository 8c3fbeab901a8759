"""A kernel to tune, with the calls that a program made of it."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numba

from jitprof.runtimes.numba.cacheability import cache_obstacle
from jitprof.tuning.arguments import Call, CannotCopyError, copy_of, overlapping
from jitprof.tuning.definitions import Definition, UntunableError, definitions_of


@dataclass
class Subject:
    """It can be pickled. If `obstacle` is set, the fields after it may be empty."""

    name: str
    file: str
    first_line: int
    seconds: float = 0.0
    """Of all its calls, without compiles."""
    obstacle: str | None = None
    definitions: Sequence[Definition] = ()
    calls: list[Call] = field(default_factory=list)
    """The first is the one to time. The others differ in types, signs or overlap."""
    overlaps: set[tuple[int, int]] = field(default_factory=set)
    """The positions of arguments that shared memory in any of those calls."""
    is_cacheable: bool = False

    @classmethod
    def of(cls, kernel: Any) -> "Subject":
        """As its dispatcher is now, with no calls yet."""
        code = kernel.py_func.__code__
        subject = cls(kernel.py_func.__qualname__, code.co_filename, code.co_firstlineno)
        try:
            subject.definitions = definitions_of(kernel)
        except UntunableError as error:
            subject.obstacle = str(error)
        except Exception as error:  # the program must go on, whatever its globals do when read
            subject.obstacle = f"its definition cannot be read: {error!r}"
        return subject

    def copy_call(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Call | None:
        """None if it has an obstacle, or gets one now. Raises `TypeError` for wrong arguments."""
        bound = inspect.signature(kernel.py_func).bind(*args, **kwargs)
        if bound.kwargs:  # an earlier default has to be spelled out
            bound.apply_defaults()
        values = *bound.args, *bound.kwargs.values()  # Numba takes keyword-only ones by position
        try:
            call = None if self.obstacle else copy_of(values)
        except CannotCopyError as error:
            self.obstacle = str(error)
            return None
        self.overlaps.update(overlapping(values))
        if call and not self.calls:
            functions = (numba.typeof(x) for x in values if callable(x))
            self.is_cacheable = not cache_obstacle(kernel.py_func, functions)
        return call
