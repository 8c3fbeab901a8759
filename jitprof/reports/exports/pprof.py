"""pprof's gzipped protocol buffer."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from jitprof.analysis.allocation_stacks import shown_allocations
from jitprof.analysis.options import Options
from jitprof.errors import printable
from jitprof.loading.foreign.imported import tells_cpu_time
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, Row
from jitprof.reports.exports.limits import check_length, checked_sizes
from jitprof.reports.exports.marks import marked_gzip
from jitprof.reports.exports.names import file_of, line_of, name_of, title_of
from jitprof.reports.exports.pprof_schema import profile_class
from jitprof.reports.passes import Numbers, is_inlined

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
    message, tables = profile_class()(), _Tables(title_of(profile))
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
    nodes = [tables.node_of(row) for row in (*stacks, *allocations)]
    checked_sizes(tables.stacks, nodes, lambda _: _BYTES_PER_LOCATION)
    no_time, no_memory = [0] * (1 + len(clocks)), [0] * len(heap_types)
    for stack in stacks:
        time = round(stack.seconds * 1e9)
        times = {"cpu": 0 if profile._is_wait(stack) else time, "wall": time}
        values = [stack.samples, *(times[clock] for clock in clocks), *no_memory]
        labels = {"thread": stack.thread_name, "thread_id": stack.thread_id, "pid": stack.pid}
        yield tables.sample(stack, values, **labels, host=stack._host, state=stack.state)
    for each in allocations:
        values = [getattr(each, field) for _, field in heap_types.values()]
        yield tables.sample(each, no_time + values, heap=each.heap, pid=each.pid, host=each._host)
    tables.write(message)
    yield message.SerializeToString()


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
        self.stacks = CallTree[tuple[int, ...]]()
        """Of locations."""
        self._nodes_of = cache(self._merge_inlined)

    def node_of(self, row: Row) -> int:
        return self._nodes_of(row._tree)[row._node]

    def sample(self, row: Row, values: list[int], **labels: object) -> bytes:
        locations = map(self._locations.__getitem__, self.stacks.path(self.node_of(row))[::-1])
        sample = (message := profile_class()()).sample.add(
            location_id=[number + 1 for number in locations],
            value=[min(value, _LARGEST) for value in values],
        )
        for key, label in labels.items():
            if text := printable(str(label)):
                sample.label.add(key=self.strings[key], str=self.strings[text])
        return bytes(message.SerializeToString())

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

    def _merge_inlined(self, tree: CallTree[Frame]) -> Mapping[int, int]:
        stacks, line_of_frame = self.stacks, tree.by_frame(self._line)

        def step(parent: int, node: int) -> int:
            line = line_of_frame(node)
            if is_inlined(tree, node):
                return stacks.child(stacks.parents[parent], (*stacks.frames[parent], line))
            return stacks.child(parent, (line,))

        return tree.inherit(ROOT, step)

    def _line(self, frame: Frame) -> int:
        function = self._functions[name_of(frame), file_of(frame), line_of(frame.first_line)]
        mapping = self._mappings[printable(frame.library)] if frame.library else 0
        return self._lines[function, line_of(frame.line), mapping]
