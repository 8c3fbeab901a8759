"""Summing a recording's samples: by stack, and by place in generated code. Its allocations too."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from jitprof.model.profile import WAITING_STATES, Allocations, Stack
from jitprof.model.sampled_code import CodeSamples
from jitprof.model.timeline import ThreadSamples
from jitprof.recording.contents import Contents
from jitprof.recording.format import WALL_TIME
from jitprof.recording.limits import Expansion
from jitprof.recording.memory import Amounts, amounts_in, heap_name
from jitprof.recording.samples import ALL_TIME, Batch, Span, totals_of
from jitprof.symbols.stacks import StackResolver

_NS = 1e-9


class Tally:
    def __init__(self, contents: Contents, expansion: Expansion, span: Span = ALL_TIME) -> None:
        self._contents, self._expansion, self._span = contents, expansion, span
        self._resolver = resolver = StackResolver(contents, expansion)
        self._totals = totals_of(contents.batches, contents.leaves, span)
        samples: Counter[tuple[int, int]] = Counter()
        nanoseconds: Counter[tuple[int, int]] = Counter()
        for thread, node, count, time in self._leaves():
            key = thread, resolver.path_of(node)
            samples[key] += count
            nanoseconds[key] += time
        expansion.stacks.spend(sum(resolver.weight(path) for _, path in samples))
        self.stacks = {
            (thread, path): Stack(
                frames=resolver.frames(path),
                samples=samples[thread, path],
                seconds=time * _NS,
                pid=contents.start.pid if contents.start else 0,
                thread_id=thread,
                thread_name=contents.thread_name(thread),
                state=resolver.state(path),
                complete=resolver.is_complete(path),
                _host=contents.info.get("host", ""),
            )
            for (thread, path), time in nanoseconds.most_common()
        }
        """By thread and path, the longest first."""

    def code_samples(self) -> Iterator[CodeSamples]:
        resolver = self._resolver
        in_code = [leaf for leaf in self._leaves() if resolver.has_places(leaf[1])]
        # Those who read these go through the stack of each.
        self._expansion.stacks.spend(sum(resolver.depth(resolver.path_of(x[1])) for x in in_code))
        for thread, node, count, time in in_code:
            stack = self.stacks[thread, resolver.path_of(node)]
            yield CodeSamples(stack, *resolver.places_of(node), count, time * _NS)

    def thread_samples(self, started_ns: int) -> Iterator[ThreadSamples]:
        batches: defaultdict[int, list[Batch]] = defaultdict(list)
        for batch in self._contents.batches:
            batches[batch.thread].append(batch)
        for thread, totals in self._totals.items():
            indices: dict[int, int] = {}
            index_of_node = {
                node: indices.setdefault(self._resolver.path_of(node), len(indices))
                for node in totals.samples
            }
            stacks = [self.stacks[thread, path] for path in indices]
            leaves, resolver = self._contents.leaves, self._resolver
            in_code = filter(resolver.has_places, totals.samples)
            places = {node: resolver.places_of(node)[0][-1] for node in in_code}
            yield ThreadSamples(
                stacks, started_ns, self._span, batches[thread], leaves, index_of_node, places
            )

    def allocations(self) -> Iterator[Allocations]:
        contents, resolver = self._contents, self._resolver
        totals: dict[tuple[int, int], Amounts] = {}
        for (node, heap), amounts in amounts_in(contents.memory, self._span).items():
            key = resolver.without_state(resolver.path_of(node)), heap
            totals[key] = totals[key].plus(amounts) if key in totals else amounts
        self._expansion.stacks.spend(sum(resolver.weight(path) for path, _ in totals))
        for (path, heap), total in totals.items():
            yield Allocations(
                frames=resolver.frames(path),
                heap=heap_name(heap),
                pid=contents.start.pid if contents.start else 0,
                bytes=total.bytes,
                blocks=total.blocks,
                peak_bytes=total.peak_bytes,
                end_bytes=total.end_bytes,
                _host=contents.info.get("host", ""),
                _churned=max(0, total.bytes - max(0, total.end_bytes - total.start_bytes)),
                margins=total.margins,
            )

    def running_ns(self, span: Span) -> int:
        """The sampled time in any span, less the waits."""
        contents, resolver = self._contents, self._resolver
        waits = WAITING_STATES if contents.progress.flags & WALL_TIME else ()
        is_tallied = span == self._span
        totals = self._totals if is_tallied else totals_of(contents.batches, contents.leaves, span)
        return sum(
            time
            for each in totals.values()
            for node, time in each.nanoseconds.items()
            if not waits or resolver.stated(resolver.path_of(node)) not in waits
        )

    def _leaves(self) -> Iterator[tuple[int, int, int, int]]:
        """The thread, node, samples and nanoseconds of each."""
        for thread, (samples, nanoseconds) in self._totals.items():
            for node, count in samples.items():
                yield thread, node, count, nanoseconds[node]
