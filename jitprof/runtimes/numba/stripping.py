"""Keeps line tables out of what is written for plain runs: by `numba.pycc`, and to the cache."""

import copy
import re
import sys
import weakref
from typing import Any

from jitprof import elf
from jitprof.runtimes.numba.line_tables import PRODUCER

_PRODUCERS = re.compile(r'!DICompileUnit\(.*producer: "([^"]*)"')
_ATTACHMENT = re.compile(r'("[^"]*")|,? !dbg !\d+')  # Quoted text is a constant or a name.
_DEBUG_METADATA = re.compile(
    r"^(?:!llvm\.dbg\.cu|!llvm\.module\.flags|!\d+ = (?:distinct )?!DI).*\n", re.MULTILINE
)
_ONLY_UWTABLE = re.compile(r"^attributes (#\d+) = \{ uwtable \}\n", re.MULTILINE)
_UWTABLE = re.compile(r"^(attributes #\d+ = \{.*?) uwtable\b", re.MULTILINE)

_stand_ins: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


def without_lines(library: Any) -> Any:
    """A stand-in for a complete library, to link in its place; or else `library` itself."""
    if library not in _stand_ins:
        module = library._get_module_for_linking()
        text = str(module)
        if set(_PRODUCERS.findall(text)) != {PRODUCER}:
            return library  # The user asked for debug info, and ours is woven into it.
        stand_in = copy.copy(library)
        stand_in._shared_module = sys.modules["llvmlite.binding"].parse_assembly(_strip(text))
        stand_in._shared_module.name = module.name
        _stand_ins[library] = stand_in
    return _stand_ins[library]


def payload_without_lines(library: Any, payload: Any) -> Any:
    """What Numba would save of `library` in a plain run, given what it would save now.

    The machine code is kept, not generated again, so that later runs execute what this one did.
    """
    if not isinstance(payload[0], str):  # A function's starts with its library's.
        return payload_without_lines(library, payload[0]), *payload[1:]
    if (stand_in := without_lines(library)) is library:
        return payload
    name, kind, (code, _) = payload
    return name, kind, (without_debug_sections(code), stand_in._shared_module.as_bitcode())


def without_debug_sections(code: bytes) -> bytes:
    """An ELF or Mach-O object in which they are empty. Nothing moves."""
    if code.startswith(b"\x7fELF"):
        return elf.Elf(code).without_debug_sections()
    from jitprof.macho import file as macho

    return macho.without_debug_sections(code)


def _strip(text: str) -> str:
    text = _ATTACHMENT.sub(r"\1", _DEBUG_METADATA.sub("", text))
    # LLVM rejects an empty group of attributes, but takes a missing one as empty.
    return _UWTABLE.sub(r"\1", _ONLY_UWTABLE.sub("", text))
