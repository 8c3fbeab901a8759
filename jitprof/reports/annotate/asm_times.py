"""The time of each region of generated code, and of its loops and instructions."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from jitprof.analysis.running import overhead_of
from jitprof.machine.listing import listing
from jitprof.machine.loops import Loop
from jitprof.model.call_tree import Base, CallTree
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code, Position
from jitprof.reports.passes import largest_first
from jitprof.reports.shares import Times, Weights


class Part(NamedTuple):
    code: Code
    inside: int | Loop | None
    """An instruction's offset or a loop. None is the whole region."""


class Parts:
    """A call tree in which each place is its region, the loops around it, and its instruction.

    Sums over it count recursion once. A call of code that is not generated ends in the frame None.
    """

    def __init__(self, profile: Profile, decoded: Container[Code]) -> None:
        """Only the regions in `decoded` have loops and instructions."""
        self.tree, self._profile = CallTree[Part | None](), profile
        places = profile._place_tree

        def parts_at(code: Code, offset: int) -> list[Part]:
            found = []
            if code in decoded and (instruction := listing(code).instruction_at(offset)):
                found.append(Part(code, instruction.offset))
                loop = listing(code).innermost_loop(instruction.offset)
                while loop:
                    found.append(Part(code, loop))
                    loop = loop.parent
            return [Part(code, None), *reversed(found)]

        self._nodes = places.transduce(
            self.tree, None, lambda _, place: (None, Base.CALLER, parts_at(*place))
        ).nodes

    def node_of(self, position: Position) -> int:
        """`ROOT` for a sample outside generated code."""
        node = self._nodes[position.place_node]
        return self.tree.child(node, None) if node and not position.is_interrupted else node

    def times(self) -> defaultdict[Part, Times]:
        """Of all the profile's samples. Only the innermost part of a stack has self time."""
        weights = Weights.of(
            (each.stack, self.node_of(each.position), each.seconds)
            for each in self._profile._code_samples
        )
        return defaultdict(Times, weights.times(self.tree, lambda part: part))


class CodeTimes(NamedTuple):
    times: Times
    heat: float
    """The running time during which it was the innermost generated code."""


def times_by_code(profile: Profile) -> dict[Code, CodeTimes]:
    """Every sampled region, the hottest first."""
    heat = defaultdict[Code, float](float)
    for each in profile._code_samples:
        heat[each.place.code] += each.seconds * (not overhead_of(each.stack))
    found = {x.code: CodeTimes(its, heat[x.code]) for x, its in Parts(profile, ()).times().items()}
    order = sorted(found, key=lambda x: largest_first(heat[x], found[x].times.total_seconds))
    return {code: found[code] for code in order}
