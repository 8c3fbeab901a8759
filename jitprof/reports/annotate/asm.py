"""Annotated machine code: instructions under their source lines, with shares and loops."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice

from rich.text import Text

from jitprof.analysis.findings.collect import advice_by_line
from jitprof.analysis.findings.evidence import Finding
from jitprof.analysis.folding import fold
from jitprof.analysis.options import Options
from jitprof.analysis.source_text import Sources
from jitprof.errors import UsageError
from jitprof.machine.listing import DECODERS, Listing, listing
from jitprof.machine.loops import Loop
from jitprof.model.call_tree import ROOT, CallTree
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
from jitprof.reports.annotate.layout import NOTABLE_SHARE, USUAL_FUNCTIONS
from jitprof.reports.layout import text
from jitprof.reports.passes import largest_first
from jitprof.reports.views.findings import draw_findings
from jitprof.reports.views.flat import ranked
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole


@dataclass(frozen=True)
class MachineCode:
    seconds: float
    functions: Sequence[AnnotatedCode]
    omitted: int
    findings: Sequence[Finding] = ()
    """Those with advice, on the lines that this code was made from."""

    def draw(self, width: int | None) -> Iterator[Text]:
        if not self.functions:
            yield text("No generated code with recorded instructions was sampled; drop --asm.")
        blocks = (function.draw(self.seconds, width) for function in self.functions)
        yield from layout.spaced(blocks, self.omitted)
        yield from [Text()] * bool(self.findings)
        yield from draw_findings(self.findings, width)


@dataclass
class _Sampled:
    self_seconds: float = 0.0
    total_seconds: float = 0.0
    heat: float = 0.0
    """The time during which it was the innermost generated code, less compiles."""
    own: defaultdict[int | Loop, float] = field(default_factory=lambda: defaultdict(float))
    total: dict[int | Loop, float] = field(default_factory=dict)
    """Both are by the offset of an instruction, and `total` is by loop too."""


def annotate_asm(profile: Profile, options: Options) -> MachineCode:
    """Raises `UsageError` if `options.function` names no generated code that was sampled."""
    sampled = _sampled(profile)
    shown = codes = list(sampled)
    if options.function is not None:
        shown = codes = _containing(options.function, codes, profile)
    elif options.abridged and not options.limit:
        least = NOTABLE_SHARE * sum(each.heat for each in sampled.values())
        shown = [code for code in codes if sampled[code].heat >= least]
    shown = shown[: options.rows(USUAL_FUNCTIONS)]
    annotated = _annotate_all(profile, {code: sampled[code] for code in shown}, options.abridged)
    places = {each.place for each in profile._code_samples if each.place.code in annotated}
    lines = {(x.file, x.line) for code, offset in places for x in code.frames_at(offset)}
    found = [x for line, own in advice_by_line(profile).items() if line in lines for x in own]
    return MachineCode(profile.seconds, list(annotated.values()), len(codes) - len(shown), found)


def annotated_codes(profile: Profile, count: int) -> dict[Code, AnnotatedCode]:
    """The `count` hottest regions, in order, each with its cold instructions marked."""
    return _annotate_all(profile, dict(islice(_sampled(profile).items(), count)), abridged=True)


def _weights(profile: Profile) -> list[tuple[int, float]]:
    return [(each.place_node, each.seconds) for each in profile._code_samples]


def _sampled(profile: Profile) -> dict[Code, _Sampled]:
    """The hottest first."""
    tree = profile._place_tree
    found: defaultdict[Code, _Sampled] = defaultdict(_Sampled)
    for each in profile._code_samples:
        found[each.place.code].heat += each.seconds * (each.stack.state != "compiler")
        found[each.place.code].self_seconds += each.seconds * each.is_interrupted
    for code, seconds in tree.totals(_weights(profile), lambda at: tree.frames[at].code).items():
        found[code].total_seconds = seconds
    codes = sorted(found, key=lambda x: largest_first(found[x].heat, found[x].total_seconds))
    return {code: found[code] for code in codes}


def _containing(name: str, codes: Sequence[Code], profile: Profile) -> list[Code]:
    """The code of a function and of its parallel loops, and the code that it was inlined into."""
    tree = profile._place_tree
    nodes = tree.reached(each.place_node for each in profile._code_samples)
    inside = {code: {_function_of(code)} for code in codes}
    for code, offset in {tree.frames[node] for node in nodes}:
        inside[code] |= {function_key(x) for x in code.frames_at(offset) if not x.plumbing}
    known = [key.name for key in chain(*inside.values())]
    is_wanted = layout.name_filter(name, known + [each.name for each in ranked(fold(profile))])
    found = [code for code in codes if any(map(is_wanted, inside[code]))]
    if not found:
        raise UsageError(
            f"{name} is not generated code, so it has no machine code here; drop --asm"
        )
    return found


def _function_of(code: Code) -> FunctionKey:
    return FunctionKey(code.name, "jit", code.file, code.first_line, None)


def _annotate_all(
    profile: Profile, sampled: dict[Code, _Sampled], abridged: bool
) -> dict[Code, AnnotatedCode]:
    listings, sources = {code: listing(code) for code in sampled}, Sources(profile)
    _add_part_times(profile, listings, sampled)
    return {x: _annotated(x, listings[x], sampled[x], sources, abridged) for x in sampled}


def _add_part_times(
    profile: Profile, listings: dict[Code, Listing], times: dict[Code, _Sampled]
) -> None:
    """Each place becomes its instruction and the loops around it, so recursion counts once."""
    places, parts = profile._place_tree, CallTree[tuple[Code, int | Loop]]()

    @cache
    def parts_at(code: Code, offset: int) -> list[tuple[Code, int | Loop]]:
        if code not in listings or not (instruction := listings[code].instruction_at(offset)):
            return []
        found: list[tuple[Code, int | Loop]] = [(code, instruction.offset)]
        loop = listings[code].innermost_loop(instruction.offset)
        while loop:
            found.append((code, loop))
            loop = loop.parent
        return found

    nodes = places.inherit(ROOT, lambda up, node: parts.add(parts_at(*places.frames[node]), up))
    weights = [(nodes[node], seconds) for node, seconds in _weights(profile)]
    for (code, part), seconds in parts.totals(weights, parts.frames.__getitem__).items():
        times[code].total[part] = seconds
    for each in profile._code_samples:
        if each.is_interrupted and (running := parts_at(*each.place)):
            times[each.place.code].own[running[0][1]] += each.seconds


def _annotated(
    code: Code, found: Listing, sampled: _Sampled, sources: Sources, abridged: bool
) -> AnnotatedCode:
    own, total = sampled.own, sampled.total
    loop_index = {loop: index for index, loop in enumerate(found.loops)}
    cold = _cold(found, total, sampled) if abridged else set()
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
                self_seconds=own.get(each.offset, 0.0),
                total_seconds=total.get(each.offset, 0.0),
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
            total_seconds=total.get(loop, 0.0),
        )
        for loop in found.loops
    ]
    key = _function_of(code)
    seconds = sampled.self_seconds, sampled.total_seconds
    note = _note(code, sources.of(key))
    return AnnotatedCode(*key, *seconds, code.signature, note, list(origins), loops, instructions)


def _cold(found: Listing, total: dict[int | Loop, float], sampled: _Sampled) -> set[int]:
    """The rows to elide. A hot innermost loop is shown whole."""
    least = NOTABLE_SHARE * sampled.total_seconds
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
