"""From bytes to instructions, with their relocated operands named."""

from collections.abc import Iterator

import capstone

from jitprof.machine.aarch64.branches import flow_of, words
from jitprof.machine.instruction import Flow, Instruction, undecoded
from jitprof.machine.names import readable
from jitprof.model.sampled_code import Code

# Capstone 6 renames it.
_ARCHITECTURE = getattr(capstone, "CS_ARCH_AARCH64", None) or capstone.CS_ARCH_ARM64


def sweep(code: Code) -> Iterator[Instruction]:
    """Disassembles every byte, in order. What cannot be decoded is `undecoded`."""
    decoder = capstone.Cs(_ARCHITECTURE, capstone.CS_MODE_LITTLE_ENDIAN)
    for offset, word in words(code.instructions):
        if found := next(decoder.disasm_lite(word, offset, 1), None):
            _, _, mnemonic, operands = found
            yield _instruction(code, offset, word, mnemonic, operands)
        else:
            yield undecoded(offset, word)


def _instruction(code: Code, offset: int, word: bytes, mnemonic: str, operands: str) -> Instruction:
    flow, distance = flow_of(word)
    reference = code.references.get(offset)
    target = callee = None
    comment = ""
    if reference is not None:
        if distance is not None or mnemonic in ("adr", "adrp"):
            operands = _ending_in(operands, readable(reference))
        else:  # it holds a part of the address
            comment = readable(reference)
        if distance is not None:
            callee = reference or None
    elif distance is not None and 0 <= offset + distance < len(code.instructions):
        target = offset + distance
        operands = _ending_in(operands, hex(target))
    elif distance is not None:  # outside the region, where an offset would say nothing
        operands = _ending_in(operands, hex((code.address + offset + distance) % 2**64))
    if flow is Flow.JUMP and target is None:
        flow = Flow.LEAVE
    if flow is Flow.CALL:
        callee, target = (code.symbol if target == 0 else callee), None
    return Instruction(
        offset, len(word), mnemonic, operands, flow, target, reference, callee, comment=comment
    )


def _ending_in(operands: str, last: str) -> str:
    others, comma, _ = operands.rpartition(", ")
    return others + comma + last
