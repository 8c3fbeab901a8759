"""Tuning one kernel from Python."""

import math
import sys
import tempfile
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from numbers import Real
from pathlib import Path
from typing import Any

from jitprof.errors import UsageError, printable
from jitprof.tuning.result import Tuning


def tune(
    kernel: Callable[..., Any],
    /,
    *args: Any,
    kwargs: Mapping[str, Any] | None = None,
    tolerance: float | None = None,
) -> Tuning:
    """Try rewrites of a Numba kernel on copies of these arguments, in child processes.

    The kernel is never called here, and neither it nor its source is changed. `tolerance` is how
    far floats may differ, relatively. Raises `UsageError` for what is no kernel, or no call of it.
    """
    require_packages()
    from jitprof.tuning.children import own_setting
    from jitprof.tuning.definitions import is_users_kernel
    from jitprof.tuning.session import Session
    from jitprof.tuning.subject import Subject

    if not is_users_kernel(kernel):
        raise UsageError(
            f"tune needs a function that is decorated with @njit, not {type(kernel).__name__}"
        )
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < math.inf):
        raise UsageError(f"the tolerance must be a number from 0 up, not {tolerance!r}")
    subject = Subject.of(kernel)
    try:
        subject.calls += filter(None, [subject.copy_call(kernel, args, dict(kwargs or {}))])
    except TypeError as error:
        raise UsageError(f"these are no arguments for {subject.name}: {error}") from None
    with tempfile.TemporaryDirectory(prefix="jitprof-") as folder:
        return Session([subject], Path(folder), own_setting(), tolerance, _show).tune(0)


def require_packages() -> None:
    """Raises `UsageError` unless the `tune` extra is installed."""
    if missing := [name for name in ("numba", "libcst") if not find_spec(name)]:
        raise UsageError(f"tune needs {' and '.join(missing)}: install jitprof's extra named tune")


def _show(step: str) -> None:
    """Only where someone is watching."""
    if sys.stderr and ("ipykernel" in sys.modules or sys.stderr.isatty()):
        print(printable(step), file=sys.stderr, flush=True)
