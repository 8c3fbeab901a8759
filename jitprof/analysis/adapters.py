"""jitprof's adapters in a stack: their own work, and the program's calls that they pass on."""

from jitprof.analysis.owners import owners
from jitprof.base.own_code import OwnRole, has_own_role
from jitprof.model.call_tree import CallTree, NodeColumn
from jitprof.model.stacks import Frame
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole


def is_adapter(frame: Frame) -> bool:
    """Whether a frame is in one of jitprof's adapters, or in the code that patches for them."""
    return frame.kind == "python" and has_own_role(frame.file, frame.name, OwnRole.ADAPTER)


def own_work_starts(tree: CallTree[Frame]) -> NodeColumn:
    """For each stack that ends in an adapter's own work, the node where that starts; else ROOT."""
    return tree.derived(_own_work_starts)


def _own_work_starts(tree: CallTree[Frame]) -> NodeColumn:
    # A finalizer or a signal handler of the user's may run anywhere, and ends the adapter's work.
    return tree.outermost(_does_own_work, below=owners(tree).is_users_python)


def _does_own_work(frame: Frame) -> bool:
    """What a wrapper calls is the program's work, unless it is an adapter's function again."""
    return is_adapter(frame) and not (
        has_own_role(frame.file, frame.name, OwnRole.WRAPPER)
        or has_role(frame, FrameRole.ADAPTER_WRAPPER)
    )
