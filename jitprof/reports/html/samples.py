"""A profile's time for the page: by stack, by instruction and over time.

A spot is a stack with one instruction of its generated code. The run is cut into bins, and a cell
is the time of one spot in one bin.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from jitprof.analysis.options import Options
from jitprof.analysis.states import seconds_by_state
from jitprof.model.profile import ProcessKey, Profile, Stack
from jitprof.model.sampled_code import Place
from jitprof.model.timeline import ThreadTimeline
from jitprof.reports.html.numbering import Paths
from jitprof.reports.passes import Numbers, shown_by_thread, thread_of

# About a pixel or two each. A bin of fewer samples than this would only look like noise.
_MOST_BINS, _LEAST_PERIODS_IN_A_BIN = 800, 4
_MOST_LANES = 32
_LARGEST_CELL = 2**32 - 1

_Thread = tuple[ProcessKey, int]


class Samples:
    def __init__(
        self, profile: Profile, options: Options, paths: Paths, covering: Sequence[float]
    ) -> None:
        """The bins span the samples, and the moments in `covering`."""
        self._profile, self._paths = profile, paths
        self.states: Numbers[str] = Numbers()
        self.stacks: Numbers[tuple[int, int, int]] = Numbers()
        """A node, a lane and a state."""
        self.spots: Numbers[tuple[int, Place | None]] = Numbers()
        self.spot_seconds: defaultdict[int, float] = defaultdict(float)
        self.lanes, self._lane_of = _lanes(profile.stacks)
        self.bins: list[defaultdict[int, int]] = []
        """By spot, in ns."""
        self._first_ns = self._bin_ns = 0
        for state in seconds_by_state(profile.stacks):
            self.states[state]
        threads = [each.by_place() for each in profile._thread_samples]
        timed, untimed = shown_by_thread(profile, options, [each.stacks for each, _ in threads])
        timelines = [
            (samples.timeline(), list(map(self._spot, stacks, places)))
            for (samples, places), stacks in zip(threads, timed, strict=True)
        ]
        self._add_timelines(timelines, [round(seconds * 1e9) for seconds in covering])
        for stack in chain(*untimed):
            self.spot_seconds[self._spot(stack, None)] += stack.seconds

    @property
    def duration(self) -> float:
        return len(self.bins) * self._bin_ns * 1e-9

    @property
    def start(self) -> float:
        """Of the first bin, counted from the start of the earliest recording."""
        return self._first_ns * 1e-9

    def cells(self) -> dict[str, "array[int]"]:
        """Within a bin, each spot is a step from the last. Times are in µs."""
        sizes, steps, times = array("I"), array("I"), array("I")
        for cells in self.bins:
            spots = sorted(cells)
            sizes.append(len(spots))
            steps.extend(map(int.__sub__, spots, [0, *spots]))
            times.extend([min((cells[spot] + 500) // 1000, _LARGEST_CELL) for spot in spots])
        return {"binSize": sizes, "cellSpot": steps, "cellTime": times}

    def _spot(self, stack: Stack, place: Place | None) -> int:
        node, lane = self._paths.node_of(stack), self._lane_of[thread_of(stack)]
        return self.spots[self.stacks[node, lane, self.states[stack.state]], place]

    def _add_timelines(
        self, timelines: list[tuple[ThreadTimeline, list[int]]], covering_ns: Sequence[int]
    ) -> None:
        timelines = [(line, spots) for line, spots in timelines if line.ends_ns]
        if timelines or covering_ns:
            self._make_bins([line for line, _ in timelines], covering_ns)
        for line, spots in timelines:
            self._add_timeline(line, spots)
        for cells in self.bins:
            for spot, time in cells.items():
                self.spot_seconds[spot] += time * 1e-9

    def _make_bins(self, timelines: Sequence[ThreadTimeline], covering_ns: Sequence[int]) -> None:
        starts = (line.started_ns + line.ends_ns[0] - line.lengths_ns[0] for line in timelines)
        period_ns = 10**9 // min(run.rate for run in self._profile._runs)
        self._first_ns = max(0, min([*starts, *covering_ns]))
        if self._first_ns < 100 * period_ns:  # it was not cut off, so let it start at 0
            self._first_ns = 0
        ends = (line.started_ns + line.ends_ns[-1] for line in timelines)
        length = max([*ends, *covering_ns]) - self._first_ns
        count = max(1, min(_MOST_BINS, length // (_LEAST_PERIODS_IN_A_BIN * period_ns + 1)))
        self._bin_ns = max(length, 0) // count + 1
        self.bins = [defaultdict(int) for _ in range(count)]

    def _add_timeline(self, line: ThreadTimeline, spots: Sequence[int]) -> None:
        bins, bin_ns, shift = self.bins, self._bin_ns, line.started_ns - self._first_ns
        for index, end, length in zip(*line[2:], strict=True):
            number, room = divmod(max(end + shift, 0), bin_ns)
            while length > room and number:  # a sample stands for the time before its end
                if room:
                    bins[number][spots[index]] += room
                number, room, length = number - 1, bin_ns, length - room
            bins[number][spots[index]] += length


def _lanes(stacks: Iterable[Stack]) -> tuple[list[dict[str, object]], dict[_Thread, int]]:
    """The busiest threads first. Those that do not fit share the last lane."""
    seconds: defaultdict[_Thread, float] = defaultdict(float)
    examples: dict[_Thread, Stack] = {}
    for stack in stacks:
        seconds[thread_of(stack)] += stack.seconds * (stack.state != "idle")
        examples[thread_of(stack)] = stack
    threads = sorted(seconds, key=seconds.__getitem__, reverse=True)
    name_counts = Counter(stack.thread_name for stack in examples.values())
    lanes: list[dict[str, object]] = []
    for stack in map(examples.__getitem__, threads[:_MOST_LANES]):
        suffix = f" ({stack.thread_id})" if name_counts[stack.thread_name] > 1 else ""
        lanes.append({"name": stack.thread_name + suffix, "count": 1})
    if (rest := len(threads) - _MOST_LANES + 1) > 1:
        lanes[-1] = {"name": f"{rest} other threads", "count": rest}
    return lanes, {thread: min(rank, _MOST_LANES - 1) for rank, thread in enumerate(threads)}
