"""The findings that still hold when only some threads were loaded."""

from dataclasses import replace

from jitprof.analysis.options import Options
from jitprof.model.profile import Profile
from jitprof.reports.views.findings import Findings, findings

# A thread that was left out would look like one that had no work.
_ABOUT_ALL_THREADS = ("unbalanced", "spinning")


def findings_of_selection(profile: Profile, options: Options) -> Findings:
    if not profile._lacks_threads:
        return findings(profile, options)
    report = findings(profile, replace(options, limit=None))
    sound = [each for each in report.findings if each.kind not in _ABOUT_ALL_THREADS]
    shown = sound[: options.limit]
    return replace(report, findings=shown, omitted=len(sound) - len(shown))
