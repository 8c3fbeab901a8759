"""Hot loops: the machine loops that the compiler made of each one in the source, taken together."""

import ast
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from jitprof.analysis.findings.evidence import Candidates, Evidence
from jitprof.analysis.findings.kernels import is_users_kernel
from jitprof.analysis.syntax.kernel import Kernel, Range, SourceLoop, lines_of, range_of, walk
from jitprof.machine.induction import Induction
from jitprof.machine.instruction import Instruction
from jitprof.machine.listing import listing
from jitprof.machine.loops import Loop
from jitprof.model.sampled_code import Code, CodeSamples
from jitprof.model.stacks import Frame, Stack, function_key

# LLVM moves a few instructions of other lines into a loop.
_LEAST_COVER = 0.75


class Line(NamedTuple):
    """A line of the user's, with its function's syntax."""

    frame: Frame
    kernel: Kernel

    @property
    def nodes(self) -> Sequence[ast.AST]:
        return self.kernel.on_line(self.frame.line)

    def at(self, node: ast.stmt | ast.expr) -> Frame:
        """Another line of the same function."""
        return replace(self.frame, line=node.lineno)


class Origin(NamedTuple):
    """What a machine loop was made from: a loop statement, or else an array operation's line."""

    line: Line
    statement: SourceLoop | None


class HotLoop:
    """One loop of the source, in one piece of code."""

    def __init__(
        self,
        origins: "_Origins",
        origin: Origin | None,
        seconds_in: dict[Loop, float],
        site: Frame,
        rows: Sequence[Stack | CodeSamples],
    ) -> None:
        self.code, self.origin, self.site, self.rows = origins.code, origin, site, rows
        self.seconds = sum(each.seconds for each in rows)
        self._origins = origins
        self.main = max(seconds_in, key=seconds_in.__getitem__)
        """The machine loop with the most time."""
        self.versions = [x for x, its in origins.of.items() if origin and its == origin]

    @property
    def statement(self) -> SourceLoop | None:
        return self.origin.statement if self.origin else None

    @property
    def header(self) -> Range | None:
        return range_of(self.statement) if self.statement else None

    @cached_property
    def induction(self) -> Induction:
        return Induction(self.code, self.main)

    @cached_property
    def lines(self) -> list[Line]:
        """Those of its body and of the functions inlined there. The hottest comes first."""
        found = (x for each in self.main.own_instructions for x in self._origins.lines_at(each))
        lines = list(dict.fromkeys(found))
        if self.origin and self.statement:
            (frame, kernel), numbers = self.origin.line, self.line_numbers
            callers = self._origins.callers_of(self.main, frame)
            lines = [x for x in lines if x.kernel is not kernel or x.frame.line in numbers]
            lines = [each for each in lines if each not in callers]
        return sorted(lines, key=lambda each: each.frame.line != self.site.line)

    @property
    def line_numbers(self) -> set[int]:
        """Those by which LLVM's loop can be told from the function's others."""
        if self.statement:
            return set(lines_of(self.statement))
        return {self.origin.line.frame.line or 0} if self.origin else set()

    def line_of(self, instruction: Instruction) -> Line | None:
        """The user's innermost."""
        return next(reversed(self._origins.lines_at(instruction)), None)


def hot_loops(evidence: Evidence) -> Iterator[HotLoop]:
    """Those with enough of the unexplained samples for a finding."""
    running = [each for each in evidence.unexplained if each.is_interrupted]
    by_code = Candidates[Code](evidence)
    for each in running:
        by_code.add(each.place.code, each.stack._leaf, each)
    # Only these are worth decoding.
    hot_codes = by_code.significant(lambda code: code.name)
    origins = {code: _Origins(code, evidence) for code, _, _ in hot_codes}
    by_loop = Candidates[tuple[Code, Origin | Loop]](evidence)
    seconds_in = defaultdict[tuple[Code, Origin | Loop], dict[Loop, float]](dict)
    for each in running:
        code, offset = each.place
        loop = listing(code).innermost_loop(offset) if code in origins else None
        if loop and loop.is_decoded:
            owner = origins[code].owner(loop, offset)
            key = code, origins[code].of[owner] or owner
            by_loop.add(key, evidence.site(each.stack._node), each)
            seconds_in[key][owner] = seconds_in[key].get(owner, 0) + each.seconds * (owner is loop)
    for key, site, seconds in by_loop.significant(_in_any_signature):
        code, origin = key
        known = origin if isinstance(origin, Origin) else None
        hot = HotLoop(origins[code], known, seconds_in[key], site, by_loop.rows[key])
        inner = (sum(x.values()) for x in seconds_in.values() if x.keys() & _descendants(hot.main))
        if sum(inner) <= seconds / 4:  # or else its inner loops do the work
            yield hot


