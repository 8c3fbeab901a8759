"""Telling asynchronous unwind tables, which hold at every instruction, from synchronous ones.

Exceptions pass only through calls. For arm64 without `uwtable`, and for Darwin, LLVM therefore
describes a frame once it is complete, and leaves out its epilogues.
"""

import re

_NUMBER = rb"[\x80-\xff]*+[\x00-\x7f]"
# Any instruction that compilers use in a prologue, by how many operands it has.
_PROLOGUE_STEP = (
    rb"[\x00\x0a\x2d\x40-\x7f]|\x02.|\x03..|\x04....|"
    rb"[\x0d\x0e\x13\x2e\x80-\xbf]N|[\x05\x09\x0c\x11\x12]NN"
).replace(b"N", _NUMBER)
# The frame is empty again (def_cfa_offset 0, def_cfa sp+0), or a register is restored.
_EPILOGUE_STEP = rb"\x0e\x00|\x0c\x1f\x00|[\x06\xc0-\xff]"
_EXACT = re.compile(
    rb"(?s)\x00*\Z|(?:(?!%b)(?:%b))*+(?:%b)" % (_EPILOGUE_STEP, _PROLOGUE_STEP, _EPILOGUE_STEP)
)


def describes_epilogues(instructions: bytes) -> bool:
    """Whether an arm64 FDE's instructions describe an epilogue, or build no frame at all."""
    return _EXACT.match(instructions) is not None
