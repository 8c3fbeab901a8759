"""Reading a function's signature as a cffi type."""

import functools
import sys
from typing import Any

from jitprof._native import ffi
from jitprof.base import host
from jitprof.errors import UsageError, printable

CType = Any

_EXAMPLE = "'double(double, int)'"
# Only Apple's arm64 passes a variadic argument in another way than a named one.
_FOR_VARIADICS = (
    "give their size to jitprof_make_trampoline in C"
    if (sys.platform, host.MACHINE) == ("darwin", "aarch64")
    else "list the arguments that the calls will pass"
)


def function_type(signature: object) -> CType:
    """The cffi type of a signature. Raises `UsageError` if it is variadic or incomplete."""
    ctype: CType = _parse(signature) if isinstance(signature, str) else signature
    if not isinstance(ctype, ffi.CType) or ctype.kind != "function":
        raise UsageError(
            f"a signature is C such as {_EXAMPLE}, or a cffi function type, not {signature!r}"
        )
    parts = [ctype.result, *ctype.args]
    # cffi's `ellipsis` is also true of any function that libffi cannot call.
    if ctype.cname.count("...") > sum(part.cname.count("...") for part in parts):
        raise UsageError(
            f"{ctype.cname!r} is variadic, so its stack arguments are unknown; {_FOR_VARIADICS}"
        )
    for part in parts:
        if part.kind in ("struct", "union") and part.fields is None:
            raise UsageError(f"{part.cname!r} is an incomplete type; declare its members to cffi")
    return ctype


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> CType:
    import cffi  # with pycparser, which is slow to load

    cause = f"it is not C such as {_EXAMPLE}, or it names a type that cffi does not know"
    try:
        # As a parameter, a function may have a name or none, and be a pointer or not.
        parameters = cffi.FFI().typeof(f"void(*)({text})").args
        if len(parameters) == 1 and parameters[0].kind == "function":
            return parameters[0]
    except Exception as error:  # cffi and pycparser raise many kinds
        if isinstance(error, TypeError):
            cause = printable(str(error))
    raise UsageError(f"cannot read the signature {text!r}: {cause}")
