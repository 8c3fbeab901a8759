"""What it takes to tell one function from the next on each architecture, with no disassembler."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jitprof.binary import elf


class Machine(NamedTuple):
    """The byte patterns and relocation types of one architecture."""

    name: str
    wide_relocations: frozenset[int]
    """The relocation types that fill eight bytes."""
    address_relocations: frozenset[int]
    """The relocation types whose symbol and addend add up to exactly the target."""
    padding: re.Pattern[bytes]
    function_end: re.Pattern[bytes]
    """A return, jump or trap, and then nothing but padding."""
    function_alignment: int
    call_targets: Callable[[bytes], Iterator[int]]
    """Where the code seems to call, leaving out calls that a relocation has yet to fill in."""
    branches: Callable[[bytes], Iterator[tuple[int, int]]]
    """The place and target of each call or jump, where they can be told from other bytes."""


_X86_CALL = re.compile(rb"(?s)\xe8(?=(.{4}))")
_X86_NOPS = (
    rb"(?:\xcc|\x66*\x90|\x66*\x2e?\x0f\x1f(?:\x00|\x40\x00|\x44\x00{2}|\x80\x00{4}|\x84\x00{5}))*"
)
_X86_WIDE = frozenset({1, 24, 25})  # R_X86_64_64, PC64 and GOTOFF64

_ARM_B_OR_BL = re.compile(rb"[\x14-\x17\x94-\x97]")  # by their last byte
_ARM_NOPS = rb"(?:\x1f\x20\x03\xd5|\x00{4})*"
_ARM_ENDS = rb"...[\x14-\x17]|..[\x1f\x5f]\xd6|..[\x20-\x3f]\xd4"  # b; br or ret; brk


def _x86_call_targets(code: bytes) -> Iterator[int]:
    for call in _X86_CALL.finditer(code):
        if distance := int.from_bytes(call[1], "little", signed=True):
            yield call.end(1) + distance


def _arm_branches(code: bytes) -> Iterator[tuple[int, int]]:
    for branch in _ARM_B_OR_BL.finditer(code[3::4]):
        at = 4 * branch.start()
        if words := int.from_bytes(code[at : at + 4], "little") % 2**26:
            yield at, at + 4 * ((words ^ 2**25) - 2**25)


def _arm_call_targets(code: bytes) -> Iterator[int]:
    return (target for at, target in _arm_branches(code) if code[at + 3] & 0x80)


MACHINES = {
    elf.EM_X86_64: Machine(
        name="x86_64",
        wide_relocations=_X86_WIDE,
        address_relocations=_X86_WIDE,
        padding=re.compile(_X86_NOPS),
        function_end=re.compile(
            rb"(?s)(?:\xc3|\xe9.{4}|\xeb.|\xff[\xe0-\xe7]|\x0f\x0b)%b\Z" % _X86_NOPS
        ),
        function_alignment=16,
        call_targets=_x86_call_targets,
        branches=lambda code: iter(()),
    ),
    elf.EM_AARCH64: Machine(
        name="aarch64",
        wide_relocations=frozenset({257, 260}),  # R_AARCH64_ABS64 and PREL64
        # ABS64, the large code model's MOVW_UABS_G0_NC, ADD_ABS_LO12_NC, JUMP26 and CALL26
        address_relocations=frozenset({257, 264, 277, 282, 283}),
        padding=re.compile(_ARM_NOPS),
        function_end=re.compile(rb"(?s)(?:%b)%b\Z" % (_ARM_ENDS, _ARM_NOPS)),
        function_alignment=4,
        call_targets=_arm_call_targets,
        branches=_arm_branches,
    ),
}
