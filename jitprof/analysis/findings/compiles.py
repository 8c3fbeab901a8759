"""Compiles that a cache would save, that a cache fails to save, or that are repeated."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitprof.analysis.compiles import (
    CompiledFunction,
    cacheable_compiles,
    is_own_recompile,
    program_compiles,
    seconds_of,
)
from jitprof.analysis.findings.finding import LEAST_SHARE, Cause, Finding, Found
from jitprof.analysis.syntax.kernel import quoted
from jitprof.base.variants import plain_name
from jitprof.base.wording import counted
from jitprof.model.profile import Profile, Run
from jitprof.recording.compiles import Compile, Trait
from jitprof.runtimes.lookup import advice

_LEAST_SECONDS = 0.25
_FEWEST_REPEATS, _FEWEST_SIGNATURES = 3, 6
_NOT_THE_USERS = Trait.INTERNAL | Trait.PART | Trait.SET_UP | Trait.FAILED | Trait.CACHE_HIT
_OBSTACLES = ("closure", "argument", "address")


class _Cost(NamedTuple):
    function: CompiledFunction
    compiles: Sequence[Compile]
    message: str
    advice: str
    cause: Cause | None = None
    evidence: str | None = None


def compile_findings(profile: Profile) -> Iterator[Found]:
    """Those of the kind "compile". Their shares are of all the time."""
    costs = [each for run in profile._runs for each in _wasted(run)]
    blamed = {each.function[1:] for each in costs}
    if cacheable := [each for each in cacheable_compiles(profile) if each[1:3] not in blamed]:
        (first, *others), saved = cacheable, [x for each in cacheable for x in each.compiles]
        more = f"and {counted(len(others), 'other function')} are" if others else "is"
        message = f"{first.name} {more} compiled in every run"
        costs.append(_Cost(first[:3], saved, message, advice("cache")))
    whole = costs and sum(each.seconds for each in profile.stacks if not is_own_recompile(each))
    for function, records, message, change, cause, shown in costs:
        seconds = seconds_of(records)
        if whole and seconds >= max(_LEAST_SECONDS, LEAST_SHARE * whole):
            share = min(1.0, seconds / whole)
            finding = Finding("compile", seconds, share, *function, message, change, cause, shown)
            yield Found(finding, compiles=records)


def _wasted(run: Run) -> Iterator[_Cost]:
    records = program_compiles(run)
    # With what is nested in it, as far as that is not a function of the user's own.
    inside = {each.id: [each] for each in records}
    by_function: defaultdict[CompiledFunction, list[Compile]] = defaultdict(list)
    for each in reversed(records):
        if not each.traits & _NOT_THE_USERS:
            by_function[plain_name(each.name), each.file or None, each.first_line or None].append(
                each
            )
        elif each.parent in inside and Trait.SET_UP not in each.traits:
            inside[each.parent] += inside.pop(each.id, ())
    for function, own in by_function.items():
        taken = [x for each in own for x in inside.get(each.id, ())]
        if cost := _recompiles(function, own, taken) or _misses(function, own, taken):
            yield cost


def _recompiles(
    function: CompiledFunction, own: Sequence[Compile], taken: Sequence[Compile]
) -> _Cost | None:
    signatures, name = Counter(each.signature for each in own), quoted(function[0])
    [(signature, repeats)] = signatures.most_common(1)
    message = f"{function[0]} was compiled {len(own)} times"
    if repeats >= _FEWEST_REPEATS:
        shown = f"{repeats} of those were for the same signature, {signature}."
        change = advice("recompile_same").format(function=name)
    elif len(signatures) >= _FEWEST_SIGNATURES:
        shown = f"Each was for other types, such as {' and '.join(list(signatures)[-2:])}."
        change = advice("recompile_signatures").format(function=name)
    else:
        return None
    return _Cost(function, taken, message, change, "recompile", shown)


def _misses(
    function: CompiledFunction, own: Sequence[Compile], taken: Sequence[Compile]
) -> _Cost | None:
    for each in own:
        obstacle, _, name = each.cache_obstacle.partition(" ")
        if Trait.CACHE_MISS in each.traits and obstacle in _OBSTACLES:
            message = f"{function[0]} is compiled in every run, in spite of cache=True"
            texts = re.split(r"(?<=\.) ", advice(f"cache_miss_{obstacle}"), maxsplit=1)
            shown, change = (text.format(name=quoted(name)) for text in texts)
            return _Cost(function, taken, message, change, "cache_miss", shown)
    return None
