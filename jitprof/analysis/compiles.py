"""Which compiles are the program's, and which a cache would save."""

from collections import defaultdict
from dataclasses import dataclass

from jitprof.model.profile import Profile, Run, Stack
from jitprof.recording.compiles import Compile, Trait

_RECOMPILER = "_Keeper.recompile_for_lines"

CompiledFunction = tuple[str, str | None, int | None]


@dataclass(frozen=True)
class Cacheable:
    name: str
    file: str | None
    first_line: int | None
    seconds: float


def is_own_recompile(stack: Stack) -> bool:
    """Whether a stack, not yet folded, is jitprof's work and not the program's."""
    return any(frame.name == _RECOMPILER for frame in stack.frames)


def cacheable_compiles(profile: Profile) -> list[Cacheable]:
    """What `cache=True` would save, largest first.

    A cached function brings along all that it calls, so time goes to the outermost that qualifies.
    """
    seconds: defaultdict[CompiledFunction, float] = defaultdict(float)
    for run in profile._runs:
        savers: dict[int, Compile | None] = {}
        for record in program_compiles(run):
            if Trait.SET_UP in record.traits:
                continue
            saver = savers.get(record.parent)
            can_save = Trait.CACHEABLE in record.traits and Trait.FAILED not in record.traits
            if can_save and Trait.CACHE_MISS in record.traits:
                saver = record  # A plain run would have saved this much for the next.
            elif can_save and not saver and not record.traits & (Trait.INTERNAL | Trait.CACHE_HIT):
                saver = record
            savers[record.id] = saver
            if saver and Trait.CACHE_MISS not in saver.traits:
                seconds[function_of(saver)] += record.seconds
    found = [Cacheable(*function, saved) for function, saved in seconds.items()]
    return sorted(found, key=lambda function: -function.seconds)


def program_compiles(run: Run) -> list[Compile]:
    """Each comes after the one that it was nested in."""
    return sorted(record for record in run.compiles if Trait.OWN_RECOMPILE not in record.traits)


def function_of(record: Compile) -> CompiledFunction:
    return record.name, record.file or None, record.first_line or None
