"""Hot inner loops: whether they run on vectors, and if not, what may be in the way."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from jitprof.analysis.findings.evidence import Finding, RunTime, Sums, site_of
from jitprof.analysis.places import is_numbas
from jitprof.machine.instruction import Role
from jitprof.machine.listing import listing
from jitprof.machine.loops import Loop
from jitprof.model.profile import Frame, Profile
from jitprof.model.sampled_code import Code

# An array type none of whose axes is marked `::1`.
_ANY_LAYOUT = re.compile(r"\[:(, :)*\]")


def loop_findings(profile: Profile, run_time: RunTime) -> Iterator[Finding]:
    by_code: Sums[Code] = Sums()
    running = [each for each in profile._code_samples if each.is_interrupted]
    for each in running:
        by_code.add(each.places[-1].code, each.stack.frames[-1], each.seconds, each.samples)
    hot = {code for code, _, _ in by_code.that_matter(run_time)}  # only these are worth decoding

    by_loop: Sums[tuple[Code, Loop]] = Sums()
    seconds_in: defaultdict[Loop, float] = defaultdict(float)
    for each in running:
        code, offset = each.places[-1]
        loop = listing(code).innermost_loop(offset) if code in hot else None
        if loop and loop.is_decoded:
            seconds_in[loop] += each.seconds
            by_loop.add((code, loop), site_of(each.stack.frames), each.seconds, each.samples)
    for (code, loop), site, seconds in by_loop.that_matter(run_time):
        if _seconds_inside(loop, seconds_in) > seconds / 4:
            continue  # it only leads to the loops that do the work
        if loop.vector_bits:
            message, advice = _vector_message(loop), _vector_advice(code, loop)
            yield run_time.finding("vector_loop", seconds, site, message, advice)
        else:
            advice = _advice(code, loop)
            yield run_time.finding("scalar_loop", seconds, site, "a loop runs scalar", advice)


def _seconds_inside(loop: Loop, seconds_in: Mapping[Loop, float]) -> float:
    return sum(seconds_in[inner] + _seconds_inside(inner, seconds_in) for inner in loop.inner)


def _vector_message(loop: Loop) -> str:
    kind, more = ("scalable", " or more") if loop.is_scalable else (f"{loop.vector_bits}-bit", "")
    lanes = f", {loop.lanes}{more} elements at a time" if loop.lanes else ""
    return f"a loop runs on {kind} vectors{lanes}"


def _vector_advice(code: Code, loop: Loop) -> str | None:
    sums_lanes = loop.has(Role.LANE_READ) and loop.has(Role.FLOAT_SUM)
    if code.signature is None or not sums_lanes or loop.calls or loop.has(Role.STORE):
        return None
    return "It still adds its floats one by one. fastmath=True lets LLVM reorder the sum."


def _advice(code: Code, loop: Loop) -> str:
    if code.signature is None:  # the rest speaks of Numba
        return "`jitprof annotate --asm` shows its instructions."
    if all(any(map(is_numbas, frames)) for frames in _calls_in(code, loop)):
        return "It is in Numba's own version of a call there. If that is a sum, write it as a loop."
    if loop.calls:
        return "It makes a call in each turn. Move that out, or to a loop of its own."
    if _has_vector_twin(code, loop):
        return "Its vector version is not taken: the loop is short, or the arrays overlap."
    if loop.has(Role.FLOAT_DIVISION) and loop.has(Role.FLOAT_COMPARE):
        return 'Each division checks for zero. Try error_model="numpy".'
    if loop.has(Role.FLOAT_SUM) and not loop.has(Role.STORE):
        return "If it is a sum of floats, fastmath=True lets LLVM reorder it."
    if _ANY_LAYOUT.search(code.signature):
        return "Unless each turn needs the last, try contiguous arrays: a [:] array may have gaps."
    return "Look for an early exit, a jump in memory, or a turn that needs the last."


def _has_vector_twin(code: Code, loop: Loop) -> bool:
    own = _calls_in(code, loop)
    others = (other for other in listing(code).loops if other.vector_bits)
    return code.has_lines and any(own <= _calls_in(code, other) for other in others)


def _calls_in(code: Code, loop: Loop) -> set[tuple[Frame, ...]]:
    """The lines, with their inlined calls, that a loop is made of."""
    return {code.frames_at(instruction.offset) for instruction in loop.own_instructions}
