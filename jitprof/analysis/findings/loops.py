"""Hot inner loops: whether they are vectorized, and if not, what may prevent that."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from jitprof.analysis.findings.evidence import Candidates, Evidence, Finding
from jitprof.machine.instruction import Role
from jitprof.machine.listing import listing
from jitprof.machine.loops import Loop
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code
from jitprof.model.stacks import Frame
from jitprof.runtimes.lookup import has_role, runtime_of_code
from jitprof.runtimes.table import FrameRole

# An array type none of whose axes is marked `::1`.
_ANY_LAYOUT = re.compile(r"\[:(, :)*\]")


def loop_findings(profile: Profile, evidence: Evidence) -> Iterator[Finding]:
    """Those of the kinds "scalar_loop" and "vector_loop"."""
    by_code = Candidates[Code](evidence)
    running = [each for each in profile._code_samples if each.is_interrupted]
    for each in running:
        by_code.add(each.place.code, each.stack._leaf, each)
    hot = {code for code, _, _ in by_code.significant()}  # only these are worth decoding

    by_loop = Candidates[tuple[Code, Loop]](evidence)
    seconds_in: defaultdict[Loop, float] = defaultdict(float)
    for each in running:
        code, offset = each.place
        loop = listing(code).innermost_loop(offset) if code in hot else None
        if loop and loop.is_decoded:
            seconds_in[loop] += each.seconds
            by_loop.add((code, loop), evidence.site(each.stack._node), each)
    for (code, loop), site, seconds in by_loop.significant():
        if _seconds_inside(loop, seconds_in) > seconds / 4:
            continue  # its inner loops do the work
        if loop.vector_bits:
            message, advice = _vector_message(loop), _vector_advice(code, loop)
            yield evidence.finding("vector_loop", seconds, site, message, advice)
        else:
            advice = _scalar_advice(code, loop)
            yield evidence.finding("scalar_loop", seconds, site, "a loop runs scalar", advice)


def _seconds_inside(loop: Loop, seconds_in: Mapping[Loop, float]) -> float:
    return sum(seconds_in[inner] + _seconds_inside(inner, seconds_in) for inner in loop.inner)


def _vector_message(loop: Loop) -> str:
    kind, more = ("scalable", " or more") if loop.is_scalable else (f"{loop.vector_bits}-bit", "")
    lanes = f", {loop.lanes}{more} elements at a time" if loop.lanes else ""
    return f"a loop runs on {kind} vectors{lanes}"


def _vector_advice(code: Code, loop: Loop) -> str | None:
    sums_lanes = loop.has(Role.LANE_READ) and loop.has(Role.FLOAT_SUM)
    is_ordered_sum = sums_lanes and not (loop.calls or loop.has(Role.STORE))
    runtime = runtime_of_code(code)
    return runtime.advice.get("vector_sum") if runtime and is_ordered_sum else None


def _scalar_advice(code: Code, loop: Loop) -> str:
    if (runtime := runtime_of_code(code)) is None:
        return "`jitprof annotate --asm` shows its instructions."
    general = "Look for an early exit, strided access, or a loop-carried dependency."
    if all(any(has_role(x, FrameRole.BUILTIN) for x in frames) for frames in _calls_in(code, loop)):
        return runtime.advice.get("builtin_loop", general)
    if loop.calls:
        return "It makes a call in each iteration. Move that out, or to a loop of its own."
    if _has_vector_version(code, loop):
        return "Its vector version is not taken: the loop is short, or the arrays overlap."
    if loop.has(Role.FLOAT_DIVISION) and loop.has(Role.FLOAT_COMPARE):
        return runtime.advice.get("division_check", general)
    if loop.has(Role.FLOAT_SUM) and not loop.has(Role.STORE):
        return runtime.advice.get("ordered_sum", general)
    if _ANY_LAYOUT.search(code.signature or ""):
        return runtime.advice.get("noncontiguous", general)
    return general


def _has_vector_version(code: Code, loop: Loop) -> bool:
    own = _calls_in(code, loop)
    others = (other for other in listing(code).loops if other.vector_bits)
    return code.has_lines and any(own <= _calls_in(code, other) for other in others)


def _calls_in(code: Code, loop: Loop) -> set[tuple[Frame, ...]]:
    """The lines, with their inlined calls, that a loop is made of."""
    return {code.frames_at(instruction.offset) for instruction in loop.own_instructions}
