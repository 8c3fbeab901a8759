"""Keeps line tables out of what `numba.pycc` writes, which links in code that the JIT compiled."""

import copy
import re
import sys
import weakref
from typing import Any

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
    """A stand-in for a complete library, to link in its place."""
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


def _strip(text: str) -> str:
    text = _ATTACHMENT.sub(r"\1", _DEBUG_METADATA.sub("", text))
    # LLVM rejects an empty group of attributes, but takes a missing one as empty.
    return _UWTABLE.sub(r"\1", _ONLY_UWTABLE.sub("", text))
