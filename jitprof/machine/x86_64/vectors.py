"""Telling vector work from scalar work, which uses the same registers and some packed forms."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from jitprof.machine.instruction import Instruction

_WIDTHS = {"x": 128, "y": 256, "z": 512}
_ELEMENTS = {"b": 8, "w": 16, "d": 32, "q": 64, "ph": 16, "ps": 32, "pd": 64, "dq": 32, "qq": 64}
_VECTOR = re.compile(r"\b([xyz])mm(?:\d+|word)")
_MEMORY = re.compile(r"[xyz]mmword ptr \[([^\]]*)\]")
_INDEXED = re.compile(r"\+ [a-z]|\*")
_SPILL = re.compile(r"rsp|rip|rbp -")

_FLOAT_WORK = re.compile(
    r"v?(?:add|sub|addsub|mul|div|sqrt|min|max|cmp\w*|round|rndscale|rcp\d*|rsqrt\d*|range|scalef"
    r"|fn?m(?:add|sub)\w+|fpclass|gather[dq]|scatter[dq])(p[hsd])"
)
_INTEGER_WORK = re.compile(
    r"v?p(?:add|sub|mul|madd|min|max|abs|avg|sad|cmp(?![ei]str)|s[lr][la](?!dq)|ro[lr]|opcnt|lzcnt"
    r"|gather|scatter|testn?m|dp)\w*?([bwdq])"
)
_CONVERSION = re.compile(r"v?cvtt?u?(p[hsd]|[dq]q)2u?(p[hsd]|[dq]q)")
# In 128 bits, these are also how a scalar is negated, made absolute or selected.
_BITWISE = re.compile(r"v?(?:(?:and|andn|or|xor|blendv)p[sd]|p(?:and|andn|or|xor|ternlog)[dq]?)")
# With one register for both sources, these make zeros or ones.
_CONSTANT = re.compile(r"v?(?:p?xor|psub|pcmpeq|pternlog)")


def with_vector_work(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    """The instructions, in order, with their vector and element widths filled in."""
    unpacked = None
    for each in instructions:
        operands = each.operands.split(", ")
        # Without AVX-512, one unsigned 64-bit number becomes a double by `punpckldq` and `subpd`.
        if each.mnemonic.endswith("punpckldq") and operands[0].startswith("xmm"):
            unpacked = operands[0]
        elif each.mnemonic.endswith("subpd") and unpacked in operands[:-1]:
            unpacked = None
        elif work := _vector_work(each, operands):
            each = replace(each, vector_bits=work[0], element_bits=work[1])
        yield each


def _vector_work(instruction: Instruction, operands: list[str]) -> tuple[int, int | None] | None:
    mnemonic = instruction.mnemonic
    bits = max((_WIDTHS[letter] for letter in _VECTOR.findall(instruction.operands)), default=0)
    sources = [operand for operand in operands if not operand[:1].isdigit()][-2:]
    if not bits or (_CONSTANT.match(mnemonic) and len(set(sources)) == 1):
        return None
    if found := _FLOAT_WORK.fullmatch(mnemonic) or _INTEGER_WORK.fullmatch(mnemonic):
        return bits, _ELEMENTS[found[1]]
    if found := _CONVERSION.fullmatch(mnemonic):
        # One half-precision number is converted by the packed form too.
        is_scalar = bits == 128 and "ph" in found.groups()
        return None if is_scalar else (bits, max(_ELEMENTS[found[1]], _ELEMENTS[found[2]]))
    if (_BITWISE.fullmatch(mnemonic) and bits > 128) or _moves_an_array(operands):
        return bits, None
    return None


def _moves_an_array(operands: list[str]) -> bool:
    """A load without an index may be of a constant. If it is not, other work will show."""
    for position, operand in enumerate(operands):
        if found := _MEMORY.search(operand):
            is_store = position == 0
            return bool(_INDEXED.search(found[1])) or (is_store and not _SPILL.match(found[1]))
    return False
