"""pprof's gzipped protocol buffer."""

import gzip
from collections.abc import Sequence
from typing import Any

from jitprof.analysis.allocation_stacks import shown_allocations
from jitprof.analysis.options import Options
from jitprof.errors import printable
from jitprof.loading.foreign.imported import tells_cpu_time
from jitprof.model.profile import Allocations, Frame, Profile, Stack
from jitprof.reports.exports.inlining import is_inlined_into
from jitprof.reports.exports.marks import marked_gzip
from jitprof.reports.exports.names import file_of, line_of, name_of, title_of
from jitprof.reports.exports.pprof_schema import profile_class
from jitprof.reports.exports.tracks import check_length, nanoseconds_of
from jitprof.reports.html.numbering import Numbers

_LARGEST = 2**63 - 1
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

    def add(frames: Sequence[Frame], values: Sequence[int], labels: dict[str, str]) -> None:
        sample = message.sample.add(
            location_id=tables.locations_of(frames), value=[min(x, _LARGEST) for x in values]
        )
        for key, text in labels.items():
            if text:
                sample.label.add(key=strings[key], str=strings[printable(text)])

    shown, allocations = options.apply(profile), shown_allocations(profile, options)
    no_time, no_memory = [0] * (1 + len(clocks)), [0] * len(heap_types)
    for stack in shown.stacks:
        time = nanoseconds_of(stack)
        times = {"cpu": 0 if profile._is_wait(stack) else time, "wall": time}
        add(stack.frames, [stack.samples, *(times[x] for x in clocks), *no_memory], _labels(stack))
    for each in allocations:
        values = [getattr(each, field) for _, field in heap_types.values()]
        add(each.frames, no_time + values, _heap_labels(each))
    tables.write(message)
    return marked_gzip(gzip.compress(message.SerializeToString(), compresslevel=6, mtime=0))


def _labels(stack: Stack) -> dict[str, str]:
    return {
        "thread": stack.thread_name,
        "thread_id": str(stack.thread_id),
        "pid": str(stack.pid),
        "host": stack._host,
        "state": stack.state,
    }


def _heap_labels(allocations: Allocations) -> dict[str, str]:
    return {"heap": allocations.heap, "pid": str(allocations.pid), "host": allocations._host}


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
        # Stacks share their frames, whose ids are far cheaper to hash than their fields.
        self._line_of_frame: dict[int, int] = {}

    def locations_of(self, frames: Sequence[Frame]) -> list[int]:
        """Leaf first. The frames must outlive these tables."""
        known = self._line_of_frame
        locations: list[tuple[int, ...]] = []
        for at, frame in enumerate(frames):
            line = known.get(id(frame))
            if line is None:
                line = known[id(frame)] = self._line(frame)
            if frame.inlined and at and is_inlined_into(frame, frames[at - 1]):
                locations[-1] += (line,)
            else:
                locations.append((line,))
        return [self._locations[location] + 1 for location in reversed(locations)]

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
