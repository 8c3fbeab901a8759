"""The arm64 analysis, built for this machine, and compiled arm64 code with its CFI."""

import ctypes
import functools
import io
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import llvmlite.binding as llvm
import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

from support.compilers import NATIVE, compile_c
from support.machine_code import (
    COMMON_SOURCES,
    FLOWS,
    LOST,
    SCRATCH_BYTES,
    UNCHANGED,
    CRow,
    CRule,
    Rows,
)

MODULES = ("call_site", "decode", "derive", "edges", "frame_edges", "machine", "path", "trial")
SOURCES = [*COMMON_SOURCES, *(NATIVE / "arch/aarch64" / f"{name}.c" for name in MODULES)]
TRIPLE = "aarch64-unknown-linux-gnu"
FP, LR, SP = 29, 30, 31
NOP = bytes.fromhex("1f2003d5")
NEGATE_RA_STATE = 0x2D  # changes no rule, and pyelftools may not know it


class Rule(NamedTuple):
    base: int
    stack_offset: int
    saved_fp: int = UNCHANGED
    saved_lr: int = UNCHANGED


class Decoded(NamedTuple):
    flow: str
    target: int
    writes: set[int]


class Function(NamedTuple):
    start: int
    code: bytes
    cfi: Rows


class _Instruction(ctypes.Structure):
    _fields_ = (
        ("number", ctypes.c_int64),
        ("next", ctypes.c_size_t),
        ("target", ctypes.c_ssize_t),
        ("writes", ctypes.c_uint32),
        ("write_back", ctypes.c_int16),
        ("flow", ctypes.c_uint8),
        ("rest", ctypes.c_uint8 * 7),
    )


@functools.cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "arm64_code.so"
        compile_c("-O1", "-g0", "-DJP_ON_AARCH64", "-shared", "-fPIC", *SOURCES, "-o", path)
        library = ctypes.CDLL(str(path))
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    for function, result, *arguments in [
        (library.jp_decode_at, ctypes.c_bool, pointer, size, size, pointer),
        (library.jp_code_derive_rows, size, pointer, size, ctypes.c_int32, pointer),
        (library.jp_frame_pointer_rows, size, pointer, size, pointer),
        (library.jp_code_look_ahead, CRule, pointer, size, size, pointer),
        (library.jp_code_correct_rule, CRule, CRule, pointer, size, size),
        (library.free, None, pointer),
    ]:
        function.restype, function.argtypes = result, arguments
    return library


