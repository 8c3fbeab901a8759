"""What a finding is, and how much evidence it takes."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, user_frames
from jitprof.model.profile import Frame, Profile, Stack

LEAST_SHARE = 0.1
LEAST_SAMPLES = 30

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Finding:
    kind: str
    seconds: float
    share: float
    """Of the run time, or for "compile" of all the time."""
    name: str
    file: str | None
    line: int | None
    message: str
    advice: str | None


class RunTime:
    """The time that is left without compiles, imports, waits and pools that have no work."""

    def __init__(self, profile: Profile) -> None:
        self._stacks = [stack for stack in profile.stacks if _is_run_time(stack)]
        self.seconds = sum(stack.seconds for stack in self._stacks)

    def __iter__(self) -> Iterator[Stack]:
        return iter(self._stacks)

    def matters(self, seconds: float, samples: int) -> bool:
        return samples >= LEAST_SAMPLES and seconds >= LEAST_SHARE * self.seconds > 0

    def finding(
        self, kind: str, seconds: float, site: Frame, message: str, advice: str | None
    ) -> Finding:
        line = site.line or site.first_line
        share = seconds / self.seconds
        return Finding(kind, seconds, share, site.name, site.file, line, message, advice)


class Sums(Generic[Key]):
    """Time by suspect, and within each by the user's line."""

    def __init__(self) -> None:
        self._seconds: defaultdict[Key, defaultdict[Frame, float]]
        self._seconds = defaultdict(lambda: defaultdict(float))
        self._samples: defaultdict[Key, int] = defaultdict(int)

    def add(self, key: Key, site: Frame, seconds: float, samples: int) -> None:
        self._seconds[key][site] += seconds
        self._samples[key] += samples

    def that_matter(self, run_time: RunTime) -> Iterator[tuple[Key, Frame, float]]:
        """Each such suspect, with its hottest line and its time."""
        for key, by_site in self._seconds.items():
            seconds = sum(by_site.values())
            if run_time.matters(seconds, self._samples[key]):
                yield key, max(by_site, key=by_site.__getitem__), seconds


def site_of(frames: Sequence[Frame]) -> Frame:
    """The user's innermost frame that has source or, even without, is generated code."""
    shown = user_frames(frames)
    sites = (frame for frame in reversed(shown) if frame.file or frame.kind == "jit")
    return next(sites, shown[-1])


def _is_run_time(stack: Stack) -> bool:
    frames = user_frames(stack.frames, stack.state)
    is_idle_pool = stack.state == "spin" and len(frames) == 1
    is_chore = frames[-1] in (ADAPTING, COMPILING, IMPORTING)
    return not (is_chore or is_idle_pool or stack.state in ("idle", "gil"))
