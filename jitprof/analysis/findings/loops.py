"""Hot inner loops, each with the first cause for which there is evidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from jitprof.analysis.findings import memory_causes, vector_causes
from jitprof.analysis.findings.evidence import Diagnosis, Evidence
from jitprof.analysis.findings.finding import Found
from jitprof.analysis.findings.hot_loops import HotLoop, hot_loops
from jitprof.machine.loops import Loop
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import Code
from jitprof.recording.modules import with_callees
from jitprof.runtimes.llvm.replay import Verdict, replay
from jitprof.runtimes.lookup import runtime_of_code

# Vectorizing cures none of these, so they need no replay, and come first.
_BEFORE_REPLAY = (
    memory_causes.subnormal,
    memory_causes.false_sharing,
    memory_causes.long_stride,
    vector_causes.short_loop,
    vector_causes.recurrence,
)


def loop_findings(profile: Profile, evidence: Evidence) -> Iterator[Found]:
    """Those of the kinds "scalar_loop" and "vector_loop"."""
    diagnoses: dict[HotLoop, Diagnosis | None] = {}
    undiagnosed: defaultdict[Code, list[HotLoop]] = defaultdict(list)
    for hot in hot_loops(evidence):
        found = (rule(hot) for rule in (_BEFORE_REPLAY if hot.origin else ()))
        diagnoses[hot] = next(filter(None, found), None)
        if hot.origin and not diagnoses[hot] and vector_causes.may_be_held_back(hot):
            undiagnosed[hot.code].append(hot)
    for code, loops in undiagnosed.items():
        diagnoses |= zip(loops, _with_replay(code, loops), strict=True)
    for hot, diagnosis in diagnoses.items():
        kind = "vector_loop" if hot.main.vector_bits else "scalar_loop"
        yield evidence.finding(kind, hot.rows, diagnosis or _plain(hot, None))


def _with_replay(code: Code, loops: Sequence[HotLoop]) -> Iterator[Diagnosis]:
    runtime = runtime_of_code(code)
    answer: Sequence[Verdict] | str = "its compiler records no IR"
    if runtime and runtime.ir_edits:
        # A function that is still called was not inlined, and would only take time.
        modules = with_callees(code.modules, code.symbol or "", code.references.values())
        answer = replay(modules, runtime.ir_edits, [each.line_numbers for each in loops])
    for at, hot in enumerate(loops):
        verdict = None if isinstance(answer, str) else answer[at]
        remarks = " ".join(vector_causes.remarks_on(verdict))
        yield (
            (verdict and vector_causes.obstacles(hot, verdict))
            or memory_causes.noncontiguous(hot)
            or memory_causes.short_stride(hot)
            or vector_causes.unused_version(hot)
            or (verdict and vector_causes.refused_overlap(hot, verdict))
            or vector_causes.index_checks(hot)
            or _plain(hot, remarks if verdict else f"LLVM was not asked why, since {answer}.")
        )


def _plain(hot: HotLoop, evidence: str | None) -> Diagnosis:
    return Diagnosis(None, hot.site, _width(hot.main), evidence or None)


def _width(loop: Loop) -> str:
    if not loop.vector_bits:
        return "a loop runs scalar"
    kind, more = ("scalable", " or more") if loop.is_scalable else (f"{loop.vector_bits}-bit", "")
    lanes = f", {loop.lanes}{more} elements at a time" if loop.lanes else ""
    return f"a loop runs on {kind} vectors{lanes}"
