"""The x86-64 analysis, compiled on its own and called through ctypes."""

import bisect
import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

NATIVE = Path(__file__).parents[2] / "native"
COMMON_SOURCES = [
    NATIVE / f"{name}.c" for name in ("base/buffer", "arch/dataflow", "arch/look_ahead")
]
MODULES = "body call_site decode derive encoding path machine trial edges writes"
SCRATCH_BYTES = 64 * 1024

REGISTERS = ("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp")
REGISTERS += tuple(f"r{number}" for number in range(8, 16))
FLOWS = ("next", "call", "unrelocated", "branch", "jump", "computed", "external", "return", "trap")
UNCHANGED = 0
LOST = -1


class Rule(NamedTuple):
    base: str
    stack_offset: int
    saved_fp: int = UNCHANGED


class Decoded(NamedTuple):
    length: int
    flow: str
    target: int
    writes: set[str]


class Rows:
    """Rules by code offset; None where there is none."""

    def __init__(self, rows):
        self.offsets = [offset for offset, _ in rows]
        self.rules = [rule for _, rule in rows]

    def __getitem__(self, offset):
        return self.rules[bisect.bisect_right(self.offsets, offset) - 1]


class CRule(ctypes.Structure):
    _fields_ = (
        ("stack_offset", ctypes.c_int32),
        ("saved_fp", ctypes.c_int32),
        ("saved_lr", ctypes.c_int16),
        ("base", ctypes.c_uint8),
        ("kind", ctypes.c_uint8),
    )

    def value(self):
        return Rule(REGISTERS[self.base], self.stack_offset, self.saved_fp) if self.kind else None


class CRow(ctypes.Structure):
    _fields_ = (("code_offset", ctypes.c_uint32), ("rule", CRule))


class _Instruction(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int64),
        ("next", ctypes.c_size_t),
        ("target", ctypes.c_ssize_t),
        ("writes", ctypes.c_uint16),
        ("flow", ctypes.c_uint8),
        ("operation", ctypes.c_uint8),
        ("destination", ctypes.c_uint8),
        ("source", ctypes.c_uint8),
    )


@functools.cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "machine_code.so"
        flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
        sources = COMMON_SOURCES + [
            NATIVE / "arch/x86_64" / f"{name}.c" for name in MODULES.split()
        ]
        subprocess.run(
            [os.environ.get("CC", "cc"), *flags, f"-I{NATIVE}", *sources, "-o", path], check=True
        )
        library = ctypes.CDLL(str(path))
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    for function, result, *arguments in [
        (library.jp_decode_at, ctypes.c_bool, pointer, size, size, pointer),
        (library.jp_code_derive_rows, size, pointer, size, ctypes.c_int32, pointer),
        (library.jp_code_look_ahead, CRule, pointer, size, size, pointer),
        (library.jp_code_ends_in_call, ctypes.c_bool, pointer, size),
        (library.free, None, pointer),
    ]:
        function.restype, function.argtypes = result, arguments
    return library


_scratch = (ctypes.c_longdouble * (SCRATCH_BYTES // 16))()


def decode(code, offset=0):
    found = _Instruction()
    if not _library().jp_decode_at(code, len(code), offset, ctypes.byref(found)):
        return None
    writes = {name for bit, name in enumerate(REGISTERS) if found.writes >> bit & 1}
    return Decoded(found.next - offset, FLOWS[found.flow], found.target, writes)


def instruction_offsets(code):
    offset = 0
    while offset < len(code):
        yield offset
        offset += decode(code, offset).length


def derive(code, body_offset=0):
    rows = ctypes.POINTER(CRow)()
    count = _library().jp_code_derive_rows(code, len(code), body_offset, ctypes.byref(rows))
    result = Rows([(row.code_offset, row.rule.value()) for row in rows[:count]])
    _library().free(rows)
    return result


def look_ahead(code, offset):
    return _library().jp_code_look_ahead(code, len(code), offset, _scratch).value()


def ends_in_call(code):
    buffer = ctypes.create_string_buffer(code, len(code))
    return _library().jp_code_ends_in_call(ctypes.addressof(buffer) + len(code), len(code))
