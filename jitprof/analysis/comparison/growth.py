"""Time that has grown where no sample can show it: in waits, and in unrecorded children."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from jitprof.analysis.children import unrecorded_seconds
from jitprof.analysis.comparison.calls import rounds_in
from jitprof.analysis.comparison.result import Change
from jitprof.analysis.comparison.tallies import Tallies
from jitprof.model.profile import Profile
from jitprof.recording.info import number_in
from jitprof.recording.rounds import UNQUEUED_KEY

# Over a whole run. Less may be one slow read, or the rounding of the system's count to its ticks.
_LEAST_SECONDS = 0.05


def unsampled_growth(
    tallies: Tallies, total: Change, percent: float, gated_share: float
) -> Iterator[str]:
    """What to record so as to judge such time, if it has grown by over `percent`.

    A busy machine can lengthen both kinds, so neither is proof of a regression.
    """
    split, each = tallies.first_new, "a call" if tallies.is_per_call else "a run"
    least = _LEAST_SECONDS / fmean(tallies.units[split:])

    def means(seconds: Sequence[float]) -> tuple[float, float]:
        scaled = [time / units for time, units in zip(seconds, tallies.units, strict=True)]
        return fmean(scaled[:split]), fmean(scaled[split:])

    old, new = means([unrecorded_seconds(profile._runs) for profile in tallies.originals])
    is_notable = new >= gated_share * (new + total.new_seconds)
    if is_notable and new - old > max(least, percent / 100 * old):
        yield (
            "record the child processes, with --subprocesses if they run Python: their unrecorded"
            f" CPU time rose from {old:.3g} s to {new:.3g} s {each}"
        )

    drifts = [1.0] * split + [total.drift] * len(tallies.new)
    known = [x for x in map(_elapsed, tallies.originals, drifts) if x is not None]
    if len(known) == len(drifts):
        old, new = means(known)
        # What the samples may account for is judged by them.
        if new - old > max(least, percent / 100 * old, total.interval[1]):
            yield (
                'record both sides with mode="wall" or --mode wall: elapsed time rose from'
                f" {old:.3g} s to {new:.3g} s {each}, which is more than CPU time did"
            )


def _elapsed(profile: Profile, drift: float) -> float | None:
    """The time that its main thread ran or waited. None if unknown, or if waits were sampled."""
    if any(run.mode != "cpu" for run in profile._runs):
        return None
    if rounds := rounds_in(profile):
        return sum(each.cpu_ns / drift + each.waited_ns for each in rounds) * 1e-9
    stated = (number_in(run.info.get(UNQUEUED_KEY, "")) for run in profile._runs)
    return max((ns * 1e-9 for ns in stated if ns is not None), default=None)
