"""Loops, found by control flow: where a block lies in memory does not matter.

A loop is a strongly connected set of blocks, and its inner loops are those that remain once its
header is taken out. That gives the natural loops, and also those with several entries.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from jitprof.machine.graph import Graph
from jitprof.machine.instruction import Flow, Instruction, Role

# Each level is one more pass over its blocks. Deeper loops count as part of their parent.
_DEEPEST_NESTING = 32


@dataclass(eq=False)
class Loop:
    """One loop of a function, with those nested in it."""

    header: int
    """The offset of the instruction at which it is entered."""
    instructions: tuple[Instruction, ...] = field(repr=False)
    """By offset, with those of its inner loops."""
    parent: "Loop | None" = field(repr=False)
    inner: "list[Loop]" = field(default_factory=list)

    @property
    def depth(self) -> int:
        """1 for an outermost loop."""
        return 1 + (self.parent.depth if self.parent else 0)

    @cached_property
    def own_instructions(self) -> tuple[Instruction, ...]:
        """Those outside its inner loops. The properties below describe only these."""
        nested = {each.offset for loop in self.inner for each in loop.instructions}
        return tuple(each for each in self.instructions if each.offset not in nested)

    @property
    def calls(self) -> tuple[Instruction, ...]:
        return tuple(each for each in self.own_instructions if each.flow is Flow.CALL)

    @cached_property
    def is_decoded(self) -> bool:
        """If not, a loop that looks scalar may not be."""
        return all(each.is_decoded for each in self.own_instructions)

    @cached_property
    def vector_bits(self) -> int:
        """0 if its arithmetic, compares and memory traffic are all scalar."""
        return max(each.vector_bits for each in self.own_instructions)

    @cached_property
    def is_scalable(self) -> bool:
        """LLVM also uses SVE on vectors of 128 bits, where NEON lacks an instruction."""
        return {each.is_scalable for each in self.own_instructions if each.vector_bits} == {True}

    def has(self, role: Role) -> bool:
        """Whether one of its own instructions has `role`."""
        return any(role in each.roles for each in self.own_instructions)

    @cached_property
    def lanes(self) -> int | None:
        """Elements in a vector: 0 if scalar, and None if the code does not tell, as in a copy."""
        if not self.vector_bits:
            return 0
        widest = (each for each in self.own_instructions if each.vector_bits == self.vector_bits)
        sizes = Counter(each.element_bits for each in widest if each.element_bits)
        return self.vector_bits // sizes.most_common(1)[0][0] if sizes else None


def find_loops(instructions: Sequence[Instruction], graph: Graph) -> list[Loop]:
    """All the loops of a function. Parents come before their inner loops."""
    predecessors: list[list[int]] = [[] for _ in graph.blocks]
    for block, successors in enumerate(graph.successors):
        for successor in successors:
            predecessors[successor].append(block)
    everything = range(len(graph.blocks))
    # A search from the entry finishes with a loop's header after all its other blocks.
    order = _finishing_order(everything, graph.successors)[::-1]
    rank = {block: position for position, block in enumerate(order)}
    loops: list[Loop] = []

    def search(blocks: Sequence[int], parent: Loop | None) -> None:
        for members in sorted(_components(blocks, graph.successors, predecessors), key=min):
            header = min(members, key=rank.__getitem__)
            if len(members) == 1 and header not in graph.successors[header]:
                continue
            body = (instructions[at] for block in sorted(members) for at in graph.blocks[block])
            loop = Loop(instructions[graph.blocks[header].start].offset, tuple(body), parent)
            loops.append(loop)
            if parent:
                parent.inner.append(loop)
            if loop.depth < _DEEPEST_NESTING:
                search([block for block in members if block != header], loop)

    search(everything, None)
    return loops


def _components(
    blocks: Sequence[int], successors: list[list[int]], predecessors: list[list[int]]
) -> Iterator[list[int]]:
    """The strongly connected sets among `blocks`, by Kosaraju's method."""
    left = set(blocks)
    for root in reversed(_finishing_order(blocks, successors)):
        if root in left:
            left.remove(root)
            members = [root]
            for block in members:
                found = left.intersection(predecessors[block])
                left -= found
                members += found
            yield members


def _finishing_order(blocks: Collection[int], successors: list[list[int]]) -> list[int]:
    unseen = set(blocks)
    finished = []
    path: list[tuple[int | None, Iterable[int]]] = [(None, iter(blocks))]
    while path:
        block, rest = path[-1]
        following = next((each for each in rest if each in unseen), None)
        if following is not None:
            unseen.remove(following)
            path.append((following, iter(successors[following])))
        else:
            path.pop()
            if block is not None:
                finished.append(block)
    return finished
