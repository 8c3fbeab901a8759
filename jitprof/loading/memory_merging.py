"""The allocations of several recordings, as those of one profile."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from jitprof.base.margins import Margins
from jitprof.model.profile import Run
from jitprof.model.stacks import Allocations, ProcessKey

Part = tuple[Run, Sequence[Allocations]]


def merged_allocations(parts: Iterable[Part]) -> tuple[Allocations, ...]:
    """One row for each stack, heap and process, the biggest at the peak first."""
    parts_of: defaultdict[ProcessKey, list[Part]] = defaultdict(list)
    for run, allocations in parts:
        if run.has_memory:
            parts_of[run.process].append((run, allocations))
    found = [each for own in parts_of.values() for each in _of_one_process(own)]
    found.sort(key=lambda each: (each.peak_bytes, each.end_bytes, each.bytes), reverse=True)
    return tuple(found)


def _of_one_process(parts: Sequence[Part]) -> Iterator[Allocations]:
    """A process has one peak and one end, however many recordings were made of it."""
    if len(parts) == 1:
        yield from parts[0][1]
        return
    highest = max(parts, key=lambda part: sum(each.peak_bytes for each in part[1]))
    last = max(reversed(parts), key=lambda part: part[0].started + part[0].duration)
    merged: dict[object, Allocations] = {}
    for part in parts:
        for each in part[1]:
            key = each._node, each.heap
            total = merged.get(key) or Allocations._at(
                each._tree, *key, each.pid, 0, 0, 0, 0, each._host, margins=Margins()
            )
            margins = each.margins and each.margins._replace(
                peak_bytes=each.margins.peak_bytes if part is highest else 0,
                end_bytes=each.margins.end_bytes if part is last else 0,
            )
            merged[key] = total._with(
                bytes=total.bytes + each.bytes,
                blocks=total.blocks + each.blocks,
                peak_bytes=each.peak_bytes if part is highest else total.peak_bytes,
                end_bytes=each.end_bytes if part is last else total.end_bytes,
                _churned=total.churned_bytes + each.churned_bytes,
                margins=Margins.of_sum([total.margins, margins]),
            )
    yield from merged.values()
