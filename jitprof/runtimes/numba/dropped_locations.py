"""Gives instructions back the debug locations that LLVM's function passes drop.

LLVM drops the location of an instruction that it moves out of a loop. Numba lowers a ufunc on
scalars as a loop of one iteration, so from LLVM 16 that happens to all of `np.cos(x)`.

Leaving that loop out, or printing and parsing the module again, could change the machine code. So
locations are set in place. llvmlite has no call for that, and the field is found by experiment.
"""

import ctypes
import functools
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from jitprof.core.hooks import After
from jitprof.runtimes.numba.line_tables import Origins

# LLVM names what it derives from `%.12` like `%.12.le` or `%.12.not`.
_DERIVED_NAME = re.compile(r"(\.\d+)\.")
_SMALLEST_INSTRUCTION = 64  # bytes
_PROBE = """
define void @probe() !dbg !3 {
  fence acquire, !dbg !4
  fence release, !dbg !4
  fence acq_rel, !dbg !5
  fence seq_cst
  ret void
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1)
!1 = !DIFile(filename: "probe", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "probe", spFlags: DISPFlagDefinition, unit: !0)
!4 = !DILocation(line: 1, scope: !3)
!5 = !DILocation(line: 2, scope: !3)
"""


def keep_through_passes(module: Any, origins: Mapping[str, Origins]) -> After:
    """Call it with a module as LLVM parsed it, and call the result once the passes have run."""
    offset = _location_offset()
    locations = {}
    for symbol in origins:
        blocks = iter(module.get_function(symbol).blocks)
        next(blocks)
        listed = next(blocks).instructions
        locations[symbol] = [_word(each, offset).value for each in listed]

    def restore(result: object, error: BaseException | None) -> None:
        if error is None:
            for symbol, names in origins.items():
                for block in module.get_function(symbol).blocks:
                    _restore(list(block.instructions), names, locations[symbol], offset)

    return restore


def _restore(block: list[Any], origins: Origins, locations: list[int], offset: int) -> None:
    """An instruction whose name says nothing goes with any derived one next to it."""
    for run in _runs_without_location(block, locations[0], offset):
        neighbour = 0
        unknown: list[Any] = []
        for instruction in run:
            name = instruction.name
            derived = _DERIVED_NAME.match(name)
            origin = origins.get(derived[1] if derived else name)
            if origin and derived:
                neighbour = locations[origin.location]
                for each in (*unknown, instruction):
                    _word(each, offset).value = neighbour
                unknown.clear()
            # The number that LLVM adds to a copy's name can make it another instruction's.
            elif origin and origin.opcode == instruction.opcode:
                _word(instruction, offset).value = locations[origin.location]
            else:
                unknown.append(instruction)
        for each in unknown if neighbour else ():
            _word(each, offset).value = neighbour


def _runs_without_location(block: list[Any], line_zero: int, offset: int) -> Iterator[list[Any]]:
    """A call that is moved is left with line 0, and any other instruction with nothing."""
    run = []
    for instruction in block:
        if _word(instruction, offset).value in (0, line_zero):
            if instruction.opcode != "phi":
                run.append(instruction)
        elif run:
            yield run
            run = []
    yield run


@functools.cache
def _location_offset() -> int:
    """Where an `llvm::Instruction` points to its `DILocation`.

    The context owns those nodes, and tracks no references to them once they are resolved. So the
    pointer may simply be copied.
    """
    llvm = sys.modules["llvmlite.binding"]
    with llvm.create_context() as context, llvm.parse_assembly(_PROBE, context) as module:
        (block,) = module.get_function("probe").blocks
        probes = list(block.instructions)[:4]
        for offset in range(0, _SMALLEST_INSTRUCTION, ctypes.sizeof(ctypes.c_size_t)):
            first, same, other, none = (_word(each, offset) for each in probes)
            if 0 != first.value == same.value != other.value != none.value == 0:
                none.value = other.value
                is_set = str(probes[3]).partition(",")[2] == str(probes[2]).partition(",")[2]
                none.value = 0
                if is_set:
                    return offset
    raise LookupError("LLVM keeps an instruction's location elsewhere")


def _word(instruction: Any, offset: int) -> ctypes.c_size_t:
    return ctypes.c_size_t.from_address(ctypes.addressof(instruction._ptr.contents) + offset)
