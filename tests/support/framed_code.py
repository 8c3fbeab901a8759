"""Functions put together from instructions, with the right rule for each."""

import struct
from typing import NamedTuple

from hypothesis import strategies as st

from jitprof import Rule


class Instruction(NamedTuple):
    mnemonic: str
    rule: Rule


class Assembler:
    """Keeps track of the frame as it emits code. Every instruction in `listing` is executed."""

    def __init__(self):
        self.code = b""
        self.listing = []

    def add_function(self, frame, steps, callee):
        """Returns the entry's offset. `callee` is an earlier function's, or None."""
        entry = len(self.code)
        self._offset, self._base, self._saved_fp = 8, "sp", None
        if frame != "plain":
            self._emit("push", "55", grows=8)
            self._saved_fp = 16
        if frame == "junk in rbp":
            self._emit("mov", "bd" + struct.pack("<I", 0xBAD000 + entry).hex())
        if frame == "frame pointer":
            self._emit("mov", "4889e5")
            self._base = "fp"
        for step in steps:
            self._add_step(step, callee)
        if frame == "frame pointer":
            self._emit("leave", "c9")
        else:
            self._add_to_sp(self._offset - (self._saved_fp or 8))
            if self._saved_fp:
                self._emit("pop", "5d")
        self._offset, self._base, self._saved_fp = 8, "sp", None
        if callee is not None and len(steps) % 3 == 0:
            self._transfer("jmp", "e9", callee)
        else:
            self._emit("ret", "c3")
        return entry

    def _add_step(self, step, callee):
        if step == "push":
            self._emit("push", "6a07", grows=8)
        elif step == "pop" and self._offset > (self._saved_fp or 8):
            self._emit("pop", "58", grows=-8)
        elif step == "call" and callee is not None:
            self._transfer("call", "e8", callee)
        elif step == "system call":
            self._emit("mov", "b827000000")  # getpid
            self._emit("syscall", "0f05")
        elif isinstance(step, int):
            self._add_to_sp(-8 * step)
        else:
            self._emit("nop", "90")

    def _add_to_sp(self, amount):
        self._emit("add", "4881c4" + struct.pack("<i", amount).hex(), grows=-amount)

    def _transfer(self, mnemonic, opcode, target):
        self._emit(mnemonic, opcode + struct.pack("<i", target - len(self.code) - 5).hex())

    def _emit(self, mnemonic, encoding, grows=0):
        offset = 16 if self._base == "fp" else self._offset
        rule = Rule(len(self.code), offset, self._base, self._saved_fp)
        self.listing.append(Instruction(mnemonic, rule))
        self.code += bytes.fromhex(encoding)
        self._offset += grows


_frames = st.sampled_from(["plain", "junk in rbp", "frame pointer"])
_steps = st.lists(
    st.sampled_from(["push", "pop", "call", "nop", "system call"]) | st.integers(1, 40), max_size=5
)


@st.composite
def call_chains(draw):
    """Up to three functions, each of which calls the one before; and the last one's offset."""
    assembler, entry = Assembler(), None
    for _ in range(draw(st.integers(1, 3))):
        steps = draw(_steps)
        steps.insert(draw(st.integers(0, len(steps))), "call")
        entry = assembler.add_function(draw(_frames), steps, entry)
    return assembler, entry
