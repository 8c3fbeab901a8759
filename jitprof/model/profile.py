"""A profile as its users see it: a call tree, its rows, and how it was recorded."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from jitprof.base import display
from jitprof.model.call_tree import ROOT, CallTree, V
from jitprof.model.stacks import (
    WAITING_STATES,
    Allocations,
    Frame,
    Kind,
    ProcessKey,
    Stack,
    function_key,
)
from jitprof.recording.info import PACKAGES_KEY

if TYPE_CHECKING:
    from jitprof.model.sampled_code import CodeSamples, Place
    from jitprof.model.selection import Selection
    from jitprof.model.timeline import ThreadSamples, ThreadTimeline
    from jitprof.recording.compiles import Compile
    from jitprof.recording.rounds import Round
    from jitprof.recording.source import Source

Unit = Literal["seconds", "count"]


@dataclass(frozen=True, slots=True)
class Function:
    """A function's time. Its self time includes the plumbing it calls."""

    name: str
    kind: Kind
    file: str | None
    first_line: int | None
    library: str | None
    self_seconds: float
    total_seconds: float


class MemoryReading(NamedTuple):
    """A process's memory at one flush."""

    seconds: float
    """From the start of its recording."""
    resident_bytes: int
    tracked_bytes: int | None
    """The sum of live allocations; None unless they were sampled."""


@dataclass(frozen=True, slots=True)
class Run:
    """How one recording was made."""

    path: str
    pid: int
    rate: int
    clock: str
    """"perf_event", "sampler_thread" or "cpu_timer"; joined by "+" if threads differ.

    For a foreign file it names the format, such as "folded" or "vmprof".
    """
    started: float
    """Seconds since the epoch."""
    duration: float
    cpu_seconds: float
    """What the process's own CPU clock gained, less the recorder's thread."""
    lost: int
    finished: bool
    """False if the process died, or still runs."""
    info: dict[str, str] = field(default_factory=dict)
    """"command", "python", "cpu" and so on: see docs/format.md."""
    warnings: tuple[str, ...] = ()
    sources: "Mapping[str, Source]" = field(default_factory=dict)
    """By file."""
    compiles: "tuple[Compile, ...]" = ()
    mode: str = "cpu"
    throttled: int = 0
    """Samples skipped since the handler could not keep up. Their time went to the next one."""
    damaged_parts: int = 0
    readings: tuple[MemoryReading, ...] = ()
    has_memory: bool = False
    """Whether allocations were sampled."""
    peak_seconds: float = 0.0
    """When its tracked memory was at its highest."""
    is_named: bool = True
    """False for a child's recording that was loaded because its run's first recording was named."""
    rounds: "tuple[Round, ...]" = ()
    """Empty unless the machine's speed was measured, as it is in a benchmark."""
    unit: Unit = "seconds"
    has_skid: bool = False
    """Whether system calls had much more of the samples than of the time."""
    _began_ns: int = field(default=0, repr=False, compare=False)
    """How long after the earliest recording it began, whatever range was selected."""

    @property
    def process(self) -> ProcessKey:
        return ProcessKey(self.info.get("host", ""), self.pid)


