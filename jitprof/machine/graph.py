"""A function's control flow, as basic blocks."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from jitprof.machine.instruction import Flow, Instruction


class Graph(NamedTuple):
    """Basic blocks, and the numbers of the blocks to which each may lead."""

    blocks: list[range]
    """The indices of each block's instructions. The first block is the entry."""
    successors: list[list[int]]


def control_flow(instructions: Sequence[Instruction]) -> Graph:
    """The graph of one function's instructions, which are in order of offset."""
    index_at = {each.offset: index for index, each in enumerate(instructions)}
    starts = {0, len(instructions)}
    for index, each in enumerate(instructions):
        if each.flow not in (Flow.NEXT, Flow.CALL):
            starts.add(index + 1)
        if each.target in index_at:
            starts.add(index_at[each.target])
    blocks = [range(start, end) for start, end in pairwise(sorted(starts))]
    block_at = {instructions[block.start].offset: number for number, block in enumerate(blocks)}
    successors = []
    for block in blocks:
        last = instructions[block[-1]]
        offsets = (last.end if last.falls_through else None, last.target)
        successors.append([block_at[offset] for offset in offsets if offset in block_at])
    graph = Graph(blocks, successors)
    _connect_cases(graph, instructions)
    return graph


def _connect_cases(graph: Graph, instructions: Sequence[Instruction]) -> None:
    """Jump tables are not recorded, so a block that nothing leads to is taken for a case.

    If such a block is only padding, it never runs.
    """
    jumps = [
        number
        for number, block in enumerate(graph.blocks)
        if instructions[block[-1]].flow is Flow.COMPUTED_JUMP
    ]
    reached = {0}.union(*graph.successors)
    for number, block in enumerate(graph.blocks):
        if number in reached:
            continue
        if all(instructions[index].mnemonic == "nop" for index in block):
            graph.successors[number].clear()
        elif jumps:
            nearest = jumps[max(bisect_left(jumps, number) - 1, 0)]
            graph.successors[nearest].append(number)
