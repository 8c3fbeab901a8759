"""Each function's time by line, in the frames of the default view."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, POOL_CHORES, user_frames
from jitprof.model.profile import Frame, FunctionKey, Profile, Stack, function_key
from jitprof.model.sampled_code import Place
from jitprof.sources.reading import COMMAND_FILE

_STAND_INS = (ADAPTING, COMPILING, IMPORTING, *POOL_CHORES.values())


class Subject(NamedTuple):
    function: FunctionKey
    signature: str | None


@dataclass
class Times:
    self_seconds: float = 0.0
    total_seconds: float = 0.0
    below: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Time in callees that have no source to show: native code, compiles and imports."""


@dataclass
class FunctionTimes(Times):
    lines: defaultdict[int | None, Times] = field(default_factory=lambda: defaultdict(Times))
    running_seconds: float = 0.0
    """The total, less compiles and imports."""
    heat: float = 0.0
    """Its self time and that of the native code that it calls."""


def times_by_line(profile: Profile, by_signature: bool) -> dict[Subject, FunctionTimes]:
    found: defaultdict[Subject, FunctionTimes] = defaultdict(FunctionTimes)
    for frames, signatures, seconds in _stacks(profile, by_signature):
        sites = [
            (Subject(function_key(frame), signature), frame.line)
            for frame, signature in zip(frames, signatures, strict=True)
        ]
        is_running = frames[-1] not in _STAND_INS
        # Recursion counts once.
        for subject in dict.fromkeys(subject for subject, _ in sites):
            found[subject].total_seconds += seconds
            found[subject].running_seconds += seconds * is_running
        for subject, line in dict.fromkeys(sites):
            found[subject].lines[line].total_seconds += seconds
        subject, line = sites[-1]
        found[subject].self_seconds += seconds
        found[subject].lines[line].self_seconds += seconds
        inner = next((at for at in reversed(range(len(frames))) if _is_a_subject(frames[at])), None)
        if inner is not None:
            subject, line = sites[inner]
            found[subject].heat += seconds * is_running
            if inner + 1 < len(frames):
                found[subject].lines[line].below[frames[inner + 1].name] += seconds
    return found


def _is_a_subject(frame: Frame) -> bool:
    return frame.kind not in ("native", "unknown") and frame not in _STAND_INS


def _stacks(
    profile: Profile, by_signature: bool
) -> Iterator[tuple[Sequence[Frame], Sequence[str | None], float]]:
    """Frames, the signature of each, and seconds."""
    split = profile._code_samples if by_signature else ()
    stacks = {id(each.stack): each.stack for each in split}
    frames_of = {key: _frames(stack) for key, stack in stacks.items()}
    owner = cache(_owner)
    for each in split:
        frames = frames_of[id(each.stack)]
        yield frames, _signatures(frames, [owner(place) for place in each.places]), each.seconds
    covered = {stack.frames for stack in stacks.values()}
    for stack in profile.stacks:
        if not covered or stack.frames not in covered:
            frames = _frames(stack)
            yield frames, [None] * len(frames), stack.seconds


def _frames(stack: Stack) -> list[Frame]:
    frames = list(user_frames(stack.frames, stack.state))
    # Only the outermost is the code after `-c`. Any other came from `exec`, under the same name.
    first = next((at for at, frame in enumerate(frames) if frame.kind == "python"), len(frames))
    for at, frame in enumerate(frames[first + 1 :], first + 1):
        if frame.file == COMMAND_FILE and frame.name == "<module>":
            frames[at] = replace(frame, name="<exec>")
    return frames


def _owner(place: Place) -> Subject:
    """The function whose signature some code has. LLVM may have inlined it into its wrapper."""
    frames = place.code.frames_at(place.offset)
    frame = next((frame for frame in frames if not frame.plumbing), frames[0])
    return Subject(function_key(frame), place.code.signature)


def _signatures(frames: Sequence[Frame], owners: Sequence[Subject]) -> list[str | None]:
    """An inlined helper has none: the recording knows only that of the code around it."""
    waiting: defaultdict[FunctionKey, list[str | None]] = defaultdict(list)
    for function, signature in reversed(owners):
        waiting[function].append(signature)
    queues = (waiting[function_key(frame)] for frame in frames)
    return [(queue.pop() if len(queue) > 1 else queue[0]) if queue else None for queue in queues]
