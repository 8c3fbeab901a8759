"""One kernel's survey and trials, as the parent sees them."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jitprof.tuning.children import Ending, Setting, run_job
from jitprof.tuning.subject import Subject
from jitprof.tuning.survey import Survey, survey
from jitprof.tuning.trial import Measurement, trial
from jitprof.tuning.workspace import save

_SURVEY_LIMIT_SECONDS = 600


class Bench:
    """A folder in which children survey one kernel, and check rewrites of it."""

    def __init__(
        self, subject: Subject, folder: Path, setting: Setting, tolerance: float | None
    ) -> None:
        self.subject, self._folder, self._setting, self._tolerance = (
            subject,
            folder,
            setting,
            tolerance,
        )
        folder.mkdir()
        save(folder / "subject", subject)
        began = time.monotonic()
        limit = _SURVEY_LIMIT_SECONDS if subject.seconds > 1 else 60 + 60 * len(subject.definitions)
        answer = run_job(folder, setting, limit + 20 * subject.seconds, survey, tolerance)
        self.survey: Survey | str = (
            f"a copy of it failed: {answer.problem}" if isinstance(answer, Ending) else answer
        )
        """Or why it cannot be tuned."""
        self.seconds = time.monotonic() - began

    @property
    def time_limit(self) -> float:
        """Of a trial, which compiles up to three times and makes the calls that the survey made."""
        return 20 + 6 * self.seconds

    def measure(self, definitions: Sequence[Any], **keywords: bool) -> Measurement:
        """`keywords` are those of `trial`."""
        limit = self.time_limit
        answer = run_job(
            self._folder, self._setting, limit, trial, self._tolerance, definitions, **keywords
        )
        return Measurement(*answer)
