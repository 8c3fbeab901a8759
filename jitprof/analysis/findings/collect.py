"""All the findings of a profile."""

from jitprof.analysis.findings.finding import Finding, Found
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.pools import launched_threads

# A thread that was left out would look like one that had no work.
_ABOUT_ALL_THREADS = ("unbalanced", "spinning")


def find_all(profile: Profile) -> list[Finding]:
    """The findings of an unfolded profile. Those with advice come first, the longest first."""
    return [each.finding for each in find_with_rows(profile)]


def find_with_rows(profile: Profile) -> list[Found]:
    """As `find_all`, with the samples of each."""
    found: list[Found] = []
    # The rules are slow to import, and a profile of plain Python needs none of them.
    if profile._code_samples or profile._tree.has(_may_have_findings):
        from jitprof.analysis.findings.sampled import sample_findings

        found += sample_findings(profile)
    if any(run.compiles for run in profile._runs):
        from jitprof.analysis.findings.compiles import compile_findings

        found += compile_findings(profile)
    found.sort(key=lambda each: (each.finding.advice is None, -each.finding.seconds))
    if profile._is_partial:
        found = [each for each in found if each.finding.kind not in _ABOUT_ALL_THREADS]
    return found


def advice_by_line(profile: Profile) -> dict[tuple[str | None, int | None], list[Finding]]:
    """The findings that have advice, by their file and line."""
    found: dict[tuple[str | None, int | None], list[Finding]] = {}
    for each in find_all(profile):
        if each.advice and each.file and each.line:
            found.setdefault((each.file, each.line), []).append(each)
    return found


def _may_have_findings(frame: Frame) -> bool:
    """Each finding is about generated code, a way into it, or one of its containers."""
    is_way_in = has_role(frame, FrameRole.DISPATCH) or launched_threads(frame) is not None
    return frame.kind == "jit" or is_way_in or has_role(frame, FrameRole.CONTAINER)
