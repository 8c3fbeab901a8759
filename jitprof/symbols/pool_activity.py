"""What a thread pool's own code is doing in each stack of a call tree."""

from collections.abc import Iterator

from jitprof.model.call_tree import CallTree
from jitprof.model.profile import WAITING_STATES, Frame
from jitprof.symbols.pools import Chore, chore_of, is_idle_worker


class PoolActivity:
    def __init__(self, tree: CallTree[Frame]) -> None:
        self._tree = tree
        self._not_native = tree.innermost(lambda frame: frame.kind != "native")
        self._awaiting = tree.innermost(lambda frame: is_idle_worker([frame], "idle"))

    def chore(self, node: int, state: str = "") -> Chore | None:
        """None unless the stack ends in a pool's own code, or in a call of that to the system."""
        return chore_of(self._leaf_first(node), state)

    def is_idle_worker(self, node: int, state: str) -> bool:
        """Whether a thread sleeps in a pool that is linked into a runtime's library."""
        return state in WAITING_STATES and not self._not_native[node] and bool(self._awaiting[node])

    def _leaf_first(self, node: int) -> Iterator[Frame]:
        while node:
            yield self._tree.frames[node]
            node = self._tree.parents[node]


def pool_activity(tree: CallTree[Frame]) -> PoolActivity:
    """The one that is kept with `tree`."""
    return tree.derived(PoolActivity)
