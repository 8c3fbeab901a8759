"""Each function's time by line, in the frames of the default view."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from jitprof.analysis.folding import ADAPTING, COMPILING, IMPORTING, POOL_FRAMES, fold_stack
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Place
from jitprof.model.stacks import Frame, FunctionKey, Stack, function_key
from jitprof.reports.passes import is_inlined
from jitprof.sources.reading import COMMAND_FILE

_PLACEHOLDERS = (ADAPTING, COMPILING, IMPORTING, *POOL_FRAMES.values())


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


class _Site(NamedTuple):
    frame: Frame
    subject: Subject


def times_by_line(profile: Profile, by_signature: bool) -> dict[Subject, FunctionTimes]:
    """`profile` is not folded yet. Unless `by_signature` is set, every signature is None."""
    tree = _SiteTree(profile)
    sites, split = tree.frames, profile._code_samples if by_signature else ()
    covered = {each.stack._node for each in split}
    weights = [(tree.node_of(each.stack, each.place_node), each.seconds) for each in split]
    weights += [(tree.node_of(x), x.seconds) for x in profile.stacks if x._node not in covered]
    running = [(node, time * (sites[node].frame not in _PLACEHOLDERS)) for node, time in weights]

    def subject(node: int) -> Subject:
        return sites[node].subject

    def line(node: int) -> tuple[Subject, int | None]:
        return sites[node].subject, sites[node].frame.line

    found = {key: FunctionTimes(*x) for key, x in tree.self_and_total(weights, subject).items()}
    for key, seconds in tree.totals(running, subject).items():
        found[key].running_seconds = seconds
    for (key, number), times in tree.self_and_total(weights, line).items():
        found[key].lines[number] = Times(*times)
    last_with_source = tree.innermost(_can_have_source)
    first_below = tree.outermost(lambda _: True, below=_can_have_source)
    for (node, seconds), (_, running_seconds) in zip(weights, running, strict=True):
        if inner := last_with_source[node]:
            key, number = line(inner)
            found[key].heat += running_seconds
            if callee := first_below[node]:
                found[key].lines[number].below[sites[callee].frame.name] += seconds
    return found


def _can_have_source(site: _Site) -> bool:
    return site.frame.kind not in ("native", "unknown") and site.frame not in _PLACEHOLDERS


class _SiteTree(CallTree[_Site]):
    """A profile's folded stacks, with the signature of each frame."""

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self._folded, self._places = profile._tree, profile._place_tree
        self._last_python = self._folded.innermost(lambda frame: frame.kind == "python")
        self._known: dict[tuple[int, int], int] = {}
        owner = cache(_owner)
        self._last_place_in = cache(lambda key: self._places.innermost(lambda x: owner(x) == key))

    def node_of(self, stack: Stack, place: int = ROOT) -> int:
        """`place` is a node of the tree of places. Frames are matched with it from the leaf up."""
        node, pending = fold_stack(stack)._node, []
        while node and (node, place) not in self._known:
            site, outer_place = self._site(node, place)
            pending.append((node, place, site))
            node, place = self._folded.parents[node], outer_place
        parent = self._known.get((node, place), ROOT)
        for node, place, site in reversed(pending):
            self._known[node, place] = parent = self.child(parent, site)
        return parent

    def _site(self, node: int, place: int) -> tuple[_Site, int]:
        """Also the places that are left for its callers."""
        frame, signature = self._folded.frames[node], None
        # Only the outermost is the code after `-c`. Any other came from `exec`.
        is_command = frame.file == COMMAND_FILE and frame.name == "<module>"
        if is_command and self._last_python[self._folded.parents[node]]:
            frame = replace(frame, name="<exec>")
        function = function_key(frame)
        # An inlined helper has no place: the recording knows only the signature of its host.
        if place and frame.kind == "jit" and (own := self._last_place_in(function)[place]):
            signature = self._places.frames[own].code.signature
            if not is_inlined(self._folded, node):
                place = self._places.parents[own]
        return _Site(frame, Subject(function, signature)), place


def _owner(place: Place) -> FunctionKey:
    """The function whose signature some code has. LLVM may have inlined it into its wrapper."""
    frames = place.code.frames_at(place.offset)
    return function_key(next((frame for frame in frames if not frame.plumbing), frames[0]))
