"""What a finding is, and how much evidence it takes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from jitprof.analysis.findings.kernels import Kernels
from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, folding
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import CodeSamples
from jitprof.model.stacks import WAITING_STATES, Frame, Stack
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.pools import pool_activity

LEAST_SHARE = 0.1
LEAST_SAMPLES = 30

Key = TypeVar("Key", bound=Hashable)
Cause = Literal[
    "strided_access",
    "noncontiguous",
    "wraparound",
    "reduction_order",
    "division_check",
    "bounds_check",
    "recurrence",
    "aliasing",
    "short_loop",
    "math_call",
    "temporary_arrays",
    "typed_container",
    "subnormal",
    "imbalance",
    "false_sharing",
    "oversubscription",
    "cache_miss",
    "recompile",
]


@dataclass(frozen=True)
class Finding:
    """One cause of slowness at one line. Its fields are the JSON of the findings view."""

    kind: str
    seconds: float
    share: float
    """Of the run time, or for "compile" of all the time."""
    name: str
    file: str | None
    line: int | None
    message: str
    advice: str | None
    cause: Cause | None = None
    evidence: str | None = None
    """What shows the cause, or why none could be found."""


class Diagnosis(NamedTuple):
    """The parts of a finding that say what is wrong, and where."""

    cause: Cause | None
    site: Frame
    message: str
    evidence: str | None = None
    advice: str | None = None


class Evidence:
    """A profile's run time: its stacks without compiles, imports, waits and idle thread pools."""

    def __init__(self, profile: Profile) -> None:
        self._tree, self._folding = profile._tree, folding(profile._tree)
        self._is_overhead = self._tree.by_frame((ADAPTING, COMPILING, IMPORTING).__contains__)
        self.stacks = list(filter(self._is_run_time, profile.stacks))
        self.seconds = sum(stack.seconds for stack in self.stacks)
        self.kernels = Kernels(profile)
        overhead = pool_activity(self._tree).overhead
        running = (each for each in profile._code_samples if self._is_run_time(each.stack))
        self.unexplained = [x for x in running if not overhead(x.stack._node, x.stack.state)]
        """The samples under generated code, but for a thread pool's own, that nothing claims."""
        self._located = self._tree.innermost(_is_site)

    def site(self, node: int) -> Frame:
        """The user's innermost frame at `node` that has source, or is generated code."""
        shown = self._folding.node(node)
        return self._tree.frames[self._located[shown] or shown]

    def under(self, role: FrameRole) -> Mapping[int, int]:
        """For each node, the innermost on its path that has `role`, or `ROOT`."""
        return self._tree.innermost(lambda frame: has_role(frame, role))

    def is_significant(self, seconds: float, samples: int) -> bool:
        """Whether that is enough of the run time, in enough samples, to report."""
        return samples >= LEAST_SAMPLES and seconds >= LEAST_SHARE * self.seconds > 0

    def finding(self, kind: str, seconds: float, diagnosis: Diagnosis) -> Finding:
        """With its share of the run time."""
        cause, site, message, evidence, advice = diagnosis
        place = site.name, site.file, site.line or site.first_line
        return Finding(
            kind, seconds, seconds / self.seconds, *place, message, advice, cause, evidence
        )

    def claim(self, rows: Iterable[Stack | CodeSamples]) -> None:
        """Keep later findings from blaming these samples on something else."""
        claimed = set(map(id, rows))
        self.unexplained = [each for each in self.unexplained if id(each) not in claimed]

    def _is_run_time(self, stack: Stack) -> bool:
        shown = self._folding.node(stack._node, stack.state)
        is_idle_pool = stack.state == "spin" and not self._tree.parents[shown]
        return not (self._is_overhead(shown) or is_idle_pool or stack.state in WAITING_STATES)


def _is_site(frame: Frame) -> bool:
    is_runtimes = has_role(frame, FrameRole.LIBRARY_CODE) or has_role(frame, FrameRole.CONTAINER)
    return bool(frame.file or frame.kind == "jit") and not is_runtimes


class Candidates(Generic[Key]):
    """Time by key, such as a function or a loop, and within each by the user's line."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._seconds = defaultdict[Key, dict[Frame, float]](lambda: defaultdict(float))
        self._samples = Counter[Key]()
        self.rows = defaultdict[Key, list[Stack | CodeSamples]](list)

    def add(self, key: Key, site: Frame, row: Stack | CodeSamples) -> None:
        self._seconds[key][site] += row.seconds
        self._samples[key] += row.samples
        self.rows[key].append(row)

    def significant(self) -> Iterator[tuple[Key, Frame, float]]:
        """Each key that has enough time to report, with its hottest line and its time."""
        for key, by_site in self._seconds.items():
            seconds = sum(by_site.values())
            if self._evidence.is_significant(seconds, self._samples[key]):
                yield key, max(by_site, key=by_site.__getitem__), seconds
