"""Virtual functions: names for what has no machine code or Python frame of its own."""

import functools
import os
import sys
import types
from _thread import get_ident
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from types import FrameType
from typing import Any, Self, TypeVar, cast

from jitprof._native import lib
from jitprof.core.native_calls import c_string, check, file_name, line_number, name_of, word
from jitprof.errors import UsageError

_Callable = TypeVar("_Callable", bound=Callable[..., Any])

# These enter and leave a context for their callers.
_CONTEXT_METHODS = {"__enter__", "__exit__", "__aenter__", "__aexit__"}


class VirtualFunction:
    """Use it in a `with` statement, as a decorator, in an inline map or for a trampoline."""

    def __init__(self, id: int, name: str, file: str | None, line: int | None) -> None:
        self._id, self._name, self._file, self._line = id, name, file, line
        # The open zones, with their threads. Holding a frame prevents reuse of its address.
        self._zones: dict[FrameType, list[tuple[Any, int]]] = {}

    @property
    def id(self) -> int:
        return self._id

    @property
    def name(self) -> str:
        return self._name

    @property
    def file(self) -> str | None:
        return self._file

    @property
    def line(self) -> int | None:
        return self._line

    def __enter__(self) -> Self:
        frame = _owner(sys._getframe(1))
        zone = lib.jp_zone_enter(id(frame), self._id)
        if not zone:
            raise MemoryError
        self._zones.setdefault(frame, []).append((zone, get_ident()))
        return self

    def __exit__(self, *exception: object) -> None:
        frame = _owner(sys._getframe(1))
        if frame not in self._zones:
            # Another function entered it, as a test's set-up does for its tear-down.
            open_zones = list(self._zones.items())
            mine = [owner for owner, zones in open_zones if zones and zones[-1][1] == get_ident()]
            if not mine:
                return
            frame = mine[-1]
        zones = self._zones[frame]
        lib.jp_zone_leave(zones.pop()[0])
        if not zones:
            del self._zones[frame]

    def __call__(self, function: _Callable) -> _Callable:
        """Decorate: `function` runs under this one, also each time it resumes."""
        if isinstance(function, staticmethod | classmethod):
            return cast(_Callable, type(function)(self(function.__func__)))
        if isinstance(function, type) or not callable(function):
            raise UsageError(
                f"a virtual function decorates functions and methods, not {function!r}"
            )
        return cast(_Callable, functools.wraps(function)(_wrapped(self, function)))

    def __repr__(self) -> str:
        return f"<VirtualFunction {self._name!r}, id {self._id}>"


_by_id: dict[int, VirtualFunction] = {}
_by_definition: dict[tuple[str, str | None, int | None], VirtualFunction] = {}


def virtual_function(
    name: str,
    file: str | os.PathLike[str] | None = None,
    line: int | None = None,
    id: int | None = None,
) -> VirtualFunction:
    """The function with this name, place and, if you choose one, id. It is made only once."""
    definition = name_of(name, "a function"), file_name(file), line_number(line) or None
    if id is None and definition in _by_definition:
        return _by_definition[definition]
    number = lib.jitprof_new_function_id() if id is None else word(id, "the id")
    result = lib.jitprof_define_function(number, c_string(name), c_string(definition[1]), line or 0)
    check(result, f"cannot define {name!r}")
    function = VirtualFunction(number, *definition)
    if id is None:
        return _by_definition.setdefault(definition, function)
    return _by_id.setdefault(number, function)


def _owner(frame: FrameType) -> FrameType:
    """The frame whose `with` statement this is, past `contextlib` and other context managers."""
    # An `__enter__` that does not call one by name has a `with` statement of its own.
    if (
        frame.f_code.co_name in _CONTEXT_METHODS
        and _CONTEXT_METHODS.isdisjoint(frame.f_code.co_names)
        and not _is_contextlib(frame)
    ):
        return frame
    while (caller := frame.f_back) and (
        frame.f_code.co_name in _CONTEXT_METHODS
        or _is_contextlib(frame)
        or (_is_contextlib(caller) and caller.f_code.co_name in _CONTEXT_METHODS)
    ):
        frame = caller
    return frame


def _is_contextlib(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "contextlib"


def _wrapped(zone: VirtualFunction, function: Callable[..., Any]) -> Callable[..., Any]:
    import inspect

    def plain(*args: Any, **kwargs: Any) -> Any:
        with zone:
            return function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with zone:
            return (yield from function(*args, **kwargs))

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with zone:
            return await function(*args, **kwargs)

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with zone:
            inner = function(*args, **kwargs)
            step = _first_step(inner)
            while True:
                try:
                    value = await step
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield value))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    step = inner.athrow(error)

    if inspect.isasyncgenfunction(function):
        return async_generator
    if inspect.iscoroutinefunction(function):
        return coroutine
    if not inspect.isgeneratorfunction(function):
        return plain
    flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    return types.coroutine(generator) if flags & inspect.CO_ITERABLE_COROUTINE else generator


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hide `inner` from the event loop, which would otherwise close it as its wrapper does."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
