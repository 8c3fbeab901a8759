"""Stacks in which each frame of generated code has the signature that it was compiled for."""

from functools import cache
from typing import NamedTuple

from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Place
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.reports.passes import is_inlined


class SignedFrame(NamedTuple):
    frame: Frame
    signature: str | None
    """None for an inlined helper: the recording knows only the signature of its host."""
    host_signature: str | None
    """That of the code which it is in, be that its own or its host's."""


class SignedTree(CallTree[SignedFrame]):
    """Holds stacks of one profile."""

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.plain, self._places = profile._tree, profile._place_tree
        self._known: dict[tuple[int, int], int] = {}
        self._unsigned = self.plain.rewrite(self, lambda frame: SignedFrame(frame, None, None))
        owner = cache(_owner)
        self._last_place_in = cache(lambda key: self._places.innermost(lambda x: owner(x) == key))

    def node_of(self, node: int, place: int = ROOT) -> int:
        """For a node of the profile's tree, folded or not, and one of its tree of places.

        Frames are matched with places from the leaf up.
        """
        pending = []
        while node and place and (node, place) not in self._known:
            signature, outer_place = self._signature(node, place)
            pending.append((node, place, signature))
            node, place = self.plain.parents[node], outer_place
        parent = self._known.get((node, place)) or self._unsigned[node]
        for node, place, signature in reversed(pending):
            is_guest = parent and not signature and self._is_inlined(node)
            host = self.frames[parent].host_signature if is_guest else signature
            signed = SignedFrame(self.plain.frames[node], signature, host)
            self._known[node, place] = parent = self.child(parent, signed)
        return parent

    def _is_inlined(self, node: int) -> bool:
        return is_inlined(self.plain.frames[self.plain.parents[node]], self.plain.frames[node])

    def _signature(self, node: int, place: int) -> tuple[str | None, int]:
        """Also the places that are left for its callers."""
        frame = self.plain.frames[node]
        if frame.kind != "jit" or not (own := self._last_place_in(function_key(frame))[place]):
            return None, place
        outer = place if self._is_inlined(node) else self._places.parents[own]
        return self._places.frames[own].code.signature, outer


def _owner(place: Place) -> FunctionKey:
    """The function whose signature some code has. LLVM may have inlined it into its wrapper."""
    frames = place.code.frames_at(place.offset)
    return function_key(next((frame for frame in frames if not frame.plumbing), frames[0]))
