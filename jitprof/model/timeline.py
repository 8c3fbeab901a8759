"""Each thread's samples in time order."""

from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import NamedTuple

from jitprof.model.sampled_code import Position
from jitprof.model.stacks import Stack
from jitprof.recording.samples import Batch, Span


class ThreadTimeline(NamedTuple):
    """One thread of one recording. The arrays have a cell for each sample, 20 bytes in all."""

    stacks: Sequence[Stack]
    """Not folded, and never empty. They name the process and the thread."""
    started_ns: int
    """When the recording began, counted from the start of the earliest."""
    stack_indices: "array[int]"
    ends_ns: "array[int]"
    """From when the recording began; sorted."""
    lengths_ns: "array[int]"
    """A sample stands for this much time before its end."""


class ThreadSamples(NamedTuple):
    """What a timeline is made from, at about three bytes a sample."""

    stacks: Sequence[Stack]
    started_ns: int
    span: Span
    batches: Sequence[Batch]
    leaves: Mapping[int, int]
    index_of_node: Mapping[int, int]
    """Samples of any other node were not selected."""
    position_of_node: Mapping[int, Position]
    """For the nodes that have generated code on their path."""

    def by_position(self) -> "tuple[ThreadSamples, list[Position]]":
        """The same samples, with each stack listed once for each of its positions."""
        indices: dict[tuple[int, Position], int] = {}
        outside, positions = Position(), self.position_of_node
        index_of_node = {
            node: indices.setdefault((index, positions.get(node, outside)), len(indices))
            for node, index in self.index_of_node.items()
        }
        stacks = [self.stacks[index] for index, _ in indices]
        finer = self._replace(stacks=stacks, index_of_node=index_of_node)
        return finer, [position for _, position in indices]

    def in_states(self, states: Collection[str]) -> "ThreadSamples":
        """With only the samples in these states, if any are given."""
        pairs = self.index_of_node.items()
        kept = {node: at for node, at in pairs if not states or self.stacks[at].state in states}
        return self._replace(index_of_node=kept)

    def timeline(self) -> ThreadTimeline:
        """Decodes the samples, which takes 20 bytes for each."""
        line = ThreadTimeline(self.stacks, self.started_ns, array("I"), array("q"), array("q"))
        for batches in self._overlapping():
            rows = [row for batch in batches for row in self._rows(batch)]
            if len(batches) > 1:
                rows.sort(key=itemgetter(1))
            for at, cells in enumerate((line.stack_indices, line.ends_ns, line.lengths_ns)):
                cells.extend(map(itemgetter(at), rows))
        return line

    def _rows(self, batch: Batch) -> Iterator[tuple[int, int, int]]:
        index_of_node, leaves = self.index_of_node, self.leaves
        for leaf, end, length in batch.rows(self.span):
            index = index_of_node.get(leaf if batch.names_nodes else leaves.get(leaf, 0))
            if index is not None:
                yield index, end, length

    def _overlapping(self) -> Iterator[list[Batch]]:
        """A wait can be written after later samples. Sorting only these groups saves memory."""
        group: list[Batch] = []
        reached = 0
        for batch in sorted(self.batches, key=attrgetter("first_ns")):
            if not batch.touches(self.span):
                continue
            if group and batch.first_ns >= reached:
                yield group
                group = []
            group.append(batch)
            reached = max(reached, batch.last_ns)
        yield group
