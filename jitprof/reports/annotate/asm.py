"""Annotated machine code: instructions under their source lines, with shares and loops."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from rich.text import Text

from jitprof.analysis.findings.collect import advice_by_line
from jitprof.analysis.findings.finding import Finding
from jitprof.analysis.options import Options
from jitprof.analysis.source_text import Sources
from jitprof.errors import UsageError
from jitprof.machine.listing import DECODERS, Listing, listing
from jitprof.machine.loops import Loop
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.reports.annotate import layout
from jitprof.reports.annotate.asm_rows import (
    AnnotatedCode,
    AnnotatedInstruction,
    AnnotatedLoop,
    Origin,
)
from jitprof.reports.annotate.asm_times import CodeTimes, Part, Parts, times_by_code
from jitprof.reports.annotate.layout import NOTABLE_SHARE, USUAL_FUNCTIONS
from jitprof.reports.layout import text
from jitprof.reports.shares import Times, WithShares, base_of
from jitprof.reports.views.findings import draw_findings
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole


@dataclass(frozen=True)
class MachineCode(WithShares):
    functions: Sequence[AnnotatedCode]
    omitted: int
    findings: Sequence[Finding] = ()
    """Those with advice, on the lines that this code was made from."""

    def draw(self, width: int | None) -> Iterator[Text]:
        yield from self.heading()
        yield Text()
        if not self.functions:
            yield text("No generated code with recorded instructions was sampled; drop --asm.")
        blocks = (function.draw(self, width) for function in self.functions)
        yield from layout.spaced(blocks, self.omitted)
        yield from [Text()] * bool(self.findings)
        yield from draw_findings(self.findings, width)


def annotate_asm(profile: Profile, options: Options) -> MachineCode:
    """Raises `UsageError` if `options.function` names no generated code that was sampled."""
    sampled = times_by_code(profile)
    shown = codes = list(sampled)
    if options.function is not None:
        shown = codes = _containing(options.function, codes, profile)
    elif options.abridged and not options.limit:
        least = NOTABLE_SHARE * sum(each.heat for each in sampled.values())
        shown = [code for code in codes if sampled[code].heat >= least]
    shown = shown[: options.rows(USUAL_FUNCTIONS)]
    annotated = annotated_codes(profile, {code: sampled[code] for code in shown}, options.abridged)
    places = {each.place for each in profile._code_samples if each.place.code in annotated}
    lines = {(x.file, x.line) for code, offset in places for x in code.frames_at(offset)}
    found = [x for line, own in advice_by_line(profile).items() if line in lines for x in own]
    return MachineCode(list(annotated.values()), len(codes) - len(shown), found, **base_of(profile))


def annotated_codes(
    profile: Profile, sampled: Mapping[Code, CodeTimes], abridged: bool
) -> dict[Code, AnnotatedCode]:
    """Some regions of `times_by_code`, in their order. If `abridged`, cold parts are marked."""
    times, sources = Parts(profile, sampled).times(), Sources(profile)
    return {x: _annotated(x, sampled[x].times, times, sources, abridged) for x in sampled}


def _containing(name: str, codes: Sequence[Code], profile: Profile) -> list[Code]:
    """The code of a function and of its parallel loops, and the code that it was inlined into."""
    tree = profile._place_tree
    inside = {code: {_function_of(code)} for code in codes}
    for code, offset in tree.frames_reached(each.place_node for each in profile._code_samples):
        inside[code] |= {function_key(x) for x in code.frames_at(offset) if not x.plumbing}
    known = [key.name for key in chain(*inside.values())]
    is_wanted = layout.name_filter(name, known + [each.name for each in profile.functions])
    found = [code for code in codes if any(map(is_wanted, inside[code]))]
    if not found:
        raise UsageError(
            f"{name} is not generated code, so it has no machine code here; drop --asm"
        )
    return found


def _function_of(code: Code) -> FunctionKey:
    return FunctionKey(code.name, "jit", code.file, code.first_line, None)


def _annotated(
    code: Code, whole: Times, parts: Mapping[Part, Times], sources: Sources, abridged: bool
) -> AnnotatedCode:
    found = listing(code)
    inside: list[int | Loop] = [*found.loops, *(each.offset for each in found.instructions)]
    times = {each: parts.get(Part(code, each), Times()) for each in inside}
    total = {each: its.run_total_seconds for each, its in times.items() if its.run_total_seconds}
    loop_index = {loop: index for index, loop in enumerate(found.loops)}
    cold = _cold(found, total, whole.run_total_seconds) if abridged else set()
    origins: dict[Origin, int] = {}
    instructions = []
    for row, each in enumerate(found.instructions):
        origin = _origin(code.frames_at(each.offset), sources) if code.has_lines else None
        loop = found.innermost_loop(each.offset)
        instructions.append(
            AnnotatedInstruction(
                offset=each.offset,
                size=each.size,
                text=each.text,
                origin=origins.setdefault(origin, len(origins)) if origin else None,
                loop=loop_index[loop] if loop else None,
                **times[each.offset]._asdict(),
                elided=row in cold,
            )
        )
    loops = [
        AnnotatedLoop(
            header=loop.header,
            parent=loop_index[loop.parent] if loop.parent else None,
            vector_bits=loop.vector_bits,
            lanes=loop.lanes,
            scalable=loop.is_scalable,
            label=_label(loop, total),
            total_seconds=times[loop].total_seconds,
            run_total_seconds=times[loop].run_total_seconds,
        )
        for loop in found.loops
    ]
    key = _function_of(code)
    note = _note(code, sources.of(key))
    return AnnotatedCode(*key, *whole, code.signature, note, list(origins), loops, instructions)


def _cold(found: Listing, total: dict[int | Loop, float], seconds: float) -> set[int]:
    """The rows to elide. A hot innermost loop is shown whole."""
    least = NOTABLE_SHARE * seconds
    hot_loops = {loop for loop in found.loops if total.get(loop, -1) >= least and not loop.inner}
    kept = [
        row
        for row, each in enumerate(found.instructions)
        if total.get(each.offset, 0.0) >= least or found.innermost_loop(each.offset) in hot_loops
    ]
    # Without loops, time that is spread thin is still what the reader came for.
    kept = kept or [row for row, each in enumerate(found.instructions) if each.offset in total]
    return layout.cold_rows(len(found.instructions), kept)


def _origin(frames: Sequence[Frame], sources: Sources) -> Origin | None:
    """The innermost line of the user's, or else the outermost of a runtime's builtins."""
    placed = [frame for frame in frames if frame.line and not frame.plumbing]
    own = [frame for frame in placed if not has_role(frame, FrameRole.BUILTIN)]
    frame = next(iter(own[-1:] or placed), None)
    if frame is None or frame.line is None:
        return None
    file = sources.of(function_key(frame))
    source = None if isinstance(file, str) else file.line(frame.line)
    return Origin(frame.name, frame.file, frame.line, source)


def _label(loop: Loop, total: dict[int | Loop, float]) -> str:
    # Once its inner loop is unrolled, a loop may hold only a fallback and do the work itself.
    inner_seconds = sum(total.get(each, 0.0) for each in loop.inner)
    if loop.inner and inner_seconds >= total.get(loop, 0.0) / 2:
        return "outer loop"
    if not loop.vector_bits:
        return "loop: scalar" if loop.is_decoded else "loop: not all decoded"
    if loop.is_scalable:
        lanes = f", {loop.lanes} lanes per {loop.vector_bits} bits" if loop.lanes else ""
        return f"loop: scalable vectors{lanes}"
    lanes = f", {loop.lanes} lanes" if loop.lanes else ""
    return f"loop: {loop.vector_bits}-bit vectors{lanes}"


def _note(code: Code, source: object) -> str | None:
    if not code.instructions:
        return (
            "its machine code is not in the recording: only code that comes in an object file is"
            " kept; try without --asm"
        )
    if code.architecture not in DECODERS:
        return f"this jitprof cannot decode {code.architecture} code"
    if not code.has_lines:
        return "it has no source lines"
    return source if isinstance(source, str) and code.file else None
