"""Which frame of a stack is charged for what the stack allocated."""

import re
from functools import cache, partial

from jitprof.analysis.folding import folding
from jitprof.analysis.options import Options
from jitprof.analysis.owners import Owner, Owners, owners
from jitprof.analysis.process_names import under_processes
from jitprof.analysis.running import OVERHEADS
from jitprof.base.own_code import OwnRole, has_own_role
from jitprof.model.call_tree import CallTree, NodeColumn
from jitprof.model.profile import Profile
from jitprof.model.stacks import Allocations, Frame
from jitprof.runtimes.lookup import has_role, runtimes
from jitprof.runtimes.table import FrameRole
from jitprof.sources.reading import COMMAND_FILE

_MOST_CALLERS = 3
_INSTALLED = re.compile(r"[/\\](site|dist)-packages[/\\](?!jitprof[/\\])")


def shown_allocations(profile: Profile, options: Options) -> list[Allocations]:
    """For graphs and exports. A folded stack ends at the frame that the memory view charges."""
    tree, rows = profile._tree, profile.allocations
    nodes = [each._node for each in rows]
    if options.folded:
        charged = [charged_nodes(each)[0] for each in rows]
        callers = options.libraries(profile).nodes(map(tree.parents.__getitem__, charged))
        nodes = list(map(tree.with_parent, charged, callers))
    nodes = under_processes(profile, rows, nodes) if options.by_process else nodes
    return [each._moved(tree, node) for each, node in zip(rows, nodes, strict=True)]


def charged_nodes(allocations: Allocations, folded: bool = True) -> list[int]:
    """The node that is charged, and then up to three of its callers that are worth naming."""
    return allocations._tree.derived(_Charging).nodes(allocations, folded)


@cache
def is_host_heap(heap: str) -> bool:
    """Whether Python code allocates from it. Any other heap is filled by a guest language."""
    return heap == "python" or any(runtime.heap == heap for runtime in runtimes())


class _Charging:
    def __init__(self, tree: CallTree[Frame]) -> None:
        self._tree = tree
        self._roots = tree.outermost(lambda _: True)
        is_users = partial(_is_users, owners(tree))
        self._users = cache(lambda *context: tree.innermost(partial(is_users, *context)))
        self._installed = tree.innermost(_is_installed_program)
        # This skips the allocator's own native frames, which all stacks end in.
        self._located = tree.innermost(lambda x: x.file or x.kind in ("jit", "virtual"))
        self._any = tree.innermost(lambda _: True)

    def nodes(self, allocations: Allocations, folded: bool) -> list[int]:
        tree = self._tree
        preferred: list[NodeColumn] = []
        if folded:
            node = folding(tree).node(allocations._node, "allocating")
            if tree.frames[node] in OVERHEADS:
                return [node]
            is_command = tree.frames[self._roots[node]].file == COMMAND_FILE
            preferred = [self._users(is_command, is_host_heap(allocations.heap)), self._installed]
        else:
            node = folding(tree).without_plumbing(allocations._node)
        nearest = next(each for each in (*preferred, self._located, self._any) if each[node])
        found = [nearest[node]]
        while len(found) <= _MOST_CALLERS and (caller := nearest[tree.parents[found[-1]]]):
            found.append(caller)
        return found


def _is_users(whose: Owners, is_command: bool, is_host: bool, frame: Frame) -> bool:
    if frame.kind == "virtual":  # a guest's function fills the guest's heap; a zone fills none
        return not is_host
    if frame.kind != "python":
        return frame.kind == "jit" and not has_role(frame, FrameRole.BUILTIN)
    is_note = has_own_role(frame.file, frame.name, OwnRole.ALLOCATION_NOTE)
    return whose.of(frame, is_command) is Owner.USERS_PYTHON and not is_note


def _is_installed_program(frame: Frame) -> bool:
    """An installed program has no code of the user's, so its own is charged."""
    return bool(_INSTALLED.search(frame.file or "")) and not has_role(frame, FrameRole.LIBRARY_CODE)
