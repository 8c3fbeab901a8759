"""The stacks that allocated, as graphs and other tools show them."""

from dataclasses import replace

from jitprof.analysis.folding import user_frames
from jitprof.analysis.memory_sites import charged_frames
from jitprof.analysis.options import Options
from jitprof.model.profile import Allocations, Frame, Profile, Stack


def shown_allocations(profile: Profile, options: Options) -> list[Allocations]:
    tree = profile._tree
    stacks = tuple(
        Stack(tree, tree.add(_frames(each, options)), 0, 0.0, each.pid, 0, "", "", True, each._host)
        for each in profile.allocations
    )
    shown = replace(options, folded=False).apply(replace(profile, stacks=stacks)).stacks
    pairs = zip(profile.allocations, shown, strict=True)
    return [each._moved(tree, stack._node) for each, stack in pairs]


def _frames(allocations: Allocations, options: Options) -> tuple[Frame, ...]:
    """A folded stack ends at the line that the memory view charges, so that the two agree."""
    if not options.folded:
        return allocations.frames
    frames = user_frames(allocations.frames, state="allocating")
    return frames[: len(frames) - frames[::-1].index(charged_frames(allocations)[-1])]
