"""The passes over a profile and its call tree that several reports share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TypeVar

from jitprof.analysis.options import Options
from jitprof.loading.foreign.imported import is_imported
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Frame, ProcessKey, Profile, Stack

K = TypeVar("K", bound=Hashable)


class Numbers(dict[K, int]):
    """Numbers keys from 0, as they are first asked for."""

    def __missing__(self, key: K) -> int:
        self[key] = len(self)
        return self[key]


def seconds_by_node(profile: Profile) -> list[tuple[int, float]]:
    """The weights that a pass over `profile._tree` sums. A node may come more than once."""
    return [(stack._node, stack.seconds) for stack in profile.stacks]


def self_and_total(
    tree: CallTree[Any], weights: Sequence[tuple[int, float]], key: Callable[[int], K | None]
) -> dict[K, tuple[float, float]]:
    """For each `key(node)` but None, the weight of the stacks that end in it and that have it."""
    own: defaultdict[K | None, float] = defaultdict(float)
    for node, weight in weights:
        own[key(node)] += weight
    return {each: (own[each], total) for each, total in tree.totals(weights, key).items()}


def depth_first(
    tree: CallTree[Any], nodes: Iterable[int], order: Callable[[int], Any]
) -> Iterator[int]:
    """The nodes on the paths of `nodes`, each before its subtree. Siblings sort by `order`."""
    children = defaultdict(list)
    for node in tree.reached(nodes):
        children[tree.parents[node]].append(node)
    pending = [ROOT]
    while pending:
        if node := pending.pop():
            yield node
        pending += sorted(children.get(node, ()), key=order)[::-1]


def is_inlined(tree: CallTree[Frame], node: int) -> bool:
    """Whether a node shares its parent's machine frame.

    False if what it was inlined into has been folded away, leaving, say, a Python caller.
    """
    frame, parent = tree.frames[node], tree.parents[node]
    if not (frame.inlined and parent):
        return False
    return tree.frames[parent].kind in ("jit", "native", frame.kind)


def thread_of(stack: Stack) -> tuple[ProcessKey, int]:
    """What tells a stack's thread from those of all processes."""
    return stack._process, stack.thread_id


def shown_by_thread(
    profile: Profile, options: Options, timed: Sequence[Sequence[Stack]]
) -> tuple[list[list[Stack]], list[list[Stack]]]:
    """Apply `options` to the stacks of each timeline, and to those of each thread that has none.

    All the results share one tree.
    """
    has_timeline = {thread_of(stacks[0]) for stacks in timed}
    untimed = defaultdict(list)
    for stack in profile.stacks:
        if thread_of(stack) not in has_timeline:
            untimed[thread_of(stack)].append(stack)
    threads = [*timed, *untimed.values()]
    rows = iter(options.apply(replace(profile, stacks=tuple(chain(*threads)))).stacks)
    shown = [list(islice(rows, len(stacks))) for stacks in threads]
    return shown[: len(timed)], shown[len(timed) :]


def timeline_origin(profile: Profile) -> float:
    """When the earliest recording began, selected or not, in seconds since the epoch."""
    if not profile._runs:
        return 0.0
    # A foreign file does not know how long after the earliest it began.
    run = min(profile._runs, key=lambda run: (is_imported(run), run.started))
    selected_from = (profile._selection and profile._selection.start) or 0
    return run.started - max(run._began_ns * 1e-9, selected_from)
