"""What a reader must know of child processes: which are included, and how much is missing."""

from collections.abc import Iterable, Iterator, Sequence

from jitprof.base.wording import counted
from jitprof.model.profile import Profile, Run
from jitprof.recording.family import CHILDREN_CPU_KEY, CPU_BEFORE_KEY, FAMILY_KEY, PROCESS_CPU_KEY
from jitprof.recording.info import number_in

_NOTABLE_SECONDS, _NOTABLE_SHARE = 0.1, 0.1


def is_child(run: Run) -> bool:
    """Whether it was recorded because its parent process was."""
    return CPU_BEFORE_KEY in run.info


def children_seconds(runs: Iterable[Run]) -> float:
    """The CPU time that the system counted for these processes' descendants."""
    return sum(_seconds(run, CHILDREN_CPU_KEY) for run in runs)


def unrecorded_seconds(runs: Sequence[Run]) -> float:
    """The CPU time of these processes' descendants, less that of the ones that are among them."""
    return max(0.0, children_seconds(runs) - _recorded_seconds(runs))


def notes_on_children(profile: Profile) -> Iterator[str]:
    """Which children's recordings are included, and how much of their time is missing."""
    runs = profile._runs
    if included := sum(not run.is_named for run in runs):
        yield (
            f"this includes {counted(included, 'recording')} of the run's child processes;"
            " --pid selects one process"
        )
    if profile._selection and list(profile._selection.flags()):
        return  # the system's count is of the whole run
    least = max(_NOTABLE_SECONDS, _NOTABLE_SHARE * sum(run.cpu_seconds for run in runs))
    if (seconds := children_seconds(run for run in runs if FAMILY_KEY not in run.info)) >= least:
        yield (
            f"child processes took {seconds:.2f} s of CPU time, which is not in this profile;"
            " `jitprof run --subprocesses` records those that run Python"
        )
    families = [run for run in runs if FAMILY_KEY in run.info]
    missing = unrecorded_seconds(families)
    if missing >= max(least, _NOTABLE_SHARE * _recorded_seconds(families)):
        yield (
            f"child processes took {missing:.2f} s more CPU time than is recorded: they ran other"
            " programs than this Python, ended before their first sample, or their recordings are"
            " not beside the first"
        )


def _recorded_seconds(runs: Sequence[Run]) -> float:
    """All that the recorded children took, with their start-up, their recorder and their exit."""
    roots = {run.info.get(FAMILY_KEY): run.pid for run in runs if CHILDREN_CPU_KEY in run.info}
    roots.pop(None, None)
    taken: dict[tuple[str | None, int], float] = {}
    for run in runs:
        family = run.info.get(FAMILY_KEY)
        if roots.get(family, run.pid) != run.pid:
            # A process's clock runs on through all its recordings. A killed one lacks the last.
            so_far = taken.get((family, run.pid), 0.0)
            at_stop = _seconds(run, CPU_BEFORE_KEY) + run.cpu_seconds
            taken[family, run.pid] = max(so_far, at_stop, _seconds(run, PROCESS_CPU_KEY))
    return sum(taken.values())


def _seconds(run: Run, key: str) -> float:
    return (number_in(run.info.get(key, "")) or 0) * 1e-9
