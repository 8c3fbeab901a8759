"""What a thread pool's own code is doing in each stack of a call tree."""

from jitprof.model.call_tree import CallTree
from jitprof.model.profile import WAITING_STATES, Frame
from jitprof.runtimes.lookup import has_role, roles
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.pools import Chore, is_blocking_call, is_system_code


class PoolActivity:
    """Tells a thread pool's overhead from its work, for any node of one tree."""

    def __init__(self, tree: CallTree[Frame]) -> None:
        self._frames = tree.frames
        self.outside_system = tree.innermost(lambda frame: not is_system_code(frame))
        """Each stack without the system's frames at its end."""
        self._blocking_calls = tree.innermost(is_blocking_call)
        self._not_native = tree.innermost(lambda frame: frame.kind != "native")
        self._idle_loops = tree.innermost(lambda frame: has_role(frame, FrameRole.POOL_IDLE))

    def chore(self, node: int, state: str = "") -> Chore | None:
        """None unless the stack ends in a pool's own code, or in a call of that to the system."""
        caller = self.outside_system[node]
        found = roles(self._frames[caller]) if caller else ()
        is_spin = FrameRole.POOL_SPIN in found
        if FrameRole.POOL_QUERY in found or not (is_spin or FrameRole.POOL_SCHEDULER in found):
            return None
        if state in WAITING_STATES or self._blocking_calls[node] > caller:
            return Chore.WAITING
        return Chore.SPINNING if is_spin else Chore.SCHEDULING

    def is_idle_worker(self, node: int, state: str) -> bool:
        """Whether a thread sleeps in a pool that is linked into a runtime's library."""
        is_all_native = state in WAITING_STATES and not self._not_native[node]
        return is_all_native and bool(self._idle_loops[node])


def pool_activity(tree: CallTree[Frame]) -> PoolActivity:
    """The one that is kept with `tree`."""
    return tree.derived(PoolActivity)
