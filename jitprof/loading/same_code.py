"""One `Code` for the copies that a pool's workers, or several runs, have each compiled."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace

from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code, Place
from jitprof.runtimes.lookup import readable_symbol

# Numba names a constant after the address of its Python object.
_ADDRESS = re.compile(r"\d{6,}")


def with_same_code_merged(profile: Profile) -> Profile:
    """`profile` with the samples of all copies of a region in one of them."""
    old, places = profile._place_tree, CallTree[Place]()
    originals = _originals(old.distinct_frames)
    if not originals:
        return profile
    moved = old.rewrite(places, lambda at: Place(originals.get(at.code, at.code), at.offset))
    code_samples = tuple(
        each._replace(place_tree=places, place_node=moved[each.place_node])
        for each in profile._code_samples
    )
    # The threads of a recording share one mapping.
    shared = {id(each.position_of_node): each.position_of_node for each in profile._thread_samples}
    positions = {
        key: {node: at._replace(place_node=moved[at.place_node]) for node, at in each.items()}
        for key, each in shared.items()
    }
    thread_samples = tuple(
        each._replace(position_of_node=positions[id(each.position_of_node)])
        for each in profile._thread_samples
    )
    return replace(profile, _code_samples=code_samples, _thread_samples=thread_samples)


def _originals(places: Collection[Place]) -> dict[Code, Code]:
    """For each copy, the region that takes its samples."""
    offsets = defaultdict[Code, list[int]](list)
    for code, offset in places:
        offsets[code].append(offset)
    # Only hot code has its IR recorded. Registers are not pooled, since the threads of two
    # processes would seem to share cache lines.
    first: dict[Hashable, Code] = {}
    found = {}
    for code in sorted(offsets, key=lambda each: -len(each.registers)):
        original = first.setdefault(_identity(code), code)
        if original is not code and _is_copy(code, original, offsets[code]):
            found[code] = original
    return found


def _identity(code: Code) -> Hashable:
    """Without symbols and addresses, which differ from one process to the next."""
    function = code.name, code.file, code.first_line, code.signature
    return *function, code.architecture, code.instructions


def _is_copy(code: Code, original: Code, sampled: Iterable[int]) -> bool:
    """An edit between two runs can change a line or a callee, and no instruction."""
    has_same_lines = all(code.frames_at(each) == original.frames_at(each) for each in sampled)
    return has_same_lines and _references(code) == _references(original)


def _references(code: Code) -> dict[int, str]:
    return {at: _ADDRESS.sub("", readable_symbol(x) or x) for at, x in code.references.items()}
