"""Functions, frames and stacks as numbers, which is how the page has them."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

from jitprof.model.profile import Frame, FunctionKey, function_key

Key = TypeVar("Key", bound=Hashable)


class Numbers(dict[Key, int]):
    """Numbers keys from 0, as they are first asked for."""

    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return self[key]


class Paths:
    """A node is a frame and the node of its caller, so stacks share what they have in common."""

    def __init__(self) -> None:
        self.functions: Numbers[FunctionKey] = Numbers()
        self.frames: Numbers[tuple[int, int, bool]] = Numbers()
        """A function, a line or 0, and whether it was inlined."""
        self.node_back, self.node_frame = array("I"), array("I")
        """How many nodes back the caller is, or 0 for a root; and the frame."""
        self._nodes: dict[tuple[int, int], int] = {}
        # Stacks share their frames, whose ids are far cheaper to hash than their fields.
        self._known: dict[int, tuple[int, Frame]] = {}

    def node_of(self, frames: Sequence[Frame]) -> int:
        node, nodes, known = -1, self._nodes, self._known
        for frame in frames:
            key = node, (known.get(id(frame)) or self._meet(frame))[0]
            node = nodes.setdefault(key, len(nodes))
            if node == len(self.node_frame):
                self.node_back.append(node - key[0] if key[0] >= 0 else 0)
                self.node_frame.append(key[1])
        return node

    def _meet(self, frame: Frame) -> tuple[int, Frame]:
        function = self.functions[function_key(frame)]
        number = self.frames[function, max(frame.line or 0, 0), frame.inlined]
        self._known[id(frame)] = number, frame
        return number, frame


class FunctionsByName:
    """For the views that know a function only by its name and file."""

    def __init__(self, functions: Mapping[FunctionKey, int]) -> None:
        self._namesakes: defaultdict[tuple[str, str | None], dict[int, int]] = defaultdict(dict)
        for key, number in functions.items():
            self._namesakes[key.name, key.file].setdefault(key.first_line or 0, number)

    def number_of(self, name: str, file: str | None, line: int | None) -> int | None:
        """Of namesakes, such as lambdas, the last to begin at or before `line`."""
        by_first_line = self._namesakes[name, file]
        earliest = min(by_first_line, default=0)
        before = (first for first in by_first_line if first <= (line or 0))
        return by_first_line.get(max(before, default=earliest))