def _in_any_signature(key: tuple[Code, Origin | Loop]) -> Hashable:
    code, origin = key
    return (code.name, origin.line.frame) if isinstance(origin, Origin) else key


class _Origins:
    """Where each loop of one piece of code comes from."""

    def __init__(self, code: Code, evidence: Evidence) -> None:
        self.code, self._kernels = code, evidence.kernels
        self._lines: dict[int, list[Line]] = {}
        self.of: dict[Loop, Origin | None] = {}
        for loop in reversed(listing(code).loops):
            self.of[loop] = self._origin(loop)

    def lines_at(self, instruction: Instruction) -> list[Line]:
        """Outermost first."""
        if instruction.offset not in self._lines:
            frames = filter(is_users_kernel, self.code.frames_at(instruction.offset))
            pairs = ((replace(x, inlined=False), self._kernels.of(x, self.code)) for x in frames)
            self._lines[instruction.offset] = [Line(x, kernel) for x, kernel in pairs if kernel]
        return self._lines[instruction.offset]

    def callers_of(self, loop: Loop, frame: Frame) -> set[Line]:
        """The lines under which a function is inlined into a loop."""
        callers: set[Line] = set()
        for lines in map(self.lines_at, loop.own_instructions):
            keys = [function_key(each.frame) for each in lines]
            if function_key(frame) in keys:
                callers.update(lines[: keys.index(function_key(frame))])
        return callers

    def owner(self, loop: Loop, offset: int) -> Loop:
        """The inner loop that an instruction of `loop` prepares or finishes, or else `loop`."""
        instruction = listing(self.code).instruction_at(offset)
        lines = self.lines_at(instruction) if instruction else []
        for inner in loop.inner:
            origin = self.of[inner]
            if origin and origin != self.of[loop] and any(_covers(origin, x) for x in lines):
                # Wider work is a vector version that LLVM has unrolled in full, beside the others.
                widest = max(x.vector_bits for x in loop.inner if self.of[x] == origin)
                return loop if instruction and instruction.vector_bits > widest else inner
        return loop

    def _origin(self, loop: Loop) -> Origin | None:
        """The innermost loop statement that holds its instructions, and that no inner loop has.

        A statement that LLVM has unrolled in full is told by having no code of its header.
        """
        stacks = [x for x in map(self.lines_at, loop.instructions) if x]
        own = {x for each in loop.own_instructions for x in self.lines_at(each)}
        taken = {self.of[each] for each in _descendants(loop)}
        candidates = {
            Origin(Line(line.at(node), line.kernel), node): (depth, node.lineno)
            for depth, line in {each for stack in stacks for each in enumerate(stack)}
            for node in line.kernel.loops
            if line.frame.line in lines_of(node)
            and (loop.inner or (line in own and line.frame.line in _control_lines(node)))
        }
        for origin in sorted(candidates, key=candidates.__getitem__, reverse=True):
            covered = sum(any(_covers(origin, x) for x in stack) for stack in stacks)
            if covered >= _LEAST_COVER * len(stacks) and origin not in taken:
                return origin
        innermost = Counter(stack[-1] for stack in stacks).most_common(1)
        is_one_line = innermost and innermost[0][1] >= _LEAST_COVER * len(stacks)
        return Origin(innermost[0][0], None) if is_one_line else None


@lru_cache(maxsize=64)
def _control_lines(loop: SourceLoop) -> set[int]:
    """Those whose code decides whether it goes on."""
    exits = (
        each for each in walk(loop.body) if isinstance(each, ast.If) and isinstance(loop, ast.While)
    )
    return {
        *range(loop.lineno, max(loop.body[0].lineno, loop.lineno + 1)),
        *(x.lineno for x in exits),
    }


def _covers(origin: Origin, line: Line) -> bool:
    if line.kernel is not origin.line.kernel:
        return False
    return (
        line.frame.line in lines_of(origin.statement) if origin.statement else line == origin.line
    )


def _descendants(loop: Loop) -> Iterator[Loop]:
    for each in loop.inner:
        yield each
        yield from _descendants(each)
