"""Which line to show for an instruction that the compiler gave none.

Most are reloads, copies and padding at the top of a block, which prepare what follows. So one takes
the line that runs next in the same call, through any unconditional jump. Where a return or a
loop's closing branch comes first, as in a shared epilogue, it takes the line before it.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from operator import itemgetter

from jitprof.machine.instruction import Flow

_FARTHEST_ROWS = 64
_DEAD_ENDS = ("ret", "ud2", "int3")

_Exit = tuple[int, int | None]
"""Where code does not go straight on: the instruction's end, and its target."""


class Neighbours:
    """Finds the instructions from which one without a line may take its line."""

    def __init__(self, rows: Sequence[int], address: int, code: bytes, architecture: str) -> None:
        """`rows` has the address of each row of a line table. Without code, all falls through."""
        self._rows, self._address, self._code = rows, address, code
        self._find_exits = _EXITS.get(architecture)
        self._exits = cache(self._read_exits)

    def of(self, address: int) -> Iterator[int]:
        """The addresses whose lines the instruction at `address` may take, best first."""
        yield from self._run_next(address)
        after = bisect_right(self._rows, address)
        yield from reversed(self._rows[max(0, after - _FARTHEST_ROWS) : after])
        yield from self._rows[after : after + _FARTHEST_ROWS]

    def _run_next(self, address: int) -> Iterator[int]:
        for _ in range(_FARTHEST_ROWS):
            after = bisect_right(self._rows, address)
            if not 0 < after < len(self._rows):
                return
            exits = self._exits(after - 1)
            first = bisect_right(exits, address, key=itemgetter(0))
            target = exits[first][1] if first < len(exits) else self._rows[after]
            if target is None:
                return
            yield (address := target)

    def _read_exits(self, row: int) -> list[_Exit]:
        start, end = (max(0, at - self._address) for at in self._rows[row : row + 2])
        code = self._code[start:end]
        return (
            list(self._find_exits(code, self._address + start)) if code and self._find_exits else []
        )


def _x86_64_exits(code: bytes, address: int) -> Iterator[_Exit]:
    import capstone

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    for at, size, mnemonic, operand in decoder.disasm_lite(code, address):
        target = int(operand, 0) if operand[:1].isdigit() and mnemonic[0] == "j" else None
        if mnemonic == "jmp" and target is not None:
            yield at + size, target
        elif mnemonic.endswith(("jmp", *_DEAD_ENDS)) or (target is not None and target <= at):
            yield at + size, None


def _aarch64_exits(code: bytes, address: int) -> Iterator[_Exit]:
    from jitprof.machine.aarch64.branches import flow_of, words

    for offset, word in words(code):
        at, (flow, distance) = address + offset, flow_of(word)
        if flow is Flow.JUMP:  # a tail call, which is not yet relocated, has no distance
            yield at + len(word), at + distance if distance else None
        elif flow in (Flow.LEAVE, Flow.COMPUTED_JUMP) or (
            flow is Flow.BRANCH and (distance or 0) <= 0
        ):
            yield at + len(word), None


_EXITS = {"aarch64": _aarch64_exits, "x86_64": _x86_64_exits}
