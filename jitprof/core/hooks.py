"""Ways to watch a runtime without changing what it does."""

import functools
import sys
from _thread import get_ident
from collections.abc import Callable, Collection
from types import FrameType, FunctionType
from typing import Any

from jitprof.errors import warn_once

_IS_FUNCTION = 0x1  # CO_OPTIMIZED
_ADAPTERS = (__name__, "jitprof.runtimes.")
_BLIND = "cannot watch for runtimes, so their code may show as unknown"

After = Callable[[Any, BaseException | None], None]

_reported: set[str] = set()


class surviving:
    """A context that turns an adapter's failure into one warning, which starts with `loss`."""

    def __init__(self, loss: str) -> None:
        self._loss = loss

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or is_from_signal_handler(error):
            return False
        if self._loss not in _reported:
            _reported.add(self._loss)
            warn_once(f"{self._loss} ({type(error).__name__}: {error})")
        return True


def is_from_signal_handler(error: Exception) -> bool:
    """Such an error, a time-out say, is the program's. A handler is handed its caller's frame."""
    step = error.__traceback__
    while step:
        frame, step = step.tb_frame, step.tb_next
        if frame.f_back and frame.f_code.co_flags & _IS_FUNCTION:
            for value in frame.f_locals.values():
                arguments = value if type(value) is tuple else [value]
                if any(each is frame.f_back for each in arguments):
                    return True
    return False


def observe(owner: Any, method: str, observer: Callable[..., After | None], loss: str) -> None:
    """Call `observer` with the arguments of a method, just before each call of it."""
    setattr(owner, method, surrounded(plain_method(owner, method), observer, loss))


def attempt(owner: Any, method: str, substitute: Callable[..., bool], loss: str) -> None:
    """Let `substitute` do the work of a method that returns nothing, and say whether it did.

    It is given the method and its arguments. If it declines or fails, the method runs as ever.
    """

    def either(original: FunctionType, /, *args: object, **kwargs: object) -> object:
        with surviving(loss):
            if substitute(original, *args, **kwargs):
                return None
        return original(*args, **kwargs)

    setattr(owner, method, replaced(plain_method(owner, method), either))


def plain_method(owner: Any, name: str) -> FunctionType:
    method = vars(owner)[name]
    if not isinstance(method, FunctionType):
        raise TypeError(f"{owner.__name__}.{name} is not a plain method")
    return method


def surrounded(
    original: FunctionType, before: Callable[..., After | None], loss: str
) -> Callable[..., Any]:
    """`before` gets the arguments. What it returns, if anything, gets the result and the error."""

    @functools.wraps(original)
    def method(*args: object, **kwargs: object) -> Any:
        after = None
        with surviving(loss):
            after = before(*args, **kwargs)
        try:
            result = original(*args, **kwargs)
        except BaseException as error:
            _hide_hooks(error)
            if after:
                with surviving(loss):
                    after(None, error)
            raise
        if after:
            with surviving(loss):
                after(result, None)
        return result

    return method


def replaced(original: FunctionType, substitute: Callable[..., Any]) -> Callable[..., Any]:
    """`substitute` gets `original`, and then the arguments."""

    @functools.wraps(original)
    def method(*args: object, **kwargs: object) -> Any:
        try:
            return substitute(original, *args, **kwargs)
        except BaseException as error:
            _hide_hooks(error)
            raise

    return method


def is_adapters(frame: FrameType) -> bool:
    """It goes by the module's name, since an import hook may respell a path."""
    return str(frame.f_globals.get("__name__")).startswith(_ADAPTERS)


def _hide_hooks(error: BaseException) -> None:
    """Start the traceback at the runtime's first frame. A bare `raise` puts none back."""
    step = error.__traceback__
    while step and is_adapters(step.tb_frame):
        step = step.tb_next
    error.__traceback__ = step


class ImportWatcher:
    """Calls back before any module is searched for, and as the import of an `awaited` one ends.

    It finds nothing and wraps no loader, so imports go as they would without it. The end of an
    import shows in its module's lock, which is let go of just before the importer carries on.
    """

    def __init__(self, callback: Callable[[], None], awaited: Collection[str] = ()) -> None:
        self._callback = callback
        self._awaited = awaited
        self._watching = False

    def start(self) -> None:
        self._watching = True
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        for name in list(self._awaited):
            self._await_end(name)

    def stop(self) -> None:
        # Leaving sys.meta_path would make an import under way in another thread skip a finder.
        self._watching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if self._watching and name in self._awaited:
            self._await_end(name)
        self._call_back()

    def _call_back(self) -> None:
        if self._watching:
            with surviving(_BLIND):
                self._callback()

    def _await_end(self, name: str) -> None:
        """Does nothing unless the module is being imported."""
        with surviving(_BLIND):
            reference = sys.modules["_frozen_importlib"]._module_locks.get(name)
            lock = reference and reference()
            if lock is None or lock.owner is None:
                return

            def release() -> None:
                type(lock).release(lock)
                if lock.owner != get_ident():  # a circular import takes the lock a second time
                    vars(lock).pop("release", None)
                    self._call_back()

            lock.release = release
