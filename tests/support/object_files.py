"""Object files that no compiler would write: built by hand, or damaged at random."""

import struct
from contextlib import suppress
from dataclasses import replace

from jitprof.authoring.unwind.objects import read_functions
from jitprof.base.labels import Label
from jitprof.binary import elf
from jitprof.errors import UsageError
from jitprof.machine.listing import listing
from jitprof.recording.contents import Contents, GeneratedCode
from jitprof.symbols.elf_functions import SymbolTable, UnwindTable
from jitprof.symbols.frames import FrameResolver

PROGBITS, STRTAB = 1, 3
CODE = elf.SHF_ALLOC | elf.SHF_EXECINSTR
_EDGES = [0, 1, 0x7F, 0x80, 0xFF, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 2**64 - 1]


class Builder:
    """A relocatable file. Section 1 holds `names`, for sections and symbols alike."""

    def __init__(self, names=b"\0"):
        self._body = bytearray(64)
        self.headers = [bytes(64)]
        self.add(STRTAB, names)

    def add(self, kind, data, name=0, flags=0, address=0, link=1, info=0):
        """Returns the new section's index."""
        fields = name, kind, flags, address, len(self._body), len(data), link, info
        self.headers.append(struct.pack("<IIQQQQII16x", *fields))
        self._body += data
        return len(self.headers) - 1

    def finish(self):
        fields = elf.ET_REL, elf.EM_X86_64, len(self._body), 64, len(self.headers), 1
        self._body[:64] = b"\x7fELF\2\1" + struct.pack("<10xHH20xQ10xHHH", *fields)
        return bytes(self._body) + b"".join(self.headers)


def function_symbol(name, section, start, size):
    return struct.pack("<IBxHQQ", name, elf.STT_FUNC, section, start, size)


def relocation(offset, symbol, addend=0, kind=1):
    return struct.pack("<QIIq", offset, kind, symbol, addend)


def damaged(whole, dice):
    """Each section, and each table of headers, is as likely to be hit as any other."""
    file = elf.Elf(whole)
    (headers,) = struct.unpack_from("<Q", whole, 0x28)
    parts = [(0, 64), *[(headers, 64 * len(file.sections))] * 3]
    parts += [(s.offset, s.size) for s in file.sections if s.size and s.type != elf.SHT_NOBITS]
    data = bytearray(whole)
    for _ in range(dice.choice([1, 1, 2, 4, 12])):
        start, size = dice.choice(parts)
        width = dice.choice([1, 1, 2, 4, 8])
        at = start + dice.randrange(size) // width * width
        old = int.from_bytes(data[at : at + width], "little")
        new = dice.choice([dice.choice(_EDGES), dice.getrandbits(64), old + dice.randint(-9, 9)])
        data[at : at + width] = (new % 256**width).to_bytes(width, "little")
    return bytes(data[: dice.randrange(len(data))] if dice.random() < 0.02 else data)


def read_as_a_report_does(data, regions, step=7):
    """The number of lines and of instructions found. No damage may make it raise."""
    contents = Contents()
    contents.images[1] = data
    for number, (address, size) in enumerate(regions, 100):
        contents.code[number] = GeneratedCode(1, address, size, Label("f", symbol="f"), [], [])
    lines = instructions = 0
    for code in map(FrameResolver(contents).code, contents.code):
        offsets = range(0, len(code.instructions), step)
        lines += sum(bool(frame.line) for at in offsets for frame in code.frames_at(at))
        decoded = listing(replace(code, architecture="x86_64"))
        instructions += len([each.text for each in decoded.instructions])
        assert all(loop.lanes is None or loop.lanes >= 0 for loop in decoded.loops)
    return lines, instructions


def read_as_a_library(data, addresses):
    """The number of addresses that get a function."""
    with suppress(elf.ElfError):
        file = elf.Elf(data)
        tables = SymbolTable(file), UnwindTable(file)
        return sum(bool(table.find(at, file)) for table in tables for at in addresses)
    return 0


def read_as_the_program_does(data):
    """The number of functions, or None after a refusal."""
    with suppress(UsageError):
        return len(read_functions(data))
    return None
