"""Allocations by the user's line that asked for them. Frames fold away; bytes never do."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, user_frames
from jitprof.analysis.options import Options
from jitprof.analysis.places import is_numbas, path_in_library
from jitprof.base.margins import STANDARD_ERRORS, Margins
from jitprof.base.paths import slashed
from jitprof.model.profile import Allocations, Frame, Kind, Profile, fold_plumbing

Measure = Literal["peak_bytes", "end_bytes", "churned_bytes"]

_CHORES = (ADAPTING, COMPILING, IMPORTING)
_NO_LINE = Frame("[no line]", "virtual")
_MOST_CALLERS = 3
_HOST_HEAPS = ("python", "numpy", "numba")
_TYPED_IN = ("<stdin>", "<python-input", "<ipython-input", "<dynamic-code>")
_LAUNCHER = re.compile(r"[/\\]bin[/\\][^/\\.]+$|\\Scripts\\[^\\]+\.exe\\__main__\.py$")
# An installed program has no code of the user's. Its own is the next best.
_PACKAGE = re.compile(r"[/\\](site|dist)-packages[/\\](?!numpy[/\\]|numba[/\\]|jitprof[/\\])")


@dataclass(frozen=True)
class Caller:
    function: str
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Site:
    """What one line allocated from one heap. All compiles are one site, and so are all imports."""

    function: str
    kind: Kind
    file: str | None
    line: int | None
    library: str | None
    heap: str
    pid: int | None
    """None unless processes are kept apart."""
    callers: tuple[Caller, ...]
    """Innermost first: the chain that brings the most, by the measure of the ranking."""
    other_chains: int
    bytes: int
    blocks: int
    peak_bytes: int
    end_bytes: int
    churned_bytes: int
    churned_blocks: int
    margins: Margins | None
    detection_limit_bytes: int | None
    """Less than this it may hold with no block sampled. Both are None if they are not known."""


_Charged = list[tuple[tuple[Caller, ...], Allocations]]


def size_text(size: float) -> str:
    """Such as "<0.1 MB", "0.4 MB", "200 MB" or "1.25 GB"."""
    megabytes = size / 1e6
    if megabytes < 0.1:
        return "<0.1 MB" if size else "0 MB"
    if megabytes < 99.95:
        return f"{megabytes:.1f} MB"
    if megabytes < 999.5:
        return f"{megabytes:.0f} MB"
    return f"{size / 1e9:,.{2 if size < 9.995e9 else 1}f} GB"


def margin_of(margins: Margins | None, by: Measure) -> int | None:
    return None if margins is None else int(getattr(margins, by))


def margin_text(margin: int | None) -> str:
    """Such as "±2.4 MB", "exact", or "±?" for one that is not known."""
    if margin is None:
        return "±?"
    return f"±{size_text(max(margin, 100_000))}" if margin else "exact"


def sites(
    profile: Profile, options: Options | None = None, by: Measure = "peak_bytes"
) -> list[Site]:
    """Every site, the largest first."""
    return Charges(profile, options or Options()).ranked(by)


class Charges:
    """Folding is the costly part, so this does it once for any number of rankings."""

    def __init__(self, profile: Profile, options: Options) -> None:
        self._groups: defaultdict[tuple[Frame, str, object], _Charged] = defaultdict(list)
        self._by_process = options.by_process
        for each in profile.allocations:
            *above, last = charged_frames(each, options.folded)
            is_bare = last.kind == "native" and last.line is None
            # A runtime in C may have no lines at all, and then its names are what there is.
            if options.folded and is_bare and each.heap in _HOST_HEAPS:
                last = _NO_LINE
            is_lumped = last in (*_CHORES, _NO_LINE)
            chain = () if is_lumped else reversed(above[-_MOST_CALLERS:])
            callers = tuple(Caller(frame.name, frame.file, frame.line) for frame in chain)
            # Whether a call was inlined makes no other line of it.
            site = Frame(last.name, last.kind, last.file, line=last.line, library=last.library)
            process = (each._host, each.pid) if options.by_process else None
            self._groups[site, "" if is_lumped else each.heap, process].append((callers, each))

    def ranked(self, by: Measure) -> list[Site]:
        found = [self._site(frame, group, by) for (frame, _, _), group in self._groups.items()]
        return sorted(found, key=attrgetter(by, "end_bytes", "bytes"), reverse=True)

    def _site(self, frame: Frame, group: _Charged, by: Measure) -> Site:
        chains: Counter[tuple[Caller, ...]] = Counter()
        for callers, each in group:
            chains[callers] += getattr(each, by)
        parts = [each for _, each in group]
        allocated = sum(each.bytes for each in parts)
        margins = Margins.of_sum(each.margins for each in parts)
        return Site(
            function=frame.name,
            kind=frame.kind,
            file=frame.file,
            line=frame.line,
            library=frame.library,
            heap="mixed" if len({each.heap for each in parts}) > 1 else parts[0].heap,
            pid=parts[0].pid if self._by_process else None,
            callers=max(chains, key=chains.__getitem__),
            other_chains=max(0, len(+chains) - 1),
            bytes=allocated,
            blocks=sum(each.blocks for each in parts),
            peak_bytes=sum(each.peak_bytes for each in parts),
            end_bytes=sum(each.end_bytes for each in parts),
            churned_bytes=sum(each.churned_bytes for each in parts),
            churned_blocks=sum(x.blocks * x.churned_bytes // x.bytes for x in parts if x.bytes),
            margins=margins,
            detection_limit_bytes=None if margins is None else _detection_limit(allocated, margins),
        )


def _detection_limit(allocated: int, margins: Margins) -> int:
    """Three mean sampling intervals have no sample one time in 20."""
    variance = (margins.bytes / STANDARD_ERRORS) ** 2
    return round(3 * variance / allocated) if allocated else 0


def charged_frames(allocations: Allocations, folded: bool = True) -> Sequence[Frame]:
    """The frame that is charged, after those of its callers that are worth naming."""
    if not folded:
        return _up_to_a_line(fold_plumbing(allocations.frames))
    frames = user_frames(allocations.frames, state="allocating")
    if frames[-1] in _CHORES:
        return frames[-1:]
    # A zone lies under the line that allocates. A guest's function is what fills the guest's heap.
    has_guests = allocations.heap not in _HOST_HEAPS
    own = [x for x in frames if (has_guests if x.kind == "virtual" else _is_users(x, frames[0]))]
    return own or [x for x in frames if _PACKAGE.search(x.file or "")] or _up_to_a_line(frames)


def _is_users(frame: Frame, root: Frame) -> bool:
    file = frame.file or ""
    if frame.kind != "python":
        return frame.kind == "jit" and not is_numbas(frame)
    if file.startswith("<"):  # under `-c` the root is text; elsewhere, libraries make such code
        return file.startswith(_TYPED_IN) or file == root.file == "<string>"
    if slashed(file).endswith(("jitprof/profiling/memory/notes.py", "jitprof/memory/notes.py")):
        return False
    return path_in_library(file) is None and not (frame is root and _LAUNCHER.search(file))


def _up_to_a_line(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Without the allocator's own native frames, which all stacks end in."""
    return [each for each in frames if each.file or each.kind in ("jit", "virtual")] or frames
