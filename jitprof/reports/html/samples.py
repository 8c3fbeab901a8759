"""A profile's time for the page: by stack, by instruction and over time.

A spot is a stack with one instruction of its generated code. The run is cut into bins, and a cell
is the time of one spot in one bin.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count

from jitprof.analysis.options import Options
from jitprof.analysis.states import seconds_by_state
from jitprof.errors import printable
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Place
from jitprof.model.stacks import Stack
from jitprof.model.timeline import ThreadTimeline
from jitprof.reports.html.numbering import Paths
from jitprof.reports.passes import Numbers
from jitprof.reports.timelines import ThreadKey, shown_threads, thread_of

# About a pixel or two each. A bin of fewer samples than this would only look like noise.
_MOST_BINS, _LEAST_PERIODS_IN_A_BIN = 800, 4
_MOST_LANES = 32
_LARGEST_CELL = 2**32 - 1


class Samples:
    def __init__(
        self, profile: Profile, options: Options, paths: Paths, covering: Sequence[float]
    ) -> None:
        """The bins span the samples, and the moments in `covering`."""
        self._profile, self._paths = profile, paths
        self._states = Numbers(zip(seconds_by_state(profile.stacks), count(), strict=False))
        self.stacks: Numbers[tuple[int, int, int]] = Numbers()
        """A node, a lane and a state."""
        self.spots: Numbers[tuple[int, Place | None]] = Numbers()
        self._spot_seconds: defaultdict[int, float] = defaultdict(float)
        self._lanes, self._lane_of = _lanes(profile.stacks)
        self._bins: list[defaultdict[int, int]] = []
        """By spot, in ns."""
        self._first_ns = self._bin_ns = 0
        threads = [each.by_place() for each in profile._thread_samples]
        timed, untimed = shown_threads(profile, options, [each for each, _ in threads])
        timelines = [
            (line, list(map(self._spot, line.stacks, places)))
            for each, (_, places) in zip(timed, threads, strict=True)
            if (line := each.timeline()).ends_ns
        ]
        if timelines or covering:
            self._make_bins([line for line, _ in timelines], [round(x * 1e9) for x in covering])
        for line, spots in timelines:
            self._add_timeline(line, spots)
        for spot, time in chain.from_iterable(cells.items() for cells in self._bins):
            self._spot_seconds[spot] += time * 1e-9
        for stack in chain(*untimed):
            self._spot_seconds[self._spot(stack, None)] += stack.seconds

    def facts(self) -> dict[str, object]:
        """`start` is that of the first bin, counted from the start of the earliest recording."""
        return {
            "threads": self._lanes,
            "states": list(map(printable, self._states)),
            "start": self._first_ns * 1e-9,
            "duration": len(self._bins) * self._bin_ns * 1e-9,
            "binCount": len(self._bins),
            "spotSeconds": [round(self._spot_seconds[spot], 9) for spot in self.spots.values()],
        }

    def cells(self) -> dict[str, "array[int]"]:
        """Within a bin, each spot is a step from the last. Times are in µs."""
        sizes, steps, times = array("I"), array("I"), array("I")
        for cells in self._bins:
            spots = sorted(cells)
            sizes.append(len(spots))
            steps.extend(map(int.__sub__, spots, [0, *spots]))
            times.extend([min((cells[spot] + 500) // 1000, _LARGEST_CELL) for spot in spots])
        return {"binSize": sizes, "cellSpot": steps, "cellTime": times}

    def _spot(self, stack: Stack, place: Place | None) -> int:
        node, lane = self._paths.node_of(stack), self._lane_of[thread_of(stack)]
        return self.spots[self.stacks[node, lane, self._states[stack.state]], place]

    def _make_bins(self, timelines: Sequence[ThreadTimeline], covering_ns: Sequence[int]) -> None:
        starts = (line.started_ns + line.ends_ns[0] - line.lengths_ns[0] for line in timelines)
        period_ns = 10**9 // min(run.rate for run in self._profile._runs)
        self._first_ns = max(0, min([*starts, *covering_ns]))
        if self._first_ns < 100 * period_ns:  # it was not cut off, so let it start at 0
            self._first_ns = 0
        ends = (line.started_ns + line.ends_ns[-1] for line in timelines)
        length = max([*ends, *covering_ns]) - self._first_ns
        bins = max(1, min(_MOST_BINS, length // (_LEAST_PERIODS_IN_A_BIN * period_ns + 1)))
        self._bin_ns = max(length, 0) // bins + 1
        self._bins = [defaultdict(int) for _ in range(bins)]

    def _add_timeline(self, line: ThreadTimeline, spots: Sequence[int]) -> None:
        bins, bin_ns, shift = self._bins, self._bin_ns, line.started_ns - self._first_ns
        for index, end, length in zip(*line[2:], strict=True):
            number, room = divmod(max(end + shift, 0), bin_ns)
            while length > room and number:  # a sample stands for the time before its end
                if room:
                    bins[number][spots[index]] += room
                number, room, length = number - 1, bin_ns, length - room
            bins[number][spots[index]] += length


def _lanes(stacks: Iterable[Stack]) -> tuple[list[dict[str, object]], dict[ThreadKey, int]]:
    """The busiest threads first. Those that do not fit share the last lane."""
    seconds: defaultdict[ThreadKey, float] = defaultdict(float)
    examples: dict[ThreadKey, Stack] = {}
    for stack in stacks:
        seconds[thread_of(stack)] += stack.seconds * (stack.state != "idle")
        examples[thread_of(stack)] = stack
    threads = sorted(seconds, key=seconds.__getitem__, reverse=True)
    name_counts = Counter(stack.thread_name for stack in examples.values())
    lanes: list[dict[str, object]] = []
    for stack in map(examples.__getitem__, threads[:_MOST_LANES]):
        suffix = f" ({stack.thread_id})" if name_counts[stack.thread_name] > 1 else ""
        lanes.append({"name": printable(stack.thread_name) + suffix, "count": 1})
    if (rest := len(threads) - _MOST_LANES + 1) > 1:
        lanes[-1] = {"name": f"{rest} other threads", "count": rest}
    return lanes, {thread: min(rank, _MOST_LANES - 1) for rank, thread in enumerate(threads)}
