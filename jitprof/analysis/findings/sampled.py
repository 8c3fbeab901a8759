"""The findings that samples give."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from jitprof.analysis.findings.allocation import allocation_findings
from jitprof.analysis.findings.containers import container_findings
from jitprof.analysis.findings.evidence import Evidence
from jitprof.analysis.findings.finding import Found
from jitprof.analysis.findings.loops import loop_findings
from jitprof.analysis.findings.math_calls import math_findings
from jitprof.analysis.findings.parallel import parallel_findings
from jitprof.analysis.findings.python_boundary import boundary_findings
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import CodeSamples

# The earlier ones claim their samples first.
_FINDERS = (
    container_findings,
    math_findings,
    allocation_findings,
    loop_findings,
    boundary_findings,
    parallel_findings,
)


def sample_findings(profile: Profile) -> Iterator[Found]:
    """Those of an unfolded profile, one for each line and cause."""
    evidence = Evidence(profile)
    found = _merged(each for finder in _FINDERS for each in finder(profile, evidence))
    return _with_signatures(found, profile)


def _merged(found: Iterable[Found]) -> list[Found]:
    """One line may be in several pieces of code: a signature each, or serial and parallel."""
    merged: dict[object, Found] = {}
    for each, rows, _ in found:
        key = each.file or each.name, each.line, each.cause or each.message, each.advice
        if key in merged:
            same, earlier, _ = merged[key]
            lines, rows = tuple(sorted({*same.lines, *each.lines})), [*earlier, *rows]
            seconds, share = same.seconds + each.seconds, same.share + each.share
            each = replace(same, seconds=seconds, share=share, lines=lines)
        merged[key] = Found(each, rows)
    return list(merged.values())


def _with_signatures(found: Iterable[Found], profile: Profile) -> Iterator[Found]:
    """Where a function ran in several signatures, a message says which ones its share is of."""
    sampled = defaultdict[str, set[str | None]](set)
    for code in {each.place.code for each in profile._code_samples}:
        sampled[code.name].add(code.signature)
    for each in found:
        codes = {row.place.code for row in each.rows if isinstance(row, CodeSamples)}
        own = {code.signature for code in codes}
        if all(own) and any(len(sampled[code.name]) > 1 for code in codes):
            which = f"{len(own)} signatures" if len(own) > 1 else own.pop()
            message = f"{each.finding.message}, for {which}"
            each = each._replace(finding=replace(each.finding, message=message))
        yield each
