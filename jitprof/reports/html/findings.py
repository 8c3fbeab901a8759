"""Findings for the page, which sums their time again for each selection."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from jitprof.analysis.findings.collect import find_with_rows
from jitprof.analysis.findings.finding import Found
from jitprof.analysis.places import place
from jitprof.base.numbering import Numbers
from jitprof.errors import printable
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import CodeSamples, Position
from jitprof.model.stacks import Stack
from jitprof.recording.compiles import Compile
from jitprof.reports.html.numbering import FunctionsByName, Paths


class Fix(NamedTuple):
    """What `tune` found for one kernel."""

    name: str
    file: str
    line: int
    speedup: float
    verdict: str
    """A sentence."""
    assumptions: Sequence[str]
    patch: str


class Claims:
    """A profile's findings. A claim is the set of those that count some samples."""

    def __init__(self, profile: Profile) -> None:
        self._found = find_with_rows(profile)
        self._claims = Numbers[frozenset[int]]({frozenset(): 0})
        # Findings tell samples apart by their stack, state and position, and never by thread.
        self._of_samples = defaultdict[tuple[int, str, Position | None], set[int]](set)
        self._of_compiles = defaultdict[Compile, list[int]](list)
        for number, (_, rows, compiles) in enumerate(self._found):
            for row in rows:
                stack, at = (row, None) if isinstance(row, Stack) else (row.stack, row.position)
                self._of_samples[stack._node, stack.state, at].add(number)
            for record in compiles:
                self._of_compiles[record].append(number)

    def of_samples(self, stack: Stack, position: Position) -> int:
        """The number of the claim on the samples of an unfolded stack at one position."""
        whole, part = (
            self._of_samples.get((stack._node, stack.state, x)) for x in (None, position)
        )
        return self._claims[frozenset([*(whole or ()), *(part or ())])] if whole or part else 0

    def of_compile(self, record: Compile) -> list[int]:
        """The numbers of the findings that count it."""
        return self._of_compiles.get(record, [])

    def facts(self, paths: Paths, functions: FunctionsByName) -> dict[str, Any]:
        """Call it once every claim has been asked for."""
        findings = [_finding(each, paths, functions) for each in self._found]
        return {"findings": findings, "claims": list(map(sorted, self._claims))}


def fix_facts(fix: Fix, functions: FunctionsByName) -> dict[str, Any]:
    """As findings.js reads it."""
    return {
        "name": printable(fix.name),
        "place": printable(place(fix.file, fix.line, None)),
        "index": functions.number_of(fix.name, fix.file, fix.line),
        "speedup": fix.speedup,
        "verdict": printable(fix.verdict),
        "assumptions": list(map(printable, fix.assumptions)),
        "patch": [
            printable(x.removesuffix("\r").expandtabs(4)) for x in fix.patch.split("\n")[:-1]
        ],
    }


def _finding(found: Found, paths: Paths, functions: FunctionsByName) -> dict[str, Any]:
    each = found.finding
    signatures = {
        x.place.code.signature if isinstance(x, CodeSamples) else None for x in found.rows
    }
    texts = {key: getattr(each, key) for key in ("name", "message", "evidence", "advice", "cause")}
    return {key: printable(words or "") for key, words in texts.items()} | {
        "isCompile": each.is_compile,
        "place": printable(place(each.file, each.line, None) or each.name),
        "index": functions.number_of(each.name, each.file, each.line),
        "line": each.line,
        "lines": each.lines,
        "signature": paths.signatures[signatures.pop() if len(signatures) == 1 else None],
    }
