"""What a finding is, and how much evidence it takes."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, folding
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import CodeSamples
from jitprof.model.stacks import WAITING_STATES, Frame, Stack
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole

LEAST_SHARE = 0.1
LEAST_SAMPLES = 30

Key = TypeVar("Key", bound=Hashable)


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


class Evidence:
    """A profile's run time: its stacks without compiles, imports, waits and idle thread pools."""

    def __init__(self, profile: Profile) -> None:
        self._tree, self._folding = profile._tree, folding(profile._tree)
        self._is_overhead = self._tree.by_frame((ADAPTING, COMPILING, IMPORTING).__contains__)
        self.stacks = list(filter(self._is_run_time, profile.stacks))
        self.seconds = sum(stack.seconds for stack in self.stacks)
        self._located = self._tree.innermost(lambda frame: frame.file or frame.kind == "jit")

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

    def finding(
        self, kind: str, seconds: float, site: Frame, message: str, advice: str | None
    ) -> Finding:
        """A finding at `site`, with its share of the run time."""
        line = site.line or site.first_line
        share = seconds / self.seconds
        return Finding(kind, seconds, share, site.name, site.file, line, message, advice)

    def _is_run_time(self, stack: Stack) -> bool:
        shown = self._folding.node(stack._node, stack.state)
        is_idle_pool = stack.state == "spin" and not self._tree.parents[shown]
        return not (self._is_overhead(shown) or is_idle_pool or stack.state in WAITING_STATES)


class Candidates(Generic[Key]):
    """Time by key, such as a function or a loop, and within each by the user's line."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._seconds = defaultdict[Key, dict[Frame, float]](lambda: defaultdict(float))
        self._samples = Counter[Key]()

    def add(self, key: Key, site: Frame, row: Stack | CodeSamples) -> None:
        self._seconds[key][site] += row.seconds
        self._samples[key] += row.samples

    def significant(self) -> Iterator[tuple[Key, Frame, float]]:
        """Each key that has enough time to report, with its hottest line and its time."""
        for key, by_site in self._seconds.items():
            seconds = sum(by_site.values())
            if self._evidence.is_significant(seconds, self._samples[key]):
                yield key, max(by_site, key=by_site.__getitem__), seconds
