"""From bytes to instructions in Intel syntax, with their relocated operands named."""

import re
from collections.abc import Iterator

import capstone

from jitprof.machine.instruction import Flow, Instruction, undecoded
from jitprof.machine.names import readable
from jitprof.model.sampled_code import Code

_LONGEST_INSTRUCTION = 15
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
_LAST_NUMBER = re.compile(r"(?<![\w*])-?(0x[0-9a-f]+|\d+)$")
_RIP_RELATIVE = re.compile(r"\[rip[^\]]*\]")
_LEAVING = ("ret", "retf", "ud2", "int3", "hlt")
# By its first byte, the length of a VEX or EVEX prefix.
_VECTOR_PREFIXES = {0xC5: 2, 0xC4: 3, 0x62: 4}
_MAP_1_WITH_IMMEDIATE = (0x70, 0x71, 0x72, 0x73, 0xC2, 0xC4, 0xC5, 0xC6)


def sweep(code: Code) -> Iterator[Instruction]:
    """Disassembles every byte, in order. What cannot be decoded is `undecoded`."""
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    targets: set[int | None] = set()
    # After a jump there may be data, and after an unknown byte the rest of its instruction.
    is_synchronised = True
    offset = 0
    while offset < len(code.instructions):
        window = code.instructions[offset : offset + _LONGEST_INSTRUCTION]
        is_synchronised |= offset in targets
        if found := next(decoder.disasm_lite(window, offset, 1), None):
            instruction = _instruction(code, *found)
        else:
            size = _vector_length(window)
            instruction = undecoded(offset, window[: size or 1])
            is_synchronised &= size is not None
        if not is_synchronised and (
            inside := targets.intersection(range(offset + 1, instruction.end))
        ):
            instruction = undecoded(offset, window[: min(filter(None, inside)) - offset])
        yield instruction
        targets.add(instruction.target)
        is_synchronised &= instruction.falls_through
        offset = instruction.end


def _instruction(code: Code, offset: int, size: int, mnemonic: str, operands: str) -> Instruction:
    patched = (code.references[at] for at in range(offset, offset + size) if at in code.references)
    reference = next(patched, None)
    flow = _flow(mnemonic.rpartition(" ")[2])
    target = callee = None
    if flow in (Flow.CALL, Flow.JUMP, Flow.BRANCH):
        is_direct = _NUMBER.fullmatch(operands) is not None
        if reference is not None and (is_direct or _RIP_RELATIVE.search(operands)):
            callee = reference or None
        elif is_direct and int(operands, 0) < len(code.instructions):
            target = int(operands, 0)
        elif is_direct:  # outside the region, where an offset would say nothing
            operands = hex((code.address + int(operands, 0)) % 2**64)
        elif flow is Flow.JUMP:
            flow = Flow.COMPUTED_JUMP
        if flow is Flow.JUMP and target is None:
            flow = Flow.LEAVE
        if flow is Flow.CALL:
            callee, target = (code.symbol if target == 0 else callee), None
    comment = ""
    if reference is not None:
        operands, comment = _named(operands, readable(reference))
    return Instruction(
        offset, size, mnemonic, operands, flow, target, reference, callee, comment=comment
    )


def _flow(operation: str) -> Flow:
    if operation in _LEAVING:
        return Flow.LEAVE
    if operation.startswith(("j", "loop")):
        return Flow.JUMP if operation == "jmp" else Flow.BRANCH
    return Flow.CALL if operation == "call" else Flow.NEXT


def _named(operands: str, name: str) -> tuple[str, str]:
    """The operands with `name` in its place, or else with a comment."""
    if found := _RIP_RELATIVE.search(operands):
        return f"{operands[: found.start()]}[rip + {name}]{operands[found.end() :]}", ""
    if "[" not in operands and (found := _LAST_NUMBER.search(operands)):
        return operands[: found.start()] + name, ""
    return operands, name


def _vector_length(data: bytes) -> int | None:
    """The size of a VEX or EVEX instruction. Capstone lacks the newest ones."""
    prefix = _VECTOR_PREFIXES.get(data[0])
    if prefix is None or len(data) < prefix + 2:
        return None
    opcode_map = 1 if prefix == 2 else data[1] & (0x1F if prefix == 3 else 0x7)
    if opcode_map not in (1, 2, 3, 5, 6):
        return None
    opcode, mode, base = data[prefix], data[prefix + 1] >> 6, data[prefix + 1] & 7
    size = prefix + 2
    if mode != 3 and base == 4 and size < len(data):  # a SIB byte
        base = data[size] & 7
        size += 1
    size += (4 if base == 5 else 0, 1, 4, 0)[mode]
    size += opcode_map == 3 or (opcode_map == 1 and opcode in _MAP_1_WITH_IMMEDIATE)
    return size if size <= len(data) else None
