"""speedscope's own format: a sampled profile for each thread, in time order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from io import BytesIO
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from jitprof.analysis.options import Options
from jitprof.base import __version__
from jitprof.base.numbering import Numbers
from jitprof.errors import printable, warn_once
from jitprof.model.call_tree import CallTree, NodeColumn
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.model.timeline import ThreadTimeline
from jitprof.reports.exports.json_text import array_field, left_open, milliseconds
from jitprof.reports.exports.limits import check_length, checked_sizes
from jitprof.reports.exports.names import file_of, line_of, name_of, title_of
from jitprof.reports.timelines import timelines

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"
# The format spells out the stack of every sample, and a browser has to parse all of them.
MOST_BYTES_OF_STACKS = 50_000_000
_UNITS = {"seconds": "milliseconds", "count": "none"}

_Place = tuple[str, str, int]


class _Thread(NamedTuple):
    name: str
    nodes: Sequence[int]
    """Of each sample's stack."""
    lengths_ns: Sequence[int]
    busy_seconds: float


def export(profile: Profile, options: Options) -> bytes:
    check_length(profile)
    places, tree = Numbers[_Place](), CallTree[bytes]()
    nodes_of = cache(lambda shown: shown.rewrite(tree, lambda x: b"%d" % places[_place(x)]))
    has_processes = len({stack._process for stack in profile.stacks}) > 1
    threads = [
        _thread(line, nodes_of(line.stacks[0]._tree), has_processes)
        for line in timelines(profile, options)
    ]
    threads.sort(key=lambda thread: -thread.busy_seconds)  # the first is the one that opens
    distinct = [node for thread in threads for node in set(thread.nodes)]
    sizes = checked_sizes(tree, distinct, lambda digits: len(digits) + 1)
    window = _window(threads, dict(zip(distinct, map(int, sizes), strict=True)))
    if window > 1:
        warn_once(
            f"to keep the file small enough for speedscope, equal stacks are merged within each "
            f"{window:,} samples; --from and --to select a part that keeps its exact order"
        )
    head = {
        "$schema": _SCHEMA,
        "exporter": f"jitprof@{__version__}",
        "name": title_of(profile),
        "shared": {"frames": [_frame(*place) for place in places]},
    }
    out = BytesIO()
    out.write(left_open(head) + b',"profiles":[')
    # speedscope takes a file with no profile for one that it cannot read.
    for number, thread in enumerate(threads or [_Thread("no samples", [], [], 0.0)]):
        out.write(b"," * (number > 0))
        _write_thread(out, thread, tree, window, _UNITS[profile.unit])
    out.write(b"]}\n")
    return out.getvalue()


def _thread(line: ThreadTimeline, nodes: NodeColumn, has_processes: bool) -> _Thread:
    numbers = [nodes[stack._node] for stack in line.stacks]
    first = line.stacks[0]
    process = f"process {first.pid}, " if has_processes else ""
    return _Thread(
        printable(f"{first.thread_name} ({process}thread {first.thread_id})"),
        list(map(numbers.__getitem__, line.stack_indices)),
        line.lengths_ns,
        sum(stack.seconds for stack in line.stacks if stack.state != "idle"),
    )


def _place(frame: Frame) -> _Place:
    return name_of(frame), file_of(frame), line_of(frame.line) or line_of(frame.first_line)


def _frame(name: str, file: str, line: int) -> dict[str, object]:
    return {key: value for key, value in (("name", name), ("file", file), ("line", line)) if value}


def _window(threads: Sequence[_Thread], sizes: Mapping[int, int]) -> int:
    """The number of consecutive samples that must be merged for the file to fit."""
    longest = max((len(thread.nodes) for thread in threads), default=0)
    window = 1
    while window < longest and sum(_size(x, window, sizes) for x in threads) > MOST_BYTES_OF_STACKS:
        window *= 10
    return window


def _size(thread: _Thread, window: int, sizes: Mapping[int, int]) -> int:
    size_of, nodes = sizes.__getitem__, thread.nodes
    if window == 1:
        return sum(size_of(node) for node, _ in groupby(nodes))
    starts = range(0, len(nodes), window)
    return sum(sum(map(size_of, set(nodes[at : at + window]))) for at in starts)


def _merged(thread: _Thread, window: int) -> Iterator[tuple[int, int]]:
    """Stacks and their times, with those of one window summed in order of first appearance."""
    if window == 1:
        yield from zip(thread.nodes, thread.lengths_ns, strict=True)
        return
    for at in range(0, len(thread.nodes), window):
        sums: defaultdict[int, int] = defaultdict(int)
        part = slice(at, at + window)
        for node, length in zip(thread.nodes[part], thread.lengths_ns[part], strict=True):
            sums[node] += length
        yield from sums.items()


def _write_thread(
    out: BytesIO, thread: _Thread, tree: CallTree[bytes], window: int, unit: str
) -> None:
    nodes, lengths = [], []
    for node, run in groupby(_merged(thread, window), itemgetter(0)):
        nodes.append(node)
        lengths.append(sum(map(itemgetter(1), run)))
    as_json = cache(lambda node: b"[%s]" % b",".join(tree.path(node)))
    head = {
        "type": "sampled",
        "name": thread.name,
        "unit": unit,
        "startValue": 0,
        "endValue": sum(lengths) / 1e6,
    }
    out.write(left_open(head))
    out.writelines(array_field("samples", map(as_json, nodes)))
    out.writelines(array_field("weights", map(cache(milliseconds), lengths)))
    out.write(b"}")