_scratch = (ctypes.c_longdouble * (SCRATCH_BYTES // 16))()


def _rule(found):
    fields = found.base, found.stack_offset, found.saved_fp, found.saved_lr
    return Rule(*fields) if found.kind else None


def _rows(function, code, *arguments):
    rows = ctypes.POINTER(CRow)()
    count = function(code, len(code), *arguments, ctypes.byref(rows))
    result = Rows([(row.code_offset, _rule(row.rule)) for row in rows[:count]])
    _library().free(rows)
    return result


def decode(code, offset=0):
    found = _Instruction()
    assert _library().jp_decode_at(code, len(code), offset, ctypes.byref(found))
    writes = {number for number in range(32) if found.writes >> number & 1}
    return Decoded(FLOWS[found.flow], found.target, writes)


def derive(code, body_offset=0):
    return _rows(_library().jp_code_derive_rows, code, body_offset)


def follow_frame_pointers(code):
    return _rows(_library().jp_frame_pointer_rows, code)


def look_ahead(code, offset):
    return _rule(_library().jp_code_look_ahead(code, len(code), offset, _scratch))


def correct(told, code, offset):
    given = CRule(told.stack_offset, told.saved_fp, told.saved_lr, told.base, kind=1)
    return _rule(_library().jp_code_correct_rule(given, code, len(code), offset))


def _cfi_rule(row):
    cfa, saved = row["cfa"], [row.get(FP), row.get(LR)]
    if cfa.expr or any(each and each.type not in ("OFFSET", "SAME_VALUE") for each in saved):
        return None
    depths = (-each.arg if each and each.type == "OFFSET" else UNCHANGED for each in saved)
    return Rule(cfa.reg, cfa.offset or 0, *depths)


def _cfi_rows(fde):
    fde.instructions = [each for each in fde.instructions if each.opcode != NEGATE_RA_STATE]
    start, table = fde["initial_location"], fde.get_decoded().table
    return Rows([(row["pc"] - start, _cfi_rule(row)) for row in table] or [(0, Rule(SP, 0))])


def _fdes(elf):
    entries = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False).EH_CFI_entries()
    return [entry for entry in entries if isinstance(entry, FDE)]


def _emit(ir, cpu="generic", code_model="small", level=2):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(TRIPLE)
    machine = target.create_target_machine(cpu=cpu, opt=level, reloc="static", codemodel=code_model)
    return ELFFile(io.BytesIO(machine.emit_object(llvm.parse_assembly(ir))))


def assemble(source):
    if not shutil.which("clang"):
        pytest.skip("clang is not installed")
    command = ["clang", f"--target={TRIPLE}", "-xassembler", "-c", "-", "-o", "-"]
    result = subprocess.run(command, input=source.encode(), stdout=subprocess.PIPE, check=True)
    return ELFFile(io.BytesIO(result.stdout)).get_section_by_name(".text").data()


def compile_ir(ir, **target):
    """The functions of a module in which all have `uwtable`, with relocations not applied."""
    elf = _emit(ir, **target)
    symbols = elf.get_section_by_name(".symtab").iter_symbols()
    symbols = [each for each in symbols if each["st_info"]["type"] == "STT_FUNC"]
    symbols = [each for each in symbols if each["st_shndx"] != "SHN_UNDEF"]
    symbols.sort(key=lambda each: (each["st_shndx"], each["st_value"]))
    functions = []
    for symbol, fde in zip(symbols, _fdes(elf), strict=False):  # outlined ones may have none
        start, size = symbol["st_value"], symbol["st_size"]
        assert fde["address_range"] == size
        code = elf.get_section(symbol["st_shndx"]).data()[start : start + size]
        functions.append(Function(start, code, _cfi_rows(fde)))
    return functions


def read_library(path, every=1):
    """Its bytes, in which addresses are offsets, and some of the functions that have CFI."""
    image = Path(path).read_bytes()
    return image, [
        Function(start, image[start : start + fde["address_range"]], _cfi_rows(fde))
        for fde in _fdes(ELFFile(io.BytesIO(image)))[::every]
        for start in [fde["initial_location"]]
    ]


def judge(found, expected):
    """Compare two rules. CFI may be late to say that a register is saved, or restored."""
    if found is None:
        return "unsure"
    pairs = (found.saved_fp, expected.saved_fp), (found.saved_lr, expected.saved_lr)
    if any(ours != theirs and ours > 0 and theirs > 0 for ours, theirs in pairs):
        return "wrong"
    if (found.base, expected.base) == (FP, SP) and expected.saved_fp:
        expected = expected._replace(base=FP, stack_offset=expected.saved_fp)  # the frame record
    if found.base != expected.base:
        return "other base"
    if found.stack_offset != expected.stack_offset:
        return "wrong"
    return "lost fp" if found.saved_fp == LOST else "right"


def instructions_with_cfi(function):
    """Yield (offset, instruction, rule), except where CFI has not yet noted a move of its base."""
    stale = None
    for offset in range(0, len(function.code), 4):
        instruction, rule = decode(function.code, offset), function.cfi[offset]
        if rule is None or rule[:2] == stale:
            continue
        stale = rule[:2] if rule.base in instruction.writes else None
        if instruction.flow != "trap" and function.code[offset : offset + 4] != NOP:
            yield offset, instruction, rule


def compare_with_cfi(function, rule_at):
    verdicts = Counter()
    for offset, instruction, expected in instructions_with_cfi(function):
        found = rule_at(offset)
        verdict = judge(found, expected)
        # CFI is exact at a call, and a return needs no CFI.
        if found and instruction.flow == "call" and expected.saved_lr not in (0, found.saved_lr):
            verdict = "wrong"
        if found and instruction.flow == "return" and found[:2] not in ((SP, 0), expected[:2]):
            verdict = "wrong"
        verdicts[verdict] += 1
    return verdicts
