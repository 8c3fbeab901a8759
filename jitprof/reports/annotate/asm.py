"""Annotated machine code: instructions under their source lines, with shares and loops."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rich.text import Text

from jitprof.analysis.folding import fold
from jitprof.analysis.options import Options
from jitprof.analysis.places import is_numbas
from jitprof.analysis.source_text import Sources
from jitprof.errors import UsageError
from jitprof.machine.listing import DECODERS, Listing, listing
from jitprof.machine.loops import Loop
from jitprof.model.profile import Frame, Function, FunctionKey, Profile, function_key
from jitprof.model.sampled_code import Code, CodeSamples
from jitprof.reports.annotate import layout
from jitprof.reports.annotate.asm_rows import (
    AnnotatedCode,
    AnnotatedInstruction,
    AnnotatedLoop,
    Origin,
)
from jitprof.reports.annotate.layout import NOTABLE_SHARE, USUAL_FUNCTIONS
from jitprof.reports.layout import omission, text
from jitprof.reports.views.flat import ranked


@dataclass(frozen=True)
class MachineCode:
    seconds: float
    functions: Sequence[AnnotatedCode]
    omitted: int

    def draw(self, width: int | None) -> Iterator[Text]:
        if not self.functions:
            yield text("No generated code with recorded instructions was sampled; drop --asm.")
        for index, function in enumerate(self.functions):
            yield from [Text()] * bool(index)
            yield from function.draw(self.seconds, width)
        yield from [Text()] * bool(self.omitted)
        yield from omission(self.omitted, "function")


@dataclass
class _Sampled:
    self_seconds: float = 0.0
    total_seconds: float = 0.0
    heat: float = 0.0
    """The time during which it was the innermost generated code, less compiles."""
    hits: list[tuple[set[int], int | None, float]] = field(default_factory=list)
    """The offsets that are on a stack, the one that was running, and the seconds."""
    functions: dict[FunctionKey, None] = field(default_factory=dict)
    """Those sampled in it, inlined or not, without plumbing."""


def annotate_asm(profile: Profile, options: Options) -> MachineCode:
    sampled, sources = _sampled(profile._code_samples), Sources(profile)
    shown = codes = _hottest_first(sampled)
    if options.function is not None:
        shown = codes = _holding(options.function, codes, sampled, profile)
    elif options.abridged and not options.limit:
        least = NOTABLE_SHARE * sum(each.heat for each in sampled.values())
        shown = [code for code in codes if sampled[code].heat >= least]
    shown = shown[: options.rows(USUAL_FUNCTIONS)]
    annotated = [_annotated(code, sampled[code], sources, options.abridged) for code in shown]
    return MachineCode(profile.seconds, annotated, len(codes) - len(shown))


def annotated_codes(profile: Profile, count: int) -> Iterator[tuple[Code, AnnotatedCode]]:
    """The hottest regions, each with its cold stretches marked."""
    sampled, sources = _sampled(profile._code_samples), Sources(profile)
    for code in _hottest_first(sampled)[:count]:
        yield code, _annotated(code, sampled[code], sources, abridged=True)


def _hottest_first(sampled: dict[Code, _Sampled]) -> list[Code]:
    return sorted(sampled, key=lambda code: (-sampled[code].heat, -sampled[code].total_seconds))


def _sampled(code_samples: Sequence[CodeSamples]) -> dict[Code, _Sampled]:
    found: defaultdict[Code, _Sampled] = defaultdict(_Sampled)
    for each in code_samples:
        offsets: defaultdict[Code, set[int]] = defaultdict(set)
        for code, offset in each.places:
            offsets[code].add(offset)
        last = each.places[-1]
        found[last.code].heat += each.seconds * (each.stack.state != "compiler")
        found[last.code].self_seconds += each.seconds * each.is_interrupted
        for code, on_stack in offsets.items():
            running = last.offset if each.is_interrupted and code is last.code else None
            found[code].total_seconds += each.seconds
            found[code].hits.append((on_stack, running, each.seconds))
    for code, times in found.items():
        sampled_offsets = sorted(set[int]().union(*(hit[0] for hit in times.hits)))
        frames = (frame for offset in sampled_offsets for frame in code.frames_at(offset))
        times.functions = {function_key(frame): None for frame in frames if not frame.plumbing}
    return found


def _holding(
    name: str, codes: Sequence[Code], sampled: dict[Code, _Sampled], profile: Profile
) -> list[Code]:
    """The code of a function and of its parallel loops, and the code that it was inlined into."""
    known = {key for each in sampled.values() for key in each.functions}
    known |= {FunctionKey(code.name, "jit", code.file, code.first_line, None) for code in codes}
    functions = [*(Function(*key, 0, 0) for key in known), *ranked(fold(profile))]
    names = {each.name for each in layout.named(name, functions)}

    def is_wanted(function: str) -> bool:
        return function in names or layout.launcher_of(function) in names

    holding = [
        code
        for code in codes
        if is_wanted(code.name) or any(is_wanted(key.name) for key in sampled[code].functions)
    ]
    if not holding:
        raise UsageError(
            f"{name} is not generated code, so it has no machine code here; drop --asm"
        )
    return holding


def _annotated(code: Code, sampled: _Sampled, sources: Sources, abridged: bool) -> AnnotatedCode:
    found = listing(code)
    own, total, loop_total = _times(found, sampled)
    loop_index = {loop: index for index, loop in enumerate(found.loops)}
    cold = _cold(found, total, loop_total, sampled) if abridged else set()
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
            label=_label(loop, loop_total),
            total_seconds=loop_total.get(loop, 0.0),
        )
        for loop in found.loops
    ]
    key = FunctionKey(code.name, "jit", code.file, code.first_line, None)
    times = sampled.self_seconds, sampled.total_seconds
    note = _note(code, sources.of(key))
    return AnnotatedCode(*key, *times, code.signature, note, list(origins), loops, instructions)


def _times(
    found: Listing, sampled: _Sampled
) -> tuple[dict[int, float], dict[int, float], dict[Loop, float]]:
    """Self and total by instruction, and total by loop. Recursion counts once."""
    own: defaultdict[int, float] = defaultdict(float)
    total: defaultdict[int, float] = defaultdict(float)
    loop_total: defaultdict[Loop, float] = defaultdict(float)
    for offsets, running, seconds in sampled.hits:
        if running is not None and (instruction := found.instruction_at(running)):
            own[instruction.offset] += seconds
        loops = set()
        for start in {each.offset for each in map(found.instruction_at, offsets) if each}:
            total[start] += seconds
            loop = found.innermost_loop(start)
            while loop:
                loops.add(loop)
                loop = loop.parent
        for loop in loops:
            loop_total[loop] += seconds
    return own, total, loop_total


def _cold(
    found: Listing, total: dict[int, float], loop_total: dict[Loop, float], sampled: _Sampled
) -> set[int]:
    """The rows to elide. A hot innermost loop is shown whole."""
    least = NOTABLE_SHARE * sampled.total_seconds
    hot_loops = {loop for loop, time in loop_total.items() if time >= least and not loop.inner}
    kept = [
        row
        for row, each in enumerate(found.instructions)
        if total.get(each.offset, 0.0) >= least or found.innermost_loop(each.offset) in hot_loops
    ]
    # Without loops, time that is spread thin is still what the reader came for.
    kept = kept or [row for row, each in enumerate(found.instructions) if each.offset in total]
    return layout.cold_stretches(len(found.instructions), kept)


def _origin(frames: Sequence[Frame], sources: Sources) -> Origin | None:
    """The innermost line of the user's, or else the outermost of Numba's."""
    placed = [frame for frame in frames if frame.line and not frame.plumbing]
    frame = next((each for each in reversed(placed) if not is_numbas(each)), None)
    frame = frame or next(iter(placed), None)
    if frame is None or frame.line is None:
        return None
    file = sources.of(function_key(frame))
    source = None if isinstance(file, str) else file.line(frame.line)
    return Origin(frame.name, frame.file, frame.line, source)


def _label(loop: Loop, loop_total: dict[Loop, float]) -> str:
    # Once its inner loop is unrolled, a loop may hold only a fallback and do the work itself.
    inner_seconds = sum(loop_total.get(each, 0.0) for each in loop.inner)
    if loop.inner and inner_seconds >= loop_total.get(loop, 0.0) / 2:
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
            "its machine code is not in the recording, which has that of Numba, llvmlite,"
            " wasmtime, JAX and register_object; try without --asm"
        )
    if code.architecture not in DECODERS:
        return f"this jitprof cannot decode {code.architecture} code"
    if not code.has_lines:
        return "it has no source lines"
    return source if isinstance(source, str) and code.file else None
