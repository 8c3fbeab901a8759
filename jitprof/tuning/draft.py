"""One version of a function on its way through the rewrites, with what is known of it."""

import ast
import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from jitprof.analysis.syntax.kernel import Kernel, SourceLoop, lines_of, names_in, walk
from jitprof.tuning.definitions import Definition
from jitprof.tuning.editor import Editor, Swaps, UnsupportedError, Versions

_NEW_NAMES = {"numpy": "np", "numba.prange": "prange"}
# Another name may be a switch, as in `loop = prange if PARALLEL else range`.
_USUAL_NAME = re.compile(r"(np|numpy|nb|numba|prange)\d*")


@dataclass(frozen=True)
class Facts:
    """What the real calls show of a function's arguments, by their names."""

    numbers: Mapping[str, float] = field(default_factory=dict)
    contiguous: frozenset[str] = frozenset()
    overlapping: frozenset[frozenset[str]] = frozenset()
    short_length: int | None = None
    """The length of the short axes among the kernel's arguments, if they have one."""
    written_by: Mapping[str, frozenset[int] | None] = field(default_factory=dict)
    """For each callee, the positions of the arguments that it writes; None if it does more."""
    helpers: Mapping[str, "Draft"] = field(default_factory=dict)
    """The callees as they were, by the names that it calls them by."""


@dataclass(frozen=True)
class Draft:
    """A rewrite takes one, and gives another or None."""

    definition: Definition
    variables: Mapping[str, str]
    hot_lines: frozenset[int]
    facts: Facts
    assumptions: Sequence[str] = ()
    needs_bounds_check: bool = False

    @cached_property
    def kernel(self) -> Kernel:
        return self.definition.parsed(self.variables)

    @cached_property
    def editor(self) -> Editor:
        return Editor(self.definition.text, self.definition.first_line, self.kernel)

    def is_hot(self, node: ast.stmt | ast.expr) -> bool:
        """Whether it has a hot line, or is in an innermost loop that has one."""
        around = self.kernel.loops_around(node)[:1]
        spans = [node, *(each for each in around if not inner_loops(each))]
        return any(not self.hot_lines.isdisjoint(lines_of(each)) for each in spans)

    @property
    def hot_loops(self) -> list[SourceLoop]:
        """Each comes before those inside it."""
        return [each for each in self.kernel.loops if self.is_hot(each)]

    @property
    def hot_nests(self) -> list[SourceLoop]:
        """The hot loops that are inside no other."""
        return [each for each in self.hot_loops if not self.kernel.loops_around(each)]

    def is_parallel(self, loop: SourceLoop) -> bool:
        """Whether it is over `prange` or `pndindex`, by whatever name."""
        match loop:
            case ast.For(iter=ast.Call(function)):
                return self.definition.meaning(function) in ("numba.prange", "numba.pndindex")
        return False

    def fresh(self, name: str, taken: Iterable[str] = ()) -> str:
        """That name, or else one like it, which the function does not use."""
        used = {
            *names_in(self.kernel.tree),
            *self.kernel.parameters,
            *self.definition.meanings,
            *taken,
        }
        return next(
            x for n in range(1, len(used) + 2) if (x := name + str(n) * (n > 1)) not in used
        )

    def spelling(self, meaning: str) -> str:
        """How the function can name "numpy" or "numba.prange". The patch adds any import."""
        meanings = self.definition.meanings.items()
        usual = (each for each in meanings if _USUAL_NAME.fullmatch(each[0]))
        known = {name: each for name, each in usual if name not in self.kernel.own_names}
        names = sorted(name for name, each in known.items() if each == meaning)
        package, _, member = meaning.partition(".")
        names += (f"{name}.{member}" for name, each in known.items() if member and each == package)
        return names[0] if names else self.fresh(_NEW_NAMES[meaning])

    def changed(
        self,
        swaps: Swaps,
        assumptions: Iterable[str] = (),
        variables: Mapping[str, str] | None = None,
        needs_bounds_check: bool = False,
        **fields: Any,
    ) -> "Draft | None":
        """With these swaps made, and these `fields` of its definition. None without swaps."""
        if not swaps:
            return None
        text, meanings = self.editor.result(swaps), dict(self.definition.meanings)
        kernel = replace(self.definition, text=text).parsed({})
        added = names_in(kernel.tree) - names_in(self.kernel.tree)
        meanings |= {x: each for each in _NEW_NAMES if (x := self.spelling(each)) in added}
        definition = replace(self.definition, text=text, meanings=meanings, **fields)
        # A trial has only the globals that the original reads, so it would call the built-in.
        if any(meanings.get(x) == "" for x in added - kernel.own_names - definition.numbers.keys()):
            raise UnsupportedError
        return Draft(
            definition,
            {**self.variables, **(variables or {})},
            self._hot_lines_in(text, kernel, swaps),
            self.facts,
            list(dict.fromkeys([*self.assumptions, *assumptions])),
            self.needs_bounds_check or needs_bounds_check,
        )

    def _hot_lines_in(self, text: str, kernel: Kernel, swaps: Swaps) -> frozenset[int]:
        """New lines are hot. The original that a version keeps in its `else` is not."""
        first = self.definition.first_line
        old, new = ([x.strip() for x in each.split("\n")] for each in (self.definition.text, text))
        hot = set()
        for tag, start, _, new_start, new_end in difflib.SequenceMatcher(
            None, old, new
        ).get_opcodes():
            for at in range(new_start, new_end):
                if tag != "equal" or first + start + at - new_start in self.hot_lines:
                    hot.add(first + at)
        made = {ast.unparse(ast.parse(x)) for x in swaps.values() if isinstance(x, Versions)}
        for node in kernel.nodes:
            if isinstance(node, ast.If) and ast.unparse(node) in made:
                hot -= {line for each in node.orelse for line in lines_of(each)}
                hot |= {line for each in node.body for line in lines_of(each)}
        return frozenset(hot)


def inner_loops(loop: SourceLoop) -> list[SourceLoop]:
    """At any depth."""
    return [each for each in walk(loop.body) if isinstance(each, SourceLoop)]
