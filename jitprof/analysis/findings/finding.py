"""What a finding is, and how much of the time it must have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jitprof.model.sampled_code import CodeSamples
from jitprof.model.stacks import Stack
from jitprof.recording.compiles import Compile

LEAST_SHARE = 0.1

Cause = Literal[
    "strided_access",
    "noncontiguous",
    "wraparound",
    "reduction_order",
    "division_check",
    "bounds_check",
    "recurrence",
    "aliasing",
    "short_loop",
    "math_call",
    "temporary_arrays",
    "typed_container",
    "subnormal",
    "imbalance",
    "false_sharing",
    "oversubscription",
    "cache_miss",
    "recompile",
]


@dataclass(frozen=True)
class Finding:
    """One cause of slowness at one line. Its fields are the JSON of the findings view."""

    kind: str
    seconds: float
    share: float
    """Of the running time, or for "compile" of all the time."""
    name: str
    file: str | None
    line: int | None
    message: str
    advice: str | None
    cause: Cause | None = None
    evidence: str | None = None
    """What shows the cause, or why none could be found."""
    lines: tuple[int, ...] = ()
    """Those of its function on which its time was spent, in order."""

    @property
    def is_compile(self) -> bool:
        return self.kind == "compile"


class Found(NamedTuple):
    """A finding, with the samples or compiles that it is about."""

    finding: Finding
    rows: Sequence[Stack | CodeSamples] = ()
    compiles: Sequence[Compile] = ()
