"""Reports on a run: `summarize.py summary,open RECORDING FOLDER SYS_PATH...`."""

import contextlib
import os
import sys
from pathlib import Path


def _summarize(tasks: str, recording: str, folder: str, *sys_path: str) -> int:
    if not os.path.isfile(recording):
        return 0  # The program removed it, and stopping the recording has said so.

    sys.path[:] = [str(Path(__file__).parents[3])]
    from jitprof.commands.dispatch import status_of

    sys.path[:] = sys_path
    # The next command is to be typed where the run began, so name the file from there.
    with contextlib.suppress(OSError, ValueError):
        os.chdir(folder)
        recording = str(Path(recording).relative_to(folder))
    return status_of(lambda: _report(tasks.split(","), recording))


def _report(tasks: list[str], recording: str) -> None:
    from jitprof.analysis.options import Options
    from jitprof.commands.output import show
    from jitprof.commands.progress import working_on
    from jitprof.loading.load import load
    from jitprof.reports.views.summary import summary

    with working_on("Reading the recording"):
        path = f"./{recording}" if recording.startswith("-") else recording
        profile = load(path)
    if "summary" in tasks:
        show(summary(profile, Options()))
    if "open" in tasks:
        from jitprof.commands.launch.open_report import open_report

        open_report(profile, recording)


if __name__ == "__main__":
    sys.exit(_summarize(*sys.argv[1:]))
