"""Summing a recording's samples by stack and by place in generated code, and its allocations."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from operator import attrgetter

from jitprof.base.numbering import Numbers
from jitprof.model.sampled_code import CodeSamples, Position
from jitprof.model.stacks import WAITING_STATES, Allocations, Stack
from jitprof.model.timeline import ThreadSamples
from jitprof.recording.constants import WALL_TIME
from jitprof.recording.memory import Amounts, amounts_in, heap_name
from jitprof.recording.samples import ALL_TIME, Batch, Span, totals_of
from jitprof.symbols.stacks import Resolved, StackResolver

_NS = 1e-9


class Aggregation:
    """The rows that one recording has in `span`, and in `states` if any are given.

    They are at nodes of its resolver's trees.
    """

    def __init__(
        self, resolver: StackResolver, span: Span = ALL_TIME, states: Collection[str] = ()
    ) -> None:
        self._contents = contents = resolver.contents
        self._resolver, self._span = resolver, span
        self._pid = contents.start.pid if contents.start else 0
        self._host = contents.info.get("host", "")
        self._totals = totals_of(contents.batches, contents.leaves, span)
        self.states_seen: set[str] = set()
        """Those of all the samples in the span, if `states` are given."""
        if states:
            self._keep_only(states)
        self._index_of_node: dict[int, dict[int, int]] = {}
        self._positions: dict[int, Position] = {}
        self._stacks = {thread: self._sum_thread(thread) for thread in self._totals}

    def stacks(self) -> list[Stack]:
        """The longest first."""
        found = [stack for stacks in self._stacks.values() for stack in stacks]
        return sorted(found, key=attrgetter("seconds"), reverse=True)

    def code_samples(self) -> Iterator[CodeSamples]:
        """One for each thread and recorded leaf that has generated code on its path."""
        places, positions = self._resolver.places, self._positions
        for thread, (samples, nanoseconds) in self._totals.items():
            for recorded, index in self._index_of_node[thread].items():
                if recorded in positions:
                    stack, seconds = self._stacks[thread][index], nanoseconds[recorded] * _NS
                    yield CodeSamples(
                        stack, places, *positions[recorded], samples[recorded], seconds
                    )

    def thread_samples(self, started_ns: int) -> Iterator[ThreadSamples]:
        """One for each sampled thread, of a recording that began at `started_ns`."""
        batches: defaultdict[int, list[Batch]] = defaultdict(list)
        for batch in self._contents.batches:
            batches[batch.thread].append(batch)
        leaves, places = self._contents.leaves, self._positions
        for thread, stacks in self._stacks.items():
            indices = self._index_of_node[thread]
            yield ThreadSamples(
                stacks, started_ns, self._span, batches[thread], leaves, indices, places
            )

    def allocations(self) -> Iterator[Allocations]:
        """One for each stack and heap."""
        totals: dict[tuple[int, int], Amounts] = {}
        recorded = amounts_in(self._contents.memory, self._span)
        stacks = self._resolver.resolve(number for number, _ in recorded)
        for ((_, heap), amounts), (node, _, _) in zip(recorded.items(), stacks, strict=True):
            key = node, heap
            totals[key] = totals[key].plus(amounts) if key in totals else amounts
        for (node, heap), total in totals.items():
            yield Allocations._at(
                self._resolver.tree,
                node,
                heap=heap_name(heap),
                pid=self._pid,
                bytes=total.bytes,
                blocks=total.blocks,
                peak_bytes=total.peak_bytes,
                end_bytes=total.end_bytes,
                _host=self._host,
                _churned=max(0, total.bytes - max(0, total.end_bytes - total.start_bytes)),
                margins=total.margins,
            )

    def running_ns(self, span: Span) -> int:
        """The sampled time in any span, less the waits."""
        contents = self._contents
        waits = WAITING_STATES if contents.progress.flags & WALL_TIME else ()
        is_summed = span == self._span
        totals = self._totals if is_summed else totals_of(contents.batches, contents.leaves, span)
        return sum(
            time
            for each in totals.values()
            for recorded, time in each.nanoseconds.items()
            if not waits or self._resolver.set_state(recorded) not in waits
        )

    def _keep_only(self, states: Collection[str]) -> None:
        for thread, totals in list(self._totals.items()):
            stacks = self._resolver.resolve(totals.samples)
            for recorded, (_, state, _) in zip(list(totals.samples), stacks, strict=True):
                self.states_seen.add(state)
                if state not in states:
                    del totals.samples[recorded], totals.nanoseconds[recorded]
            if not totals.samples:
                del self._totals[thread]

    def _sum_thread(self, thread: int) -> list[Stack]:
        """A thread's stacks. Notes which of them each recorded leaf belongs to."""
        resolver, (counts, times) = self._resolver, self._totals[thread]
        recorded, stacks = list(counts), Numbers[Resolved]()
        indices = list(map(stacks.__getitem__, resolver.resolve(recorded)))
        self._index_of_node[thread] = dict(zip(recorded, indices, strict=True))
        self._positions |= resolver.positions(recorded)
        samples, nanoseconds = [0] * len(stacks), [0] * len(stacks)
        for index, count, time in zip(indices, counts.values(), times.values(), strict=True):
            samples[index] += count
            nanoseconds[index] += time
        shared = {
            "_tree": resolver.tree,
            "pid": self._pid,
            "thread_id": thread,
            "thread_name": self._contents.thread_name(thread),
            "_host": self._host,
        }
        return [
            Stack._of(
                dict(shared, _node=node, samples=n, seconds=ns * _NS, state=state, complete=whole)
            )
            for (node, state, whole), n, ns in zip(stacks, samples, nanoseconds, strict=True)
        ]
