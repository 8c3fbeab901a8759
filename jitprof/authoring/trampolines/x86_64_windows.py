"""Which arguments Windows on x86-64 passes on the stack, above the shadow space."""

from jitprof._native import ffi
from jitprof.authoring.trampolines.layout import WORD, StackArguments
from jitprof.authoring.trampolines.signatures import CType

_IN_REGISTERS = 4


def stack_arguments(function: CType) -> StackArguments:
    """Each argument takes one word, since whatever does not fit is passed by its address."""
    result = function.result
    has_result_address = result.kind != "void" and ffi.sizeof(result) not in (1, 2, 4, 8)
    words = has_result_address + len(function.args)
    return StackArguments(WORD * max(words - _IN_REGISTERS, 0), WORD)
