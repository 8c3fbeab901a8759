"""Starting the processes that run a program, a survey or a trial."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jitprof.errors import UsageError
from jitprof.tuning.subject import Subject
from jitprof.tuning.workspace import load, save

_JOB = """
import sys
sys.path[:] = sys.argv[2:]
from jitprof.tuning.job_process import main
main(sys.argv[1])
"""


class Setting(NamedTuple):
    """What a child needs to import and to run a kernel as its program did."""

    search_path: Sequence[str]
    environment: Mapping[str, str]


class Ending(NamedTuple):
    """How a child ended without an answer."""

    verdict: str
    problem: str


class Program(NamedTuple):
    """One run of a program."""

    subjects: list[Subject]
    seconds: float
    setting: Setting
    status: int


def run_program(
    words: Sequence[str], folder: Path, keeps_stdout: bool, recording: Path | None = None
) -> Program:
    """`words` are what would follow `python`. It prints to stderr unless it `keeps_stdout`."""
    saved = folder / "program"
    command = [sys.executable, "-P", "-m", "jitprof.tuning.program_process"]
    command += str(saved), str(recording or ""), *words
    status = subprocess.run(command, stdout=None if keeps_stdout else sys.stderr).returncode
    if not saved.exists():
        how = _how_it_ended(status) if status else "by os._exit or an exec"
        raise UsageError(f"the program ended {how}, before its kernels' calls could be saved")
    subjects, seconds, *setting = load(saved)
    saved.unlink()
    return Program(subjects, seconds, Setting(*setting), status)


def run_job(
    folder: Path,
    setting: Setting,
    seconds: float,
    job: Callable[..., Iterator[object]],
    *arguments: Any,
    **keywords: Any,
) -> Any:
    """The last answer that `job` yields in a child within so many seconds, or else an `Ending`."""
    request, answer, output = (folder / name for name in ("request", "answer", "output"))
    save(request, (job, arguments, keywords))
    answer.unlink(missing_ok=True)
    environment = dict(setting.environment)
    # Trials must stay out of the user's cache. By default, entries go beside their source here.
    if "NUMBA_CACHE_DIR" in environment:
        environment["NUMBA_CACHE_DIR"] = str(folder / "cache")
    search_path = [*map(str, setting.search_path), str(Path(__file__).parents[2])]
    try:
        with output.open("wb") as log:
            status = subprocess.run(
                [sys.executable, "-P", "-c", _JOB, str(request), *search_path],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                timeout=seconds,
            ).returncode
        last = output.read_text(errors="replace").strip().rpartition("\n")[2]
        ending = Ending(
            "crashed", f"its process ended {_how_it_ended(status)}{last and ': '}{last}"
        )
    except subprocess.TimeoutExpired:
        ending = Ending("timed out", f"it had not finished after {seconds:.0f} s")
    return load(answer) if answer.exists() else ending


def own_setting() -> Setting:
    """That of this process."""
    return Setting(list(map(os.path.abspath, sys.path)), dict(os.environ))


def _how_it_ended(status: int) -> str:
    return f"by {signal.Signals(-status).name}" if -32 < status < 0 else f"with status {status}"
