"""The two sides as the differential flame graph needs them."""

from collections.abc import Iterator

from jitprof.analysis.comparison.matching import Occurrence
from jitprof.analysis.comparison.tallies import Tallies
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame, Stack, function_key


def matched_sides(tallies: Tallies) -> tuple[Profile, Profile]:
    """The old and the new profile. Frames that match are equal, and seconds are means per run."""
    old, new = range(tallies.first_new), range(tallies.first_new, len(tallies.runs))
    tree = CallTree[Frame]()
    before, after = (
        tuple(stack for run in side for stack in _matched(tallies, run, len(side), tree))
        for side in (old, new)
    )
    return Profile(before), Profile(after, tuple(r for at in new for r in tallies.runs[at]._runs))


def _matched(tallies: Tallies, run: int, repeats: int, tree: CallTree[Frame]) -> Iterator[Stack]:
    profile = tallies.runs[run]
    shown = profile._tree.rewrite(tree, lambda frame: _shown(tallies, run, frame))
    for stack in profile.stacks:
        seconds = stack.seconds / repeats / tallies.units[run]
        yield stack._moved(tree, shown[stack._node])._with(seconds=seconds)


def _shown(tallies: Tallies, run: int, frame: Frame) -> Frame:
    """The page shows the new source, so an old line is given as its match there, or not at all."""
    matching, occurrence = tallies.matching, Occurrence(run, function_key(frame))
    number, line = matching.numbers[occurrence], frame.line
    name, kind, file, first_line, library = matching.shown(number)
    if run < tallies.first_new:
        found = tallies.line_places.get((number, matching.line_key(occurrence, line)))
        line = found[1] if found and found[0].run >= tallies.first_new else None
    return Frame(name, kind, file, first_line, line, frame.inlined, library)
