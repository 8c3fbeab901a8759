"""Warning when ORC has linked code that is in no JIT list, where jitprof keeps none.

LLVM lists only ELF objects, and only those that RuntimeDyld has linked.
"""

import ctypes
from functools import cache
from typing import Any

from jitprof.core.hooks import After, observe
from jitprof.errors import warn_once
from jitprof.runtimes.llvm.gdb_jit import DESCRIPTOR_SYMBOL
from jitprof.runtimes.llvmlite import binding

_WARNING = "code from llvmlite's ORC may show as unknown"
_DESCRIPTOR_SIZE = 24


@cache
def _descriptor() -> int | None:
    return binding.library().find(DESCRIPTOR_SYMBOL)


def _state_of_list() -> bytes:
    address = _descriptor()
    return ctypes.string_at(address, _DESCRIPTOR_SIZE) if address else b""


def _before_linking(*_arguments: object, **_options: object) -> After:
    before = _state_of_list()

    def check(_library: object, error: BaseException | None) -> None:
        if error is None and _state_of_list() == before:
            warn_once(f"{_WARNING}: on this platform, use MCJIT to have it named")

    return check


def _before_linking_mach_o(*_arguments: object, **_options: object) -> None:
    warn_once("on macOS, code from llvmlite's ORC shows as unknown; that from MCJIT has names")


def install(orcjit: Any, links_mach_o: bool) -> None:
    """Given the module `llvmlite.binding.orcjit`."""
    before = _before_linking_mach_o if links_mach_o else _before_linking
    observe(orcjit.JITLibraryBuilder, "link", before, _WARNING)
