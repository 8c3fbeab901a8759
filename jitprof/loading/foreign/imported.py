"""What every reader of another profiler's file gives."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from jitprof.errors import UsageError
from jitprof.model.call_tree import CallTree, NodeColumn
from jitprof.model.profile import Profile, Run
from jitprof.model.stacks import Frame, Stack
from jitprof.model.timeline import ThreadSamples
from jitprof.symbols.frames import GAP_FRAMES, NOT_RECORDED

FOREIGN = AUSTIN, FOLDED, VMPROF = "austin", "folded", "vmprof"
"""What `Run.clock` is for such a file."""

NO_ID = 0
"""The id of a process or thread that the file does not name."""

HIDES_WAITS = "hides_waits"
"""A key of `Run.info`."""

LIBRARY = re.compile(r"\.(so(\.\d{1,9}){0,4}|dylib|dll|pyd)$")
GAPS = {frame.name: frame for frame in (*GAP_FRAMES.values(), NOT_RECORDED)}


class Imported(NamedTuple):
    """One file of another profiler."""

    run: Run
    stacks: list[Stack]
    thread_samples: list[ThreadSamples] | None = None
    """None if the file does not say at what time of the run each sample was taken."""


def is_imported(run: Run) -> bool:
    """Whether a run was read from another profiler's file."""
    return run.clock in FOREIGN


def tells_cpu_time(profile: Profile) -> bool:
    """False if a file has counts, or has wall time and does not mark its waits."""
    return profile.unit == "seconds" and not any(HIDES_WAITS in run.info for run in profile._runs)


def check_units(runs: Iterable[Run]) -> None:
    """Raises if some are in seconds and others are not, so that they cannot be put together."""
    paths = {run.unit: run.path for run in runs}
    if len(paths) > 1:
        raise UsageError(
            f"{paths['count']} has counts in no stated unit, and {paths['seconds']} has seconds;"
            " give the first its sampling rate in a line such as `# rate: 99 Hz`"
        )


def stack_of(
    tree: CallTree[Frame],
    node: int,
    samples: int,
    seconds: float,
    thread: int,
    thread_name: str,
    may_wait: bool = False,
) -> Stack:
    """A row whose state follows from its leaf.

    With `may_wait`, the file does not say whether the thread was running.
    """
    leaf = tree.frames[node]
    state = "interpreter" if leaf.kind == "python" or leaf.plumbing else leaf.kind
    if leaf.kind == "virtual" or (may_wait and leaf.kind != "jit"):
        state = "unknown"
    complete = not tree.derived(_gaps)[node]
    return Stack._at(tree, node, samples, seconds, NO_ID, thread, thread_name, state, complete)


def _gaps(tree: CallTree[Frame]) -> NodeColumn:
    return tree.innermost(lambda frame: frame.name in GAPS)
