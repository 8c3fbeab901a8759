"""A profile's time for the page: by stack, by instruction and over time.

A spot is a stack with one position in generated code, and the findings that count it. The run is
cut into bins, and a cell is the time of one spot in one bin.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import NamedTuple

from jitprof.analysis.options import Options
from jitprof.analysis.running import OVERHEADS, overhead_of
from jitprof.analysis.states import seconds_by_state
from jitprof.base.numbering import Numbers
from jitprof.errors import printable
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Position
from jitprof.model.stacks import Stack
from jitprof.model.timeline import ThreadTimeline
from jitprof.reports.html.lanes import Lanes
from jitprof.reports.html.numbering import Paths
from jitprof.reports.signatures import SignedTree
from jitprof.reports.timelines import thread_of, untimed_stacks

# About a pixel or two each. A bin of fewer samples than this would only look like noise.
_MOST_BINS, _LEAST_PERIODS_IN_A_BIN = 1000, 4
_LARGEST_CELL = 2**32 - 1
_PHASES = (None, *OVERHEADS)


class PageStack(NamedTuple):
    node: int
    thread: int = 0
    process: int = 0
    state: int = 0
    phase: int = 0
    """Running, compiling, importing or jitprof."""


class Spot(NamedTuple):
    stack: int
    position: Position = Position()
    claim: int = 0
    """The number of a set of findings."""


class Samples:
    def __init__(
        self,
        profile: Profile,
        options: Options,
        paths: Paths,
        lanes: Lanes,
        claim_of: Callable[[Stack, Position], int],
        covering: Sequence[float],
    ) -> None:
        """The bins span the samples, and the moments in `covering`."""
        self._profile, self._paths, self._lanes = profile, paths, lanes
        self._claim_of, self._signed = claim_of, SignedTree(profile)
        self._states = Numbers(zip(seconds_by_state(profile.stacks), count(), strict=False))
        self.stacks: Numbers[PageStack] = Numbers()
        self.spots: Numbers[Spot] = Numbers()
        self._spot_seconds: defaultdict[int, float] = defaultdict(float)
        self._bins: list[defaultdict[int, int]] = []
        """By spot, in ns."""
        self._first_ns = self._bin_ns = 0
        threads = [each.by_position() for each in profile._thread_samples]
        untimed = list(chain(*untimed_stacks(profile)))
        stacks = [*(stack for each, _ in threads for stack in each.stacks), *untimed]
        shown = iter(options.nodes(profile, stacks))
        timelines = []
        for each, positions in threads:
            spots = list(map(self._spot, each.stacks, positions, shown))
            if (line := each.timeline()).ends_ns:
                timelines.append((line, spots))
        if timelines or covering:
            self._make_bins([line for line, _ in timelines], [round(x * 1e9) for x in covering])
        for line, spots in timelines:
            self._add_timeline(line, spots)
        for spot, time in chain.from_iterable(cells.items() for cells in self._bins):
            self._spot_seconds[spot] += time * 1e-9
        for stack, folded in zip(untimed, shown, strict=True):
            self._spot_seconds[self._spot(stack, Position(), folded)] += stack.seconds

    def facts(self) -> dict[str, object]:
        """`start` is that of the first bin, counted from the start of the earliest recording."""
        return {
            "states": list(map(printable, self._states)),
            "start": self._first_ns / 1e9,
            "duration": len(self._bins) * self._bin_ns / 1e9,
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

    def _spot(self, stack: Stack, position: Position, shown: int) -> int:
        page_stack = PageStack(
            self._paths.signed_node_of(self._signed, shown, position.place_node),
            self._lanes.lane_of(thread_of(stack)),
            self._lanes.processes[stack._process],
            self._states[stack.state],
            _PHASES.index(overhead_of(stack)),
        )
        return self.spots[Spot(self.stacks[page_stack], position, self._claim_of(stack, position))]

    def _make_bins(self, timelines: Sequence[ThreadTimeline], covering_ns: Sequence[int]) -> None:
        starts = (line.started_ns + line.ends_ns[0] - line.lengths_ns[0] for line in timelines)
        period_ns = 10**9 // min(run.rate for run in self._profile._runs)
        self._first_ns = max(0, min([*starts, *covering_ns]))
        if self._first_ns < 100 * period_ns:  # it was not cut off, so let it start at 0
            self._first_ns = 0
        ends = (line.started_ns + line.ends_ns[-1] for line in timelines)
        last_ns = max([*ends, *covering_ns, self._first_ns])
        least = max(_LEAST_PERIODS_IN_A_BIN * period_ns, (last_ns - self._first_ns) / _MOST_BINS)
        # Round edges make the page's range one that `report --from --to` can be given.
        self._bin_ns = next(x for p in count() for d in (1, 2, 5) if (x := d * 10**p) >= least)
        self._first_ns -= self._first_ns % self._bin_ns
        self._bins = [defaultdict(int) for _ in range(self._first_ns, last_ns + 1, self._bin_ns)]

    def _add_timeline(self, line: ThreadTimeline, spots: Sequence[int]) -> None:
        bins, bin_ns, shift = self._bins, self._bin_ns, line.started_ns - self._first_ns
        for index, end, length in zip(*line[2:], strict=True):
            number, room = divmod(max(end + shift, 0), bin_ns)
            while length > room and number:  # a sample stands for the time before its end
                if room:
                    bins[number][spots[index]] += room
                number, room, length = number - 1, bin_ns, length - room
            bins[number][spots[index]] += length
