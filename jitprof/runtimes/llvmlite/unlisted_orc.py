"""Telling the user when ORC has linked code that is in no JIT list, where jitprof keeps none.

LLVM lists only ELF objects, and only those that RuntimeDyld has linked.
"""

import ctypes
import sys
from functools import cache

from jitprof.core.hooks import After, plain_method, surrounded
from jitprof.errors import warn_once
from jitprof.runtimes.llvm.gdb_jit import DESCRIPTOR_SYMBOL
from jitprof.runtimes.llvmlite import listed as llvmlite

_LOSS = "code from llvmlite's ORC may show as unknown"
_DESCRIPTOR_SIZE = 24


@cache
def _descriptor() -> int | None:
    return llvmlite.library(sys.modules["llvmlite.binding.ffi"]).find(DESCRIPTOR_SYMBOL)


def _state_of_list() -> bytes:
    address = _descriptor()
    return ctypes.string_at(address, _DESCRIPTOR_SIZE) if address else b""


def _before_linking(*_arguments: object, **_options: object) -> After:
    before = _state_of_list()

    def check(_library: object, error: BaseException | None) -> None:
        if error is None and _state_of_list() == before:
            warn_once(f"{_LOSS}: on this platform, use MCJIT to have it named")

    return check


def install() -> None:
    builder = sys.modules["llvmlite.binding.orcjit"].JITLibraryBuilder
    builder.link = surrounded(plain_method(builder, "link"), _before_linking, _LOSS)
