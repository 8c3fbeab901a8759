"""The stubs through which arm64 code calls what is far away, such as libm.

RuntimeDyld writes them just after each section of code, so the object file does not have them.
"""

import re
from collections.abc import Iterator

from jitprof.authoring.unwind.objects import ObjectFunction
from jitprof.authoring.unwind.rules import Cfi
from jitprof.base.labels import Label
from jitprof.binary import elf
from jitprof.core import own_memory

LABEL = Label("<call stub>", plumbing=True)

_CALLS = (282, 283)  # R_AARCH64_JUMP26 and CALL26
_STUB_SIZE = 20
# A movz and three movk build the address, and then comes `br x16`.
_STUBS = re.compile(rb"(?s)(?:...\xd2(?:...\xf2){3}\x00\x02\x1f\xd6)+")
_AS_AT_ENTRY = Cfi(b"\0")


def find(data: bytes) -> Iterator[ObjectFunction]:
    """One piece of code for all the stubs of each section of a loaded object file."""
    file = elf.Elf(data)
    for index, section in enumerate(file.sections):
        if section.address and section.flags & elf.SHF_EXECINSTR:
            # The linker has set aside room for one at each call.
            calls = sum(each.type in _CALLS for each in file.relocations(index))
            start = section.address + section.size
            if stubs := _STUBS.match(own_memory.read(start, calls * _STUB_SIZE)):
                yield ObjectFunction(None, start, stubs.end(), _AS_AT_ENTRY, frozenset())
