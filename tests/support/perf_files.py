"""Writing this process's perf map and jitdump by hand."""

import mmap
import os
import struct
import time

from support.executable import Memory
from support.stacks import names

_kept = []  # a perf map never takes an entry back, so no later test may get these addresses


def memory_with(code):
    _kept.append(Memory(code))
    return _kept[-1]


def append(path, text):
    with path.open("ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


def line(memory, code, name, offset=0):
    return f"{memory.address + offset:x} {len(code):x} {name}\n"


class Jitdump:
    def __init__(self, folder, pid=None, padding=0, is_mapped=True):
        self.path = folder / f"jit-{os.getpid()}.dump"
        self.file = self.path.open("w+b", buffering=0)
        self.file.write(
            struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, padding, pid or os.getpid(), 0, 0)
        )
        access = mmap.PROT_READ | (mmap.PROT_EXEC if is_mapped else 0)
        self.mapping = mmap.mmap(self.file.fileno(), 40, mmap.MAP_PRIVATE, access)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.mapping.close()
        self.file.close()

    def add(self, kind, body, at=None):
        self.file.write(struct.pack("<IIQ", kind, 16 + len(body), at or time.monotonic_ns()) + body)

    def load(self, address, code, name, at=None):
        head = struct.pack("<8x4Q", address, address, len(code), 0)
        self.add(0, head + f"{name}\0".encode() + code, at)

    def move(self, old, new, size):
        self.add(1, struct.pack("<8x5Q", new, old, new, size, 0))

    def lines(self, address, rows):
        entries = (struct.pack("<QI4x", address + at, row) + b"guest.src\0" for at, row in rows)
        self.add(2, struct.pack("<2Q", address, len(rows)) + b"".join(entries))

    def unwinding(self, size, instructions):
        cie = bytes.fromhex("00000000 01 7a5200 01 78 10 01 1b 0c0708 9001")
        fde = struct.pack("<IiIB", len(cie) + 8, -64, size, 0) + instructions
        data = b"".join(struct.pack("<I", len(each)) + each for each in (cie, fde)) + bytes(4 + 20)
        self.add(4, struct.pack("<3Q", len(data), 20, len(data)) + data)


def jit_names(stacks):
    return {name for stack in stacks for name in names(stack, "jit")}
