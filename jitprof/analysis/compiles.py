"""Which compiles are the program's, and which a cache would save."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jitprof.model.call_tree import CallTree, NodeColumn
from jitprof.model.profile import Profile, Run
from jitprof.model.stacks import Frame, Stack
from jitprof.recording.compiles import Compile, Trait
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole

CompiledFunction = tuple[str, str | None, int | None]


class Cacheable(NamedTuple):
    name: str
    file: str | None
    first_line: int | None
    compiles: Sequence[Compile]


def is_own_recompile(stack: Stack) -> bool:
    """Whether an unfolded stack is in jitprof's recompile for lines, not the program's work."""
    return bool(stack._tree.derived(_own_recompiles)[stack._node])


def _own_recompiles(tree: CallTree[Frame]) -> NodeColumn:
    return tree.innermost(lambda frame: has_role(frame, FrameRole.OWN_RECOMPILE))


def cacheable_compiles(profile: Profile) -> list[Cacheable]:
    """What `cache=True` would save, largest first.

    A cached function brings along all that it calls, so time goes to the outermost that qualifies.
    """
    saved: defaultdict[CompiledFunction, list[Compile]] = defaultdict(list)
    for run in profile._runs:
        cached_in: dict[int, Compile | None] = {}
        for record in program_compiles(run):
            if Trait.SET_UP in record.traits:
                continue
            cached = cached_in.get(record.parent)
            can_save = Trait.CACHEABLE in record.traits and Trait.FAILED not in record.traits
            if can_save and Trait.CACHE_MISS in record.traits:
                cached = record  # A plain run would have saved this much for the next.
            elif can_save and not cached and not record.traits & (Trait.INTERNAL | Trait.CACHE_HIT):
                cached = record
            cached_in[record.id] = cached
            if cached and Trait.CACHE_MISS not in cached.traits:
                saved[function_of(cached)].append(record)
    found = [Cacheable(*function, records) for function, records in saved.items()]
    return sorted(found, key=lambda function: -seconds_of(function.compiles))


def seconds_of(records: Iterable[Compile]) -> float:
    """Their own CPU time, without that of any other that is nested in them."""
    return sum((record.seconds for record in records), 0.0)


def program_compiles(run: Run) -> list[Compile]:
    """The compiles that the program asked for, each after the one that it was nested in."""
    return sorted(record for record in run.compiles if Trait.OWN_RECOMPILE not in record.traits)


def function_of(record: Compile) -> CompiledFunction:
    return record.name, record.file or None, record.first_line or None
