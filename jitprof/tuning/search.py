"""Choosing which rewrites of one kernel to try, and which to keep."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import cast

from jitprof.tuning.bench import Bench
from jitprof.tuning.draft import Draft
from jitprof.tuning.drafts import rewritten
from jitprof.tuning.result import Trial, Verdict
from jitprof.tuning.rewrites import CACHE, FOR_VECTORS, PRANGE, REWRITES, Rewrite

# Where code lies in memory changes its speed by a few per cent, which no repeat averages out.
_LEAST_GAIN = 1.1
_MOST_TRIALS = 16
_USUAL_BUDGET_SECONDS = 45
# Each start is timed once, and the first also pays for writing the cache.
_LEAST_SAVED_SECONDS = 0.1

Choice = frozenset[Rewrite]


class Search:
    """Tries what the causes suggest, alone and together, and then what helps many loops."""

    def __init__(
        self, bench: Bench, drafts: Sequence[Draft], progress: Callable[[str], None]
    ) -> None:
        self._bench, self._drafts, self._progress = bench, drafts, progress
        self.trials: dict[Choice, Trial] = {}
        self.best: Choice = frozenset()
        self._end = (
            time.monotonic() + max(_USUAL_BUDGET_SECONDS, 12 * bench.seconds) - bench.seconds
        )

    def run(self, causes: Collection[str | None]) -> None:
        suggested = [each for each in REWRITES if set(each.causes) & set(causes)]
        for each in suggested:
            self._consider({each})
        alone = {
            x: trial.gain or 0 for x in suggested if (trial := self.trials.get(frozenset([x])))
        }
        for each in sorted(alone, key=lambda each: -alone[each]):
            if not (self.trials[frozenset([each])].problem or self._has_alternative(each)):
                self._consider({*self.best, each})
        # What is slow can change once the first cause is gone.
        for each in (x for x in REWRITES if x.is_usual and x not in suggested):
            if not self._has_alternative(each):
                self._consider({*self.best, each})
        self._add_together(FOR_VECTORS)
        self._prune()
        self._consider({*self.best, PRANGE})

    def add_cache(self) -> None:
        """Keeps `cache=True` if a second process loads the kernel, and so starts sooner."""
        choice = self.best | {CACHE}
        if not (drafts := self._rewritten(choice)):
            return
        self._progress(CACHE.name)
        definitions = [each.definition for each in drafts]
        first, second = (
            self._bench.measure(definitions, is_timed=False, is_cached=True) for _ in "12"
        )
        gain = (
            first.first_call_seconds / second.first_call_seconds if second.is_from_cache else None
        )
        problem = second.problem or (None if gain else "Numba cannot cache it")
        saved = first.first_call_seconds - second.first_call_seconds
        is_faster = gain and gain > _LEAST_GAIN and saved > _LEAST_SAVED_SECONDS
        verdict = second.verdict or ("faster" if is_faster else "no gain")
        names = [f"{CACHE.name}, for the first call"]
        self.trials[choice] = Trial(
            names, cast(Verdict, verdict), gain, None, problem, _assumptions(drafts)
        )
        self.best = choice if verdict == "faster" else self.best

    def gain(self, choice: Choice) -> float:
        """Of a steady call; 1 for the original."""
        trial = self.trials.get(choice - {CACHE})
        return trial.gain if trial and trial.gain else 1.0

    def _rewritten(self, choice: Collection[Rewrite]) -> list[Draft] | None:
        """A fault in a rewrite costs only the trials that have it."""
        try:
            return rewritten(self._drafts, choice)
        except Exception as error:
            problem, choice = f"jitprof could not write it: {error!r}", frozenset(choice)
            self.trials[choice] = Trial(names_of(choice), "failed", None, None, problem, ())
            return None

    def _has_alternative(self, rewrite: Rewrite) -> bool:
        return bool(rewrite.replaces) and any(
            each.replaces == rewrite.replaces for each in self.best
        )

    def _add_together(self, rewrites: Iterable[Rewrite]) -> None:
        """If they are wrong together, each goes alone."""
        added = [x for x in rewrites if x not in self.best and self._rewritten({*self.best, x})]
        together = self._consider({*self.best, *added})
        for each in added if together and together.problem and len(added) > 1 else ():
            self._consider({*self.best, each})

    def _prune(self) -> None:
        """Each rewrite brings assumptions, so one that adds little is taken out again."""
        reached = self.gain(self.best)
        for each in reversed(REWRITES):
            fewer = self.best - {each}
            trial = self._trial(fewer) if fewer != self.best else None
            if trial and trial.verdict == "faster" and self.gain(fewer) * _LEAST_GAIN > reached:
                self.best = fewer

    def _consider(self, rewrites: Iterable[Rewrite]) -> Trial | None:
        """They become the best if they beat it. More rewrites have to beat it clearly."""
        trial = self._trial(choice := frozenset(rewrites))
        if trial and trial.gain and trial.verdict == "faster":
            is_more = len(choice) > len(self.best) > 0
            gain = (
                min(trial.gain / _LEAST_GAIN, trial.gain - (trial.margin or 0))
                if is_more
                else trial.gain
            )
            self.best = choice if gain > self.gain(self.best) else self.best
        return trial

    def _trial(self, choice: Choice) -> Trial | None:
        is_spent = len(self.trials) >= _MOST_TRIALS or time.monotonic() > self._end
        if (
            choice in self.trials
            or not choice
            or is_spent
            or not (drafts := self._rewritten(choice))
        ):
            return self.trials.get(choice)
        names = names_of(choice)
        self._progress(" + ".join(names))
        checks_bounds = any(each.needs_bounds_check for each in drafts)
        found = self._bench.measure(
            [each.definition for each in drafts], checks_bounds=checks_bounds
        )
        gain, margin = found.gain or 0, found.margin or 0
        is_faster = gain > _LEAST_GAIN and gain - margin > (1 + _LEAST_GAIN) / 2
        verdict = cast(Verdict, found.verdict or ("faster" if is_faster else "no gain"))
        problem, assumptions = found.problem or None, _assumptions(drafts)
        trial = Trial(names, verdict, found.gain, found.margin, problem, assumptions)
        return self.trials.setdefault(choice, trial)


def names_of(choice: Choice) -> list[str]:
    """In the order in which they are applied."""
    return [each.name for each in REWRITES if each in choice]


def _assumptions(drafts: Iterable[Draft]) -> list[str]:
    return list(dict.fromkeys(each for draft in drafts for each in draft.assumptions))
