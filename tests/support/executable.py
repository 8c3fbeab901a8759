"""Machine code written by hand, and memory to run it in."""

import ctypes
import mmap
import time

import jitprof
from jitprof import Rule
from support.stacks import under

# Each takes a count in edi and spins that long. `SPIN` is "again: dec edi; jnz again".
SPIN = bytes.fromhex("ffcf 75fc")
LEAF = SPIN + bytes.fromhex("c3")

# sub rsp, 24; spin; add rsp, 24; ret
FRAME_OF_32 = bytes.fromhex("4883ec18") + SPIN + bytes.fromhex("4883c418 c3")

# push rbp; sub rsp, 16; mov ebp, 0xbad; spin; add rsp, 16; pop rbp; ret
JUNK_IN_RBP = bytes.fromhex("55 4883ec10 bdad0b0000") + SPIN + bytes.fromhex("4883c410 5d c3")
JUNK_IN_RBP_RULES = [
    Rule(0, 8),
    Rule(1, 16, saved_fp=16),
    Rule(5, 32, saved_fp=16),
    Rule(18, 16, saved_fp=16),
    Rule(19, 8),
]
# The same: advance_loc and def_cfa_offset for each row, with offset and restore for rbp.
JUNK_IN_RBP_CFI = bytes.fromhex("41 0e10 8602  44 0e20  4d 0e10  41 0e08 c6")

# push rbp; mov rbp, rsp; and rsp, -64; spin; leave; ret
KEEPS_RBP = bytes.fromhex("55 4889e5 4883e4c0") + SPIN + bytes.fromhex("c9 c3")

_libc = ctypes.CDLL(None)


class Memory:
    """Pages that are writable or executable in turn."""

    def __init__(self, code=b"", size=mmap.PAGESIZE):
        self._pages = mmap.mmap(-1, size)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._pages))
        self.write(code)

    def write(self, code, offset=0):
        self._protect(mmap.PROT_WRITE)
        self._pages[offset : offset + len(code)] = code
        self._protect(mmap.PROT_EXEC)

    def function(self, offset=0):
        return ctypes.CFUNCTYPE(None, ctypes.c_int)(self.address + offset)

    def _protect(self, access):
        address, size = ctypes.c_void_p(self.address), ctypes.c_size_t(len(self._pages))
        assert _libc.mprotect(address, size, mmap.PROT_READ | access) == 0


def keep_calling(function, seconds, count=1_000_000):
    """Call `function(count)` for this much of the thread's CPU time."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        function(count)


def profile_of(function, seconds=0.15):
    with jitprof.Profiler(rate=4000) as profiler:
        keep_calling(function, seconds)
    return under(profiler.profile.stacks, "keep_calling")
