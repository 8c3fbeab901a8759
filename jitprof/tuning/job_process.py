"""Does the job that `children.py` has saved, where a crash or a hang costs only that job."""

import warnings
from pathlib import Path

from jitprof.tuning.workspace import load, save


def main(path: str) -> None:
    """Each answer that the job yields replaces the one before."""
    request = Path(path)
    job, arguments, keywords = load(request)
    warnings.simplefilter("ignore")
    for answer in job(request.parent, *arguments, **keywords):
        save(request.with_name("answer"), answer)
