"""Watching the program's Python objects and imports, without changing what they do.

Folding knows this file's wrappers by its name and by those of the functions that make them.
"""

import functools
import sys
from _thread import get_ident
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any, Self

from jitprof.errors import warn_on_failure

After = Callable[[Any, BaseException | None], None]
"""Gets the result of a call and None, or None and the error that it raised."""
Before = Callable[..., After | None]
"""Gets the arguments of a call, and may return what is to be called after it."""

_INHERITED = object()
_watching_imports = warn_on_failure("cannot watch for runtimes, so their code may show as unknown")


class Patch:
    """Replaces an attribute of a class, module or instance with `wrap(original)`.

    It may be applied and undone any number of times, by any thread. If someone else has patched the
    attribute since, `undo` leaves that in place. They may go on calling the wrapper, so it must be
    harmless once it is not wanted.
    """

    def __init__(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        self._owner, self._name, self._wrap = owner, name, wrap
        self._wrappers: dict[int, tuple[object, object]] = {}
        """By its id, each that may be in use, with what it replaced."""

    def apply(self) -> Self:
        """Does nothing if the attribute is one of this patch's wrappers already."""
        current = self._current()
        if id(current) not in self._wrappers:
            is_inherited = current is _INHERITED
            wrapper = self._wrap(getattr(self._owner, self._name) if is_inherited else current)
            self._wrappers[id(wrapper)] = wrapper, current
            setattr(self._owner, self._name, wrapper)
        return self

    def undo(self) -> None:
        """Does nothing unless the attribute is one of this patch's wrappers."""
        if ours := self._wrappers.pop(id(self._current()), None):
            if ours[1] is _INHERITED:
                delattr(self._owner, self._name)
            else:
                setattr(self._owner, self._name, ours[1])

    def _current(self) -> object:
        if hasattr(self._owner, "__dict__"):
            return vars(self._owner).get(self._name, _INHERITED)
        return getattr(self._owner, self._name)


def observe(owner: Any, name: str, before: Before, warning: str) -> Patch:
    """Call `before` at each call of a function. If it or its `After` fails, warn and carry on."""
    require_functions(owner, name)
    return Patch(owner, name, lambda original: surrounded(original, before, warning)).apply()


def replace(owner: Any, name: str, substitute: Callable[..., Any]) -> Patch:
    """Call `substitute(original, *arguments)` in place of a function. Its errors pass through."""
    require_functions(owner, name)
    return Patch(owner, name, lambda original: replaced(original, substitute)).apply()


def attempt(owner: Any, name: str, substitute: Callable[..., bool], warning: str) -> Patch:
    """As `replace`, for a function that returns nothing. `substitute` says whether it did the work.

    If it declines or fails, the original is called.
    """

    def either(original: FunctionType, /, *args: object, **kwargs: object) -> object:
        with warn_on_failure(warning):
            if substitute(original, *args, **kwargs):
                return None
        return original(*args, **kwargs)

    return replace(owner, name, either)


def require_functions(owner: Any, *names: str) -> None:
    """Raise unless a class or module itself defines each of these as a plain Python function."""
    for name in names:
        if not isinstance(vars(owner)[name], FunctionType):
            raise TypeError(f"{owner.__name__}.{name} is not a plain function")


def surrounded(original: Callable[..., Any], before: Before, warning: str) -> Callable[..., Any]:
    """The wrapper that `observe` makes, for a `Patch` of any callable."""

    @functools.wraps(original)
    def method(*args: object, **kwargs: object) -> Any:
        after = None
        with warn_on_failure(warning):
            after = before(*args, **kwargs)
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            _hide_wrappers(error)
            if after:
                with warn_on_failure(warning):
                    after(None, error)
            raise
        if after:
            with warn_on_failure(warning):
                after(result, None)
        return result

    return method


def replaced(original: Callable[..., Any], substitute: Callable[..., Any]) -> Callable[..., Any]:
    """The wrapper that `replace` makes, for a `Patch` of any callable."""

    @functools.wraps(original)
    def method(*args: object, **kwargs: object) -> Any:
        try:
            return substitute(original, *args, **kwargs)
        except BaseException as error:
            _hide_wrappers(error)
            raise

    return method


def _hide_wrappers(error: BaseException) -> None:
    """Start the traceback at the wrapped function's frame. A bare `raise` adds no frame to it."""
    step = error.__traceback__
    # By the module's name, since an import hook may respell a path.
    while step and str(step.tb_frame.f_globals.get("__name__")).startswith("jitprof."):
        step = step.tb_next
    error.__traceback__ = step


class ImportWatcher:
    """Calls `on_arrival(key, module)` once for each awaited module, as soon as it is imported.

    It finds nothing and wraps no loader, so imports go as they would without it. It learns of the
    end of an import from the module's lock, which is released just before the importer carries on.
    """

    def __init__(
        self,
        on_arrival: Callable[[str, ModuleType], None],
        after_arrivals: Callable[[], None] = lambda: None,
    ) -> None:
        """`after_arrivals` follows each batch of arrivals, except those that `start` finds."""
        self._on_arrival, self._after_arrivals = on_arrival, after_arrivals
        self._awaited: dict[str, str] = {}
        self._is_watching = False

    def await_modules(self, names_by_key: Mapping[str, Iterable[str]]) -> None:
        """Modules that are found together arrive in this order."""
        self._awaited |= {name: key for key, names in names_by_key.items() for name in names}

    def start(self) -> None:
        """Report the modules that are imported already, and then watch for the others."""
        # Reporting takes long enough for another thread to finish an import.
        while self._report_arrivals():
            pass
        self._is_watching = True
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in list(self._awaited):
            self._await_end(name)

    def stop(self) -> None:
        """It stays in `sys.meta_path`, or an import in another thread could skip a finder."""
        self._is_watching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self._is_watching and name in self._awaited:
            self._await_end(name)
        self._check()

    def _check(self) -> None:
        with _watching_imports:
            if self._is_watching and self._report_arrivals():
                self._after_arrivals()

    def _report_arrivals(self) -> bool:
        arrived = [name for name in list(self._awaited) if _is_imported(name)]
        for name in arrived:
            if key := self._awaited.pop(name, None):  # of two threads, only one gets it
                self._on_arrival(key, sys.modules[name])
        return bool(arrived)

    def _await_end(self, name: str) -> None:
        """Does nothing unless the module is being imported."""
        with _watching_imports:
            reference = sys.modules["_frozen_importlib"]._module_locks.get(name)
            lock = reference and reference()
            if lock is None or lock.owner is None:
                return

            def release() -> None:
                type(lock).release(lock)
                if lock.owner != get_ident():  # a circular import takes the lock a second time
                    vars(lock).pop("release", None)
                    self._check()

            lock.release = release


def _is_imported(name: str) -> bool:
    module = sys.modules.get(name)
    return module is not None and not getattr(module.__spec__, "_initializing", False)
