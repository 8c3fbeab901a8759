"""Putting the work of a parallel region under the stack that launched it.

Numba's code reaches its pool through one symbol, which is redirected to a wrapper. Code that was
loaded earlier has the pool's own address in it, and is left alone.
"""

import sys
from collections.abc import Callable
from typing import Any

from jitprof._native import lib
from jitprof.core.hooks import replace
from jitprof.errors import warn_on_failure
from jitprof.runtimes.numba.internals import MISMATCH

_SYMBOL = "numba_parallel_for"
_MODULE = "numba.np.ufunc.parallel"

# How Numba declares the symbol and the body that it passes, less white space. With any other
# arguments the wrapper would break the call, and cached code shows them nowhere else.
_DECLARATIONS = (
    b"(ir.VoidType(),[byte_ptr_t]*5+[intp_t,]*3)",
    b"(ir.VoidType(),[byte_ptr_ptr_t,intp_ptr_t,intp_ptr_t,byte_ptr_t],)",
)


def install() -> None:
    """Redirect the symbol, now if the pool has started, or else when it does."""
    binding: Any = sys.modules["llvmlite.binding"]
    replace(binding, "add_symbol", _add_symbol)
    if getattr(sys.modules.get(_MODULE), "_is_initialized", False):
        binding.add_symbol(_SYMBOL, binding.address_of_symbol(_SYMBOL))


def _add_symbol(original: Callable[[str, int], None], name: str, address: int) -> None:
    original(name, _wrapper_for(address) if name == _SYMBOL else address)


def _wrapper_for(address: int) -> int:
    with warn_on_failure(MISMATCH):
        with open(sys.modules[_MODULE].__file__ or "", "rb") as file:
            source = b"".join(file.read().split())
        if not all(declaration in source for declaration in _DECLARATIONS):
            raise LookupError(f"{_SYMBOL} has other arguments")
        return int(lib.jp_numba_follow_launches(address))
    return address