@dataclass(frozen=True, repr=False)
class Profile:
    """Everything that one or more recordings hold: a call tree, and rows of sums at its nodes."""

    stacks: tuple[Stack, ...]
    _runs: tuple[Run, ...] = ()
    _code_samples: "tuple[CodeSamples, ...]" = field(default=(), compare=False)
    _thread_samples: "tuple[ThreadSamples, ...]" = field(default=(), compare=False)
    _selection: "Selection | None" = field(default=None, compare=False)
    allocations: tuple[Allocations, ...] = ()
    """Empty unless memory was sampled. The biggest at the peak come first."""

    def __post_init__(self) -> None:
        """Passes need all rows in one tree, and to know there which packages are the user's."""
        if len(set(map(attrgetter("_tree"), (*self.stacks, *self.allocations)))) > 1:
            tree = CallTree[Frame]()
            for name in "stacks", "allocations":
                vars(self)[name] = tuple(
                    x._moved(tree, tree.add(x.frames)) for x in vars(self)[name]
                )
        for run in self._runs:
            self._tree.packages |= set(run.info.get(PACKAGES_KEY, "").split())

    @property
    def unit(self) -> Unit:
        """With "count", its files state no unit, and all its "seconds" are their counts."""
        return "count" if any(run.unit == "count" for run in self._runs) else "seconds"

    @cached_property
    def samples(self) -> int:
        return sum(map(attrgetter("samples"), self.stacks))

    @property
    def lost(self) -> int:
        """Samples that were taken but could not be kept."""
        return sum(run.lost for run in self._runs)

    @cached_property
    def seconds(self) -> float:
        """Sampled time, summed over threads."""
        return sum(map(attrgetter("seconds"), self.stacks), 0.0)

    @cached_property
    def unsampled_seconds(self) -> float:
        """CPU time that no sample stands for."""
        running = sum(map(attrgetter("seconds"), self._on_processor))
        return max(0.0, sum(run.cpu_seconds for run in self._runs) - running)

    @property
    def duration(self) -> float:
        """Time on the wall during which at least one of the recordings ran."""
        covered = 0.0
        reached = float("-inf")
        for run in sorted(self._runs, key=lambda run: run.started):
            covered += max(0.0, run.duration - max(0.0, reached - run.started))
            reached = max(reached, run.started + run.duration)
        return covered

    @cached_property
    def functions(self) -> tuple[Function, ...]:
        """Every function but the plumbing, by self time, hottest first."""
        tree = self._tree
        own = CallTree[Frame]()  # any thread may ask, so this adds no node to the shared tree
        kept = tree.rewrite(own, lambda frame: None if frame.plumbing else frame)
        # A stack of nothing but plumbing counts for its leaf, so no time is lost.
        return rank_functions(
            own, ((kept[x._node] or own.child(ROOT, x._leaf), x.seconds) for x in self.stacks)
        )

    @cached_property
    def _tree(self) -> CallTree[Frame]:
        """The tree of its stacks and its allocations."""
        rows = self.stacks or self.allocations
        return rows[0]._tree if rows else CallTree()

    @property
    def _place_tree(self) -> "CallTree[Place]":
        return self._code_samples[0].place_tree if self._code_samples else CallTree()

    def _derived(self, make: "Callable[[Profile], V]") -> V:
        """`make(profile)`, made once and kept: for a pass that several views share."""
        made: dict[object, V] = vars(self).setdefault("_made", {})
        if make not in made:
            made[make] = make(self)
        return made[make]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_made": {}}

    def _timeline(self) -> "Iterator[ThreadTimeline]":
        """The selected samples in time order, decoded one thread at a time."""
        return (each.timeline() for each in self._thread_samples)

    @property
    def _is_partial(self) -> bool:
        """Whether its processes have samples in its time range that were not selected."""
        return bool(self._selection and self._selection.is_partial)

    @cached_property
    def _has_waits(self) -> bool:
        return any(run.mode == "wall" for run in self._runs)

    @cached_property
    def _on_processor(self) -> tuple[Stack, ...]:
        """The stacks that are no waits."""
        return tuple(filterfalse(self._is_wait, self.stacks)) if self._has_waits else self.stacks

    def _is_wait(self, stack: Stack) -> bool:
        """In CPU mode such a state can only be one that a runtime has named so."""
        return self._has_waits and stack.state in WAITING_STATES

    def _repr_html_(self) -> str | None:
        return display.as_html(self)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(display.as_text(self))

    def __repr__(self) -> str:
        return f"<Profile: {self.samples} samples, {self.seconds:.3f} s>"


def rank_functions(
    tree: CallTree[Frame], weights: Iterable[tuple[int, float]]
) -> tuple[Function, ...]:
    """Sum (node, seconds) pairs by function, hottest first. Recursion counts once per stack."""
    times = tree.totals(list(weights), function_key)
    functions = [Function(*key, *seconds) for key, seconds in times.items()]
    # Rounded, so that equal times keep their order of appearance however they were added up.
    functions.sort(key=lambda each: (-round(each.self_seconds, 10), -round(each.total_seconds, 10)))
    return tuple(functions)
