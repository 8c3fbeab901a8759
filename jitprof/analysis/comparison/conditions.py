"""What makes two sets of runs unfit to compare."""

from collections import Counter
from collections.abc import Iterator, Sequence

from jitprof.analysis.children import is_child
from jitprof.analysis.comparison.calls import calls_in
from jitprof.analysis.notes import notes_on, unrecorded_execs
from jitprof.loading.foreign.imported import is_imported
from jitprof.model.profile import Profile, Run
from jitprof.recording.ending import ATTACHED_KEY, TIME_LIMIT_KEY, failure
from jitprof.recording.info import number_in
from jitprof.runtimes.lookup import runtimes

_BUSY_THREAD_SHARE = 0.05  # of the busiest thread's time
_FEW_SAMPLES = 100
_MUCH_UNSAMPLED_SHARE, _MUCH_UNSAMPLED_SECONDS = 0.1, 0.1


def _conditions(run: Run) -> dict[str, str | None]:
    packages = {each.name: each.compiler_package for each in runtimes() if each.compiler_package}
    versions = {"Python": "python", "jitprof": "jitprof", **packages}
    return {
        "the system": run.info.get("system"),
        "the architecture": run.info.get("architecture"),
        "the CPU": run.info.get("cpu"),
        **{f"the version of {name}": run.info.get(key) for name, key in versions.items()},
        "the mode": run.mode,
        "the clock": run.clock,
        "the rate": None if is_imported(run) else f"{run.rate} Hz",
    }


def warnings_on(old: Sequence[Profile], new: Sequence[Profile]) -> Iterator[str]:
    """Sentences on how the sides' conditions differ, and on what each side's data lacks."""
    sides = [[_conditions(run) for each in side for run in each._runs] for side in (old, new)]
    for subject in sides[0][0] if sides[0] else ():
        before, after = ({value for run in side if (value := run[subject])} for side in sides)
        if before and after and len(before | after) > 1:
            yield _difference(subject, before, after)
    if len({run.clock == "folded" for profile in (*old, *new) for run in profile._runs}) > 1:
        yield (
            "folded stacks may lack the files and kinds by which functions match, so one function"
            " may show as both gone and new; export the other runs as folded too"
        )
    if _mixes_calls_and_runs(old, new):
        yield "only some of the runs counted their calls, so times are per run"
    before, after = ({str(_busy_threads(profile)) for profile in side} for side in (old, new))
    if before != after:
        yield _difference("the number of busy threads", before, after)
    for name, side in (("old", old), ("new", new)):
        if (samples := sum(profile.samples for profile in side)) < _FEW_SAMPLES:
            yield f"{name}: too few samples ({samples}) to show any but a very large change"
        yield from dict.fromkeys(f"{name}: {note}" for each in side for note in notes_on(each))


def incomparable(old: Sequence[Profile], new: Sequence[Profile]) -> Iterator[str]:
    """What to fix before any change in time can be attributed to the code."""
    if _mixes_calls_and_runs(old, new):
        yield "record both sides as benchmarks, or neither: only some runs counted their calls"
    if len({run.mode for profile in (*old, *new) for run in profile._runs}) > 1:
        yield "record both sides in the same mode"
    yield from _partial_runs(old)


def missing_time(old: Sequence[Profile], new: Sequence[Profile]) -> Iterator[str]:
    """What to fix before the new runs can pass: a regression may be in the time that they lack."""
    yield from _partial_runs(new)
    # A program may expect some children to fail, so only more failures than before count.
    expected = max(len(_failed_children(profile)) for profile in old)
    for profile in new:
        if len(failed := _failed_children(profile)) > expected:
            yield f"fix the child that wrote {failed[-1]}, so its work may be cut short"
        much = max(_MUCH_UNSAMPLED_SECONDS, _MUCH_UNSAMPLED_SHARE * profile.seconds)
        if profile.unsampled_seconds > much:
            yield (
                f"{profile.unsampled_seconds:.1f} s of {profile._runs[0].path} are unsampled;"
                " `jitprof report` shows why"
            )


def _failed_children(profile: Profile) -> list[str]:
    """The path of each and how it failed. Those that were killed are left out, as pools do that."""
    children = filter(is_child, profile._runs)
    return [f"{run.path}: it {how}" for run in children if (how := failure(run.info, True))]


def _partial_runs(side: Sequence[Profile]) -> Iterator[str]:
    for run in (run for profile in side for run in unrecorded_execs(profile)):
        yield f"record the program that {run.path} goes on to, by itself or with --subprocesses"
    for runs in (profile._runs for profile in side if profile._runs):
        # Only the parent must have ended well, since a pool may kill its workers.
        parent = min(runs, key=lambda run: (is_child(run), run.started))
        limit_ns = number_in(parent.info.get(TIME_LIMIT_KEY, ""))
        if damaged := [run for run in runs if run.damaged_parts]:
            yield f"record {damaged[0].path} again: it is damaged"
        elif ATTACHED_KEY in parent.info or (limit_ns and parent.duration >= limit_ns * 1e-9):
            cause = "`attach`" if ATTACHED_KEY in parent.info else "-d"
            yield (
                f"record a whole run or a benchmark: {parent.path} is cut short by {cause}, so"
                " slower code only gets less work done in it"
            )
        elif how := failure(parent.info, parent.finished):
            yield f"record {parent.path} again: the program {how}, so its work may be cut short"


def _mixes_calls_and_runs(old: Sequence[Profile], new: Sequence[Profile]) -> bool:
    return len({bool(calls_in(profile)) for profile in (*old, *new)}) > 1


def _difference(subject: str, old: set[str], new: set[str]) -> str:
    return f"{subject} differs: {', '.join(sorted(old))} before; {', '.join(sorted(new))} after"


def _busy_threads(profile: Profile) -> int:
    seconds: Counter[object] = Counter()
    for stack in profile.stacks:
        if not profile._is_wait(stack):
            seconds[stack._process, stack.thread_id] += round(stack.seconds * 1e9)
    least = _BUSY_THREAD_SHARE * max(seconds.values(), default=0)
    return sum(each >= least for each in seconds.values())
