"""The Firefox Profiler's processed format, gzipped."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import chain

from jitprof.analysis.options import Options
from jitprof.analysis.process_names import program_name
from jitprof.analysis.sizes_over_time import sizes_over_time
from jitprof.base.numbering import Numbers
from jitprof.errors import printable
from jitprof.loading.foreign.imported import tells_cpu_time
from jitprof.model.profile import Profile
from jitprof.model.stacks import ProcessKey
from jitprof.model.timeline import ThreadTimeline
from jitprof.reports.exports.firefox_markers import (
    SCHEMA,
    compiles_by_thread,
    markers,
    resident_size,
)
from jitprof.reports.exports.firefox_tables import Tables
from jitprof.reports.exports.json_text import array_field, left_open, milliseconds
from jitprof.reports.exports.limits import check_length
from jitprof.reports.exports.marks import marked_gzip
from jitprof.reports.exports.names import title_of
from jitprof.reports.timelines import thread_of, timeline_origin, timelines

# The viewer upgrades old versions. This is the first in which threads share their tables.
_PROCESSED_VERSION, _GECKO_VERSION = 60, 32
_NO_STACK = -1
_WEIGHTS = {"seconds": "tracing-ms", "count": "samples"}
_PERIODS_THAT_MAKE_A_GAP = 2
_MARGIN_MS = 0.1
_CACHE_SIZE = 1 << 17


def export(profile: Profile, options: Options) -> bytes:
    check_length(profile)
    return marked_gzip(_pieces(profile, options), level=1)


def _pieces(profile: Profile, options: Options) -> Iterator[bytes]:
    tables, pids, tids = Tables(), _distinct_ids(), _distinct_ids()
    origin_ns = round(timeline_origin(profile) * 1e9)
    compiles = compiles_by_thread(profile)
    commands = {run.process: run.info.get("command") for run in reversed(profile._runs)}
    rates = [run.rate for run in profile._runs if run.rate > 0] or [1000]

    yield b'{"threads":['
    bounds_ns: list[int] = []
    owners: list[ProcessKey] = []  # of the threads written so far
    for number, line in enumerate(timelines(profile, options)):
        first = line.stacks[0]
        head = _thread(
            printable(first.thread_name),
            _process_name(first._process, commands.get(first._process)),
            pids(first._process, first.pid),
            tids(number, first.thread_id),
            markers(compiles.pop(thread_of(first), []), origin_ns, tables),
        )
        yield b"," * (number > 0) + left_open(head | {"isMainThread": first.thread_id == first.pid})
        waits = list(map(profile._is_wait, line.stacks))
        nodes = list(map(tables.node_of, line.stacks, waits))
        gap_ns = _PERIODS_THAT_MAKE_A_GAP * 10**9 // min(rates)
        yield from _samples(line, nodes, waits, gap_ns, profile)
        yield b"}"
        first_ns = max(0, line.started_ns + line.ends_ns[0] - line.lengths_ns[0])
        bounds_ns += first_ns, line.started_ns + line.ends_ns[-1]
        owners.append(first._process)
    counters = []
    for process, _, readings in sizes_over_time(profile):
        pid = pids(process, process.pid)
        if process not in owners:  # a counter belongs to a thread
            name, tid = _process_name(process, commands[process]), tids(process, process.pid)
            yield b"," * bool(owners) + _empty_thread(name, pid, tid, tables)
            owners.append(process)
        counters.append(resident_size(readings, pid, owners.index(process)))
        bounds_ns += (round(readings[at].seconds * 1e9) for at in (0, -1))
    if not owners:  # the viewer refuses a profile that has no thread
        yield _empty_thread("jitprof", "0", "0", tables)

    rest = {
        "meta": _meta(profile, tables, origin_ns, max(rates))
        | (_range(profile, origin_ns, bounds_ns) if profile._thread_samples or counters else {}),
        "libs": tables.libraries(),
        "pages": [],
        "shared": tables.shared(),
        **({"counters": counters} if counters else {}),
    }
    yield b"]," + left_open(rest)[1:] + b"}"


def _distinct_ids() -> Callable[[Hashable, int], str]:
    """From an owner and its id to text. The viewer needs ids unique, but hosts repeat them."""
    owners: defaultdict[int, Numbers[Hashable]] = defaultdict(Numbers)
    return lambda owner, id: f"{id}.{repeat}" if (repeat := owners[id][owner]) else str(id)


def _process_name(process: ProcessKey, command: str | None) -> str:
    return printable(program_name(command)) or f"process {process.pid}"


def _thread(name: str, process: str, pid: str, tid: str, markers: object) -> dict[str, object]:
    return {
        "name": name,
        "tid": tid,
        "pid": pid,
        "processName": process,
        "processType": "default",
        "isMainThread": False,
        "processStartupTime": 0,
        "processShutdownTime": None,
        "registerTime": 0,
        "unregisterTime": None,
        "pausedRanges": [],
        "markers": markers,
    }


def _empty_thread(process: str, pid: str, tid: str, tables: Tables) -> bytes:
    head = _thread("no samples", process, pid, tid, markers([], 0, tables))
    samples = {"weightType": "samples", "length": 0, "stack": [], "time": [], "weight": None}
    return left_open({**head, "samples": samples}) + b"}"


def _samples(
    line: ThreadTimeline, nodes: Sequence[int], waits: Sequence[bool], gap_ns: int, profile: Profile
) -> Iterator[bytes]:
    """The viewer draws a sample up to the next one.

    So each is placed where its time begins, and one with no stack and no weight opens each gap.
    """
    indices, steps_us, lengths = array("q"), array("q"), array("q")
    now_us, last_end = 0, None
    for index, end, length in zip(line.stack_indices, line.ends_ns, line.lengths_ns, strict=True):
        if last_end is not None and end - length - last_end > gap_ns:
            step = max(0, (line.started_ns + last_end) // 1000 - now_us)
            indices.append(_NO_STACK)
            steps_us.append(step)
            lengths.append(0)
            now_us += step
        step = max(0, (line.started_ns + end - length) // 1000 - now_us)
        indices.append(index)
        steps_us.append(step)
        lengths.append(length)
        now_us, last_end = now_us + step, end
    indices.append(_NO_STACK)
    steps_us.append(max(0, (line.started_ns + line.ends_ns[-1]) // 1000 - now_us))
    lengths.append(0)

    # The last cell of each of these is for _NO_STACK, which is -1.
    stack_texts = [*(b"%d" % node for node in nodes), b"null"]
    runs = [*(not is_wait for is_wait in waits), False]
    cpu_ns = map(int.__mul__, lengths[:-1], map(runs.__getitem__, indices))
    cached = lru_cache(_CACHE_SIZE)
    yield b',"samples":' + left_open({"weightType": _WEIGHTS[profile.unit], "length": len(indices)})
    yield from array_field("stack", map(stack_texts.__getitem__, indices))
    yield from array_field("timeDeltas", map(cached(lambda us: milliseconds(us * 1000)), steps_us))
    yield from array_field("weight", map(cached(milliseconds), lengths))
    # The CPU time since the sample before sets the height of the thread's graph.
    if tells_cpu_time(profile):
        yield from array_field("threadCPUDelta", map(cached(b"%d".__mod__), chain([0], cpu_ns)))
    yield b"}"


def _meta(profile: Profile, tables: Tables, origin_ns: int, rate: int) -> dict[str, object]:
    return {
        "version": _GECKO_VERSION,
        "preprocessedProfileVersion": _PROCESSED_VERSION,
        "product": title_of(profile),
        "importedFrom": "jitprof",
        "interval": 1000 / rate,
        "startTime": origin_ns / 1e6,
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": True,
        "symbolicationNotSupported": True,
        "sourceCodeIsNotOnSearchfox": True,
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
        "categories": tables.categories(),
        "markerSchema": [SCHEMA],
    }


def _range(profile: Profile, origin_ns: int, bounds_ns: list[int]) -> dict[str, float]:
    """By default the viewer spans only the samples, and hides the markers outside them."""
    times = [bound / 1e6 for bound in bounds_ns]
    for run in profile._runs:
        if run.duration:
            start = max(0.0, run.started * 1e3 - origin_ns / 1e6)
            times += start, start + run.duration * 1e3
    if not times:
        return {}
    # The viewer's range excludes its end, and it sums the steps with rounding.
    start, end = max(0.0, min(times) - _MARGIN_MS), max(times) + _MARGIN_MS
    return {"profilingStartTime": start, "profilingEndTime": end}
