"""Telling vector work, in NEON or SVE, from scalar work that borrows their registers."""

import re
from dataclasses import replace

from jitprof.machine.instruction import Instruction

# An SVE register has a multiple of this, which the code does not tell.
_GRANULE_BITS = 128
_ELEMENTS = {"b": 8, "h": 16, "s": 32, "d": 64}
# A whole register, and not one lane of it.
_NEON = re.compile(r"\bv\d+\.([248]|16)([bhsd])\b(?!\[)")
_SVE = re.compile(r"\bz\d+\.([bhsd])\b(?!\[)")
_VECTOR_RESULT = re.compile(r"[vzp]\d+\.")
# Moves and shuffles; and how a scalar is negated, selected, scaled or has its bits counted.
_NO_WORK = re.compile(
    r"(f?mov|mvn|f?dup|f?cpy|ins|ext|zip|uzp|trn|rev|tb[lx]|[su]unpk|n?bsl|eor|[su]addlp)\w*"
    r"|sel|splice|compact|index|rbit|and|orr|orn|bic|bit|bif|not|fneg|fscale|cnt"
)
_TRANSFER = re.compile(r"(ld|st)(r|ur|n?p|(nt|ff|nf)?[1-4](s?[bhwd])?)")
_OF_A_WHOLE_VECTOR = re.compile(r"[qz]\d+, |\{[^}]*\}, ")
_SPILL = re.compile(r"\[(sp|x29, #-)")
_STEPS_THROUGH_MEMORY = re.compile(r"\[x\d+, [wx]|\]!|\], |mul vl")


def with_vector_work(instruction: Instruction) -> Instruction:
    """`instruction` with its vector and element widths filled in."""
    mnemonic, operands = instruction.mnemonic, instruction.operands
    if mnemonic.startswith(("ld", "st")):
        if not _moves_an_array(instruction):
            return instruction
        bits, element_bits = _widest(operands)[0] or _GRANULE_BITS, None
    # A reduction to one number, but for the ordered one, is how a scalar's bits are counted too.
    elif mnemonic == "fadda" or (
        _VECTOR_RESULT.match(operands) and not _NO_WORK.fullmatch(mnemonic)
    ):
        bits, element_bits = _widest(operands)
    else:
        return instruction
    is_scalable = bool(_SVE.search(operands)) or operands.startswith("z")
    return replace(
        instruction, vector_bits=bits, element_bits=element_bits, is_scalable=is_scalable
    )


def _widest(operands: str) -> tuple[int, int | None]:
    """The bits of the widest vector and of the widest element."""
    shapes = [(int(n) * _ELEMENTS[size], _ELEMENTS[size]) for n, size in _NEON.findall(operands)]
    shapes += ((_GRANULE_BITS, _ELEMENTS[size]) for size in _SVE.findall(operands))
    return max(shapes) if shapes else (0, None)


def _moves_an_array(instruction: Instruction) -> bool:
    """A plain load of one register may be of a constant. If it is not, other work will show."""
    mnemonic, operands = instruction.mnemonic, instruction.operands
    if not (_TRANSFER.fullmatch(mnemonic) and _OF_A_WHOLE_VECTOR.match(operands)):
        return False
    if _SPILL.search(operands) or instruction.reference is not None:
        return False
    return mnemonic not in ("ldr", "ldur") or bool(_STEPS_THROUGH_MEMORY.search(operands))
