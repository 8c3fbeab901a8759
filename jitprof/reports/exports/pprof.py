"""pprof's gzipped protocol buffer."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from jitprof.analysis.allocation_stacks import shown_allocations
from jitprof.analysis.options import Options
from jitprof.base.numbering import Numbers
from jitprof.binary.leb128 import encoded
from jitprof.errors import printable
from jitprof.loading.foreign.imported import tells_cpu_time
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, Row
from jitprof.reports.exports.limits import check_length, checked_sizes
from jitprof.reports.exports.marks import marked_gzip
from jitprof.reports.exports.names import file_of, line_of, name_of, title_of
from jitprof.reports.exports.pprof_schema import message_class
from jitprof.reports.passes import MachineFrame, as_machine_frames

_LARGEST = 2**63 - 1
_BYTES_PER_LOCATION = 2  # an id of up to 14 bits
# Without these, pprof looks for the binaries so as to name the frames itself.
_ALREADY_NAMED = dict.fromkeys(
    ("has_functions", "has_filenames", "has_line_numbers", "has_inline_frames"), True
)
_HEAP_TYPES = {
    "alloc_objects": ("count", "blocks"),
    "alloc_space": ("bytes", "bytes"),
    "inuse_space": ("bytes", "end_bytes"),
    "peak_space": ("bytes", "peak_bytes"),
}
"""Each has a unit, and a field of `Allocations`."""


def export(profile: Profile, options: Options) -> bytes:
    check_length(profile)
    return marked_gzip(_messages(profile, options), level=6)


def _messages(profile: Profile, options: Options) -> Iterator[bytes]:
    """Protocol buffers merge when they are joined, so each sample is written as one of its own."""
    message, tables = message_class("Profile")(), _Tables(title_of(profile))
    strings = tables.strings
    clocks: Sequence[str] = ("cpu", "wall") if profile._has_waits else ("cpu",)
    if not tells_cpu_time(profile):
        clocks = ("wall",) if profile.unit == "seconds" else ()
    message.sample_type.add(type=strings["samples"], unit=strings["count"])
    for clock in clocks:
        message.sample_type.add(type=strings[clock], unit=strings["nanoseconds"])
    message.default_sample_type = message.sample_type[-1].type
    message.period_type.CopyFrom(message.sample_type[-1])
    heap_types = _HEAP_TYPES if any(run.has_memory for run in profile._runs) else {}
    for name, (unit, _) in heap_types.items():
        message.sample_type.add(type=strings[name], unit=strings[unit])
    if runs := profile._runs:
        message.period = 10**9 // max(1, *(run.rate for run in runs)) if clocks else 1
        message.time_nanos = min(round(min(run.started for run in runs) * 1e9), _LARGEST)
        message.duration_nanos = min(round(profile.duration * 1e9), _LARGEST)

    stacks, allocations = options.apply(profile).stacks, shown_allocations(profile, options)
    nodes = list(map(tables.node_of, (*stacks, *allocations)))
    checked_sizes(tables.stacks, nodes, lambda _: _BYTES_PER_LOCATION)
    locations = map(tables.stacks.paths_as(tables.location_id, nodes), nodes)
    no_time, no_memory = [0] * (1 + len(clocks)), [0] * len(heap_types)
    labels_of = cache(tables.labels)
    for stack, path in zip(stacks, locations, strict=False):
        time = round(stack.seconds * 1e9)
        times = {"cpu": 0 if profile._is_wait(stack) else time, "wall": time}
        labels = labels_of(
            thread=stack.thread_name,
            thread_id=stack.thread_id,
            pid=stack.pid,
            host=stack._host,
            state=stack.state,
        )
        yield _sample(path, [stack.samples, *map(times.__getitem__, clocks), *no_memory], labels)
    for each, path in zip(allocations, locations, strict=True):
        values = [getattr(each, field) for _, field in heap_types.values()]
        labels = labels_of(heap=each.heap, pid=each.pid, host=each._host)
        yield _sample(path, no_time + values, labels)
    tables.write(message)
    yield message.SerializeToString()


def _sample(path: Sequence[bytes], values: Sequence[int], labels: bytes) -> bytes:
    """A profile with one sample. `path` has encoded ids, outermost first."""
    values = [min(value, _LARGEST) for value in values] if max(values) > _LARGEST else values
    sample = message_class("JoinedSample")(location_id=b"".join(path[::-1]), value=values)
    profile = message_class("JoinedProfile")(sample=[sample.SerializeToString() + labels])
    return bytes(profile.SerializeToString())


class _Tables:
    """What samples refer to. An id is one more than its number here: 0 means none."""

    def __init__(self, program: str) -> None:
        self.strings: Numbers[str] = Numbers({"": 0})
        self._mappings: Numbers[str] = Numbers({program: 0})
        self._functions: Numbers[tuple[str, str, int]] = Numbers()
        self._lines: Numbers[tuple[int, int, int]] = Numbers()
        """A function, a line and a mapping."""
        self._locations: Numbers[tuple[int, ...]] = Numbers()
        """Lines, outermost first."""
        self.stacks = CallTree[MachineFrame]()
        self._nodes_of = cache(lambda tree: as_machine_frames(tree, self.stacks))

    def node_of(self, row: Row) -> int:
        return self._nodes_of(row._tree)[row._node]

    def location_id(self, frames: MachineFrame) -> bytes:
        """As a cell of a packed field."""
        return encoded(self._locations[tuple(map(self._line, frames))] + 1)

    def labels(self, **labels: object) -> bytes:
        """A sample that has only these."""
        sample = message_class("Sample")()
        for key, label in labels.items():
            if text := printable(str(label)):
                sample.label.add(key=self.strings[key], str=self.strings[text])
        return bytes(sample.SerializeToString())

    def write(self, message: Any) -> None:
        strings, lines = self.strings, list(self._lines)
        for path, number in self._mappings.items():
            message.mapping.add(id=number + 1, filename=strings[path], **_ALREADY_NAMED)
        # No system name: given one that equals the name, pprof cuts out all that is in <> and ().
        for (name, file, first_line), number in self._functions.items():
            message.function.add(
                id=number + 1, name=strings[name], filename=strings[file], start_line=first_line
            )
        for parts, number in self._locations.items():
            location = message.location.add(id=number + 1, mapping_id=lines[parts[0]][2] + 1)
            for function, line, _ in map(lines.__getitem__, reversed(parts)):
                location.line.add(function_id=function + 1, line=line)
        message.string_table.extend(list(strings))

    def _line(self, frame: Frame) -> int:
        function = self._functions[name_of(frame), file_of(frame), line_of(frame.first_line)]
        mapping = self._mappings[printable(frame.library)] if frame.library else 0
        return self._lines[function, line_of(frame.line), mapping]
