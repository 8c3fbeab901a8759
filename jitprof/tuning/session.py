"""Tuning some of a program's kernels, so that one patch is right for all of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from jitprof.tuning.bench import Bench
from jitprof.tuning.children import Setting
from jitprof.tuning.definitions import Definition, UntunableError
from jitprof.tuning.draft import Draft
from jitprof.tuning.drafts import first_drafts, rewritten
from jitprof.tuning.patch import patch_of
from jitprof.tuning.result import Tuning
from jitprof.tuning.search import Search, names_of
from jitprof.tuning.subject import Subject

_LEAST_COMPILE_SECONDS, _LEAST_COMPILE_SHARE = 0.25, 0.1

Changes = dict[tuple[str, int], tuple[Definition, Draft]]


class Session:
    """`subjects` are all the kernels that the program called."""

    def __init__(
        self,
        subjects: Sequence[Subject],
        folder: Path,
        setting: Setting,
        tolerance: float | None,
        progress: Callable[[str], None],
    ) -> None:
        self._subjects, self._progress = subjects, progress
        self._bench = cache(lambda at: Bench(subjects[at], folder / str(at), setting, tolerance))
        self._changes: Changes = {}

    @property
    def patch(self) -> str:
        """Of all the kernels tuned so far."""
        return patch_of(self._changes.values())

    def tune(
        self, at: int, only: str | None = None, program_seconds: float | None = None
    ) -> Tuning:
        """The subject at this position. With `only`, just the function of that name is changed.

        `cache=True` is tried only if the program's time is given.
        """
        subject = self._subjects[at]
        tuning = Tuning(subject.name, subject.file, subject.first_line, left_alone=subject.obstacle)
        if subject.obstacle:
            return tuning
        self._progress(f"{subject.name}: profiling")
        bench = self._bench(at)
        if isinstance(survey := bench.survey, str):
            return replace(tuning, left_alone=survey)
        drafts = first_drafts(subject, survey, self._editable(subject, only))
        search = Search(
            bench, drafts, lambda step: self._progress(f"{subject.name}: trying {step}")
        )
        search.run([each.cause for each in survey.findings])
        least = max(_LEAST_COMPILE_SECONDS, _LEAST_COMPILE_SHARE * (program_seconds or 0))
        is_new = subject.definitions[0].place not in self._changes
        if program_seconds and subject.is_cacheable and is_new and survey.compile_seconds >= least:
            search.add_cache()
        tuning = replace(
            tuning,
            seconds=survey.seconds,
            findings=survey.findings,
            trials=list(search.trials.values()),
        )
        if not search.best:
            return tuning
        pairs = zip(drafts, rewritten(drafts, search.best) or (), strict=True)
        changes = {
            old.definition.place: (old.definition, new) for old, new in pairs if new is not old
        }
        try:
            self._check_other_callers(at, changes)
            patch = patch_of(changes.values())
        except UntunableError as error:
            return replace(tuning, left_alone=str(error))
        self._changes |= changes
        assumptions = search.trials[search.best].assumptions
        gain = search.gain(search.best)
        return replace(
            tuning,
            rewrites=names_of(search.best),
            speedup=gain,
            assumptions=assumptions,
            patch=patch,
        )

    def _editable(self, subject: Subject, only: str | None) -> set[int]:
        """A text that is compiled twice, with other values, would have to suit both."""
        places = Counter(each.place for each in subject.definitions)
        return {
            at
            for at, each in enumerate(subject.definitions)
            if places[each.place] == 1 and each.place not in self._changes
            if only is None or has_name(each.name, only) or has_name(subject.name, only)
        }

    def _check_other_callers(self, own: int, changes: Changes) -> None:
        """Raises `UntunableError` unless every kernel that the whole patch touches still agrees."""
        everything = self._changes | changes
        for at, subject in enumerate(self._subjects):
            places = {each.place for each in subject.definitions}
            is_checked = at == own and places.isdisjoint(self._changes)
            if is_checked or places.isdisjoint(changes):
                continue
            self._progress(f"{subject.name}: checking that it still agrees")
            problem = subject.obstacle or self._bench(at).survey
            if not isinstance(problem, str):
                definitions = [_changed(each, everything) for each in subject.definitions]
                problem = (
                    self._bench(at).measure(definitions, checks_bounds=True, is_timed=False).problem
                )
            if problem:
                raise UntunableError(
                    f"the best rewrite is not sure to suit {subject.name} too: {problem}"
                )


def has_name(qualified: str, wanted: str) -> bool:
    """Whether `wanted` is a function's whole name, or its last part."""
    return wanted in (qualified, qualified.rpartition(".")[2])


def _changed(definition: Definition, changes: Changes) -> Definition:
    if definition.place not in changes:
        return definition
    new = changes[definition.place][1].definition
    return replace(
        definition,
        text=new.text,
        options=new.options,
        signatures=new.signatures,
        meanings=new.meanings,
    )
