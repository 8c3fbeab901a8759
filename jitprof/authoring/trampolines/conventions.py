"""This platform's calling convention."""

import functools
import sys

from jitprof.authoring.trampolines import aarch64, x86_64_sysv, x86_64_windows
from jitprof.authoring.trampolines.layout import StackArguments
from jitprof.authoring.trampolines.signatures import CType
from jitprof.base import host


@functools.lru_cache(maxsize=1024)
def stack_arguments(function: CType) -> StackArguments:
    """What a call of this function type puts on the stack. Raises `UsageError` if unknown."""
    if host.MACHINE == "aarch64":
        return aarch64.stack_arguments(function, is_apple=sys.platform == "darwin")
    if sys.platform == "win32":
        return x86_64_windows.stack_arguments(function)
    return x86_64_sysv.stack_arguments(function)
