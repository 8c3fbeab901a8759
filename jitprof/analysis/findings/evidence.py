"""The samples from which findings are drawn, and how many of them one takes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from jitprof.analysis.findings.finding import LEAST_SHARE, Cause, Finding, Found
from jitprof.analysis.findings.kernels import Kernels
from jitprof.analysis.folding import folding
from jitprof.analysis.running import busy_stacks, is_busy, running
from jitprof.machine.listing import listing
from jitprof.model.call_tree import NodeColumn
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import CodeSamples
from jitprof.model.stacks import Frame, Stack
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.pools import pool_activity

LEAST_SAMPLES = 30

Key = TypeVar("Key", bound=Hashable)


class Diagnosis(NamedTuple):
    """The parts of a finding that say what is wrong, and where."""

    cause: Cause | None
    site: Frame
    message: str
    evidence: str | None = None
    advice: str | None = None


class Evidence:
    """The samples in which a profile's threads were busy with the program."""

    def __init__(self, profile: Profile) -> None:
        self._tree, self._folding = profile._tree, folding(profile._tree)
        self.running = running(profile)
        self.stacks = busy_stacks(profile)
        self._busy_seconds = sum(stack.seconds for stack in self.stacks)
        self.kernels = Kernels(profile)
        overhead = pool_activity(self._tree).overhead
        busy = (each for each in self.running._code_samples if is_busy(each.stack))
        self.unexplained = [x for x in busy if not overhead(x.stack._node, x.stack.state)]
        """The samples under generated code, but for a thread pool's own, that nothing claims."""
        self.in_loop = profile._place_tree.innermost(
            lambda at: listing(at.code).innermost_loop(at.offset)
        )
        """For each node of places, the innermost on its path that is in a loop, or `ROOT`."""
        self._located = self._tree.innermost(_is_site)

    def site(self, node: int) -> Frame:
        """The user's innermost frame at `node` that has source, or is generated code."""
        shown = self._folding.node(node)
        return self._tree.frames[self._located[shown] or shown]

    def under(self, role: FrameRole) -> NodeColumn:
        """For each node, the innermost on its path that has `role`, or `ROOT`."""
        return self._tree.innermost(lambda frame: has_role(frame, role))

    def is_significant(self, seconds: float, samples: int) -> bool:
        """Whether that is enough of the busy time, in enough samples, to report."""
        return samples >= LEAST_SAMPLES and seconds >= LEAST_SHARE * self._busy_seconds > 0

    def finding(
        self, kind: str, rows: Sequence[Stack | CodeSamples], diagnosis: Diagnosis
    ) -> Found:
        """One that has all the time of `rows`."""
        cause, site, message, evidence, advice = diagnosis
        place = site.name, site.file, site.line or site.first_line
        seconds = sum(each.seconds for each in rows)
        sites = {self.site(stack_of(each)._node) for each in rows}
        lines = {x.line for x in sites if x.line and (x.name, x.file) == (site.name, site.file)}
        share, ordered = seconds / self.running.seconds, tuple(sorted(lines))
        return Found(
            Finding(kind, seconds, share, *place, message, advice, cause, evidence, ordered), rows
        )

    def claim(self, rows: Iterable[Stack | CodeSamples]) -> None:
        """Keep later findings from blaming these samples on something else."""
        claimed = set(map(id, rows))
        self.unexplained = [each for each in self.unexplained if id(each) not in claimed]


def stack_of(row: Stack | CodeSamples) -> Stack:
    """The stack that some samples are all or part of."""
    return row if isinstance(row, Stack) else row.stack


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

    def significant(
        self, whole: Callable[[Key], Hashable] = lambda key: key
    ) -> Iterator[tuple[Key, Frame, float]]:
        """Each key that has enough time to report, with its hottest line and its time.

        Keys that have the same `whole` pool their time for that, and each needs its own samples.
        """
        pooled = defaultdict[Hashable, float](float)
        for key, by_site in self._seconds.items():
            pooled[whole(key)] += sum(by_site.values())
        for key, by_site in self._seconds.items():
            if self._evidence.is_significant(pooled[whole(key)], self._samples[key]):
                yield key, max(by_site, key=by_site.__getitem__), sum(by_site.values())
