"""What a reader must know of child processes: which are included, and how much is missing."""

from collections.abc import Iterable, Iterator

from jitprof.model import Profile, Run
from jitprof.recording.family import CHILDREN_CPU_KEY, FAMILY_KEY
from jitprof.reports.layout import counted

_NOTABLE_SECONDS, _NOTABLE_SHARE = 0.1, 0.1
# A followed child is not recorded while Python starts, nor while its recording is finished.
_USUAL_SECONDS_UNRECORDED = 0.5
_MOST_DIGITS = 20


def children_seconds(runs: Iterable[Run]) -> float:
    """The CPU time that the system counted for these processes' descendants."""
    texts = (run.info.get(CHILDREN_CPU_KEY, "") for run in runs)
    return sum(int(text) for text in texts if text.isdecimal() and len(text) <= _MOST_DIGITS) * 1e-9


def notes_on_children(profile: Profile) -> Iterator[str]:
    """Sentences for `notes_on`."""
    runs = profile._runs
    if brought := sum(not run.is_named for run in runs):
        yield (
            f"this includes {counted(brought, 'recording')} of the run's child processes;"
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
    roots = {run.info.get(FAMILY_KEY): run for run in runs if CHILDREN_CPU_KEY in run.info}
    roots.pop(None, None)
    followed = [
        run.cpu_seconds
        for run in runs
        if (root := roots.get(run.info.get(FAMILY_KEY))) and run.pid != root.pid
    ]
    missing = children_seconds(roots.values()) - sum(followed)
    if missing >= least + _USUAL_SECONDS_UNRECORDED * len(followed):
        yield (
            f"child processes took {missing:.2f} s more CPU time than is recorded: they ran other"
            " programs than this Python, or their recordings are not beside the first"
        )
