"""One version of a function on its way through the rewrites, with what is known of it."""

import ast
import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from jitprof.analysis.syntax.kernel import Kernel, SourceLoop, lines_of, names_in, walk
from jitprof.tuning.definitions import Definition
from jitprof.tuning.editor import Editor, Swaps

_IMPORTS = {
    "numpy": ("np", "import numpy as np"),
    "numba.prange": ("prange", "from numba import prange"),
}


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
    imports: frozenset[str] = frozenset()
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
        """How the function can name "numpy" or "numba.prange". `changed` adds any import."""
        meanings = self.definition.meanings.items()
        known = {name: each for name, each in meanings if name not in self.kernel.own_names}
        names = sorted(name for name, each in known.items() if each == meaning)
        package, _, member = meaning.partition(".")
        names += (f"{name}.{member}" for name, each in known.items() if member and each == package)
        return names[0] if names else self.fresh(_IMPORTS[meaning][0])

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
        text, meanings, imports = self.editor.result(swaps), dict(self.definition.meanings), set()
        used = names_in(replace(self.definition, text=text).parsed({}).tree)
        for meaning, (usual, statement) in _IMPORTS.items():
            name = self.spelling(meaning)
            if name in used and name not in meanings:
                meanings[name] = meaning
                imports.add(
                    statement if name == usual else f"{statement.partition(' as ')[0]} as {name}"
                )
        return Draft(
            replace(self.definition, text=text, meanings=meanings, **fields),
            {**self.variables, **(variables or {})},
            self._hot_lines_in(text),
            self.facts,
            self.imports | imports,
            list(dict.fromkeys([*self.assumptions, *assumptions])),
            self.needs_bounds_check or needs_bounds_check,
        )

    def _hot_lines_in(self, text: str) -> frozenset[int]:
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
        kernel = replace(self.definition, text=text).parsed({})
        tests = {ast.dump(x.test) for x in self.kernel.nodes if isinstance(x, ast.If)}
        for node in kernel.nodes:
            if isinstance(node, ast.If) and node.orelse and _is_version(node, tests):
                hot -= {line for each in node.orelse for line in lines_of(each)}
                hot |= {line for each in node.body for line in lines_of(each)}
        return frozenset(hot)


def _is_version(node: ast.If, old_tests: set[str]) -> bool:
    """Whether `Editor.versioned` made it. Its test is new, and reads no element."""
    is_on_data = any(
        isinstance(x, ast.Subscript) and not isinstance(x.value, ast.Attribute)
        for x in ast.walk(node.test)
    )
    return ast.dump(node.test) not in old_tests and not is_on_data


def inner_loops(loop: SourceLoop) -> list[SourceLoop]:
    """At any depth."""
    return [each for each in walk(loop.body) if isinstance(each, SourceLoop)]
