"""A script that prints the summary of a run: `summarize.py RECORDING FOLDER SYS_PATH...`."""

import contextlib
import os
import sys
from pathlib import Path


def _summarize(recording: str, folder: str, *sys_path: str) -> int:
    if not os.path.isfile(recording):
        return 0  # The program removed it, and stopping the recording has said so.

    sys.path[:] = [str(Path(__file__).parents[3])]
    from jitprof.commands import main

    sys.path[:] = sys_path
    # The next command is to be typed where the run began, so name the file from there.
    with contextlib.suppress(OSError, ValueError):
        os.chdir(folder)
        recording = str(Path(recording).relative_to(folder))
    return main(["report", f"./{recording}" if recording.startswith("-") else recording])


if __name__ == "__main__":
    sys.exit(_summarize(*sys.argv[1:]))
