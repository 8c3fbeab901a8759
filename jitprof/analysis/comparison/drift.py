"""Separating a change in the code from a change in the machine's speed.

The machine's speed comes from fixed reference work, never from the code under test. Work that is
bound by latency follows the CPU's frequency. Work that is bound by throughput, or interpreted,
also slows under contention: when others use the core's units or its branch predictors. A function
lies between the two by its sensitivity, which is fitted to how it moved from round to round.
Contention counts from the least contended rounds of all runs, so one sensitivity fits them all.
"""

import math
from collections.abc import Sequence
from operator import truediv
from statistics import covariance, fmean, variance
from typing import NamedTuple

from jitprof.analysis.comparison.calls import FEWEST_ROUNDS, rounds_in
from jitprof.analysis.comparison.intervals import (
    Measure,
    Series,
    Z,
    margin_by_spread,
    mean,
    student,
    total,
)
from jitprof.loading.foreign.imported import is_imported
from jitprof.model.profile import Profile
from jitprof.recording.rounds import Round

# Before any evidence, compiled code's sensitivity is anywhere from 0 to 1. Python's is near 1.
_USUAL_SENSITIVITY, _USUAL_IN_INTERPRETER = 0.5, 0.9
_USUAL_VARIANCE, _VARIANCE_IN_INTERPRETER = 1 / 12, 1 / 25
_HIGHEST_SENSITIVITY = 1.5
# A thread that shares its CPU comes back to cold caches, which the reference work is too short to
# show. This is the usual contention of a thread that is nearly always off the CPU.
_COLD_CACHES, _COLD_IN_INTERPRETER = 0.04, 0.12
# Contention that moves less than this is only the error of the reference times.
_LEAST_MOVEMENT = 0.02
_LEAST_SLOPE_ERROR = 0.05

# Allowances, as margins and as shares of the time, for what the recordings cannot show.
_OTHER_PROCESS = 0.04  # each process has its code and data at other addresses
_UNMEASURED_MACHINE, _UNMEASURED_INTERPRETER = 0.1, 0.2
_OTHER_CPU = 0.5
_COSTLIEST_SAMPLE_SECONDS = 50e-6


class Estimate(NamedTuple):
    old: float
    new: float
    drift: float
    """How many times as long the machine needs for the same work in the new runs."""
    margin: float
    """Of `new / drift - old`."""
    least_margin: float
    """What would remain of it, however long these runs were."""


class _Slowness(NamedTuple):
    """How many times as long each kind of reference work took as it does at best."""

    latency: float = 1.0
    throughput: float = 1.0
    interpreter: float = 1.0
    off_cpu: float = 0.0
    """The share of the time that the calling thread was not running, less the least share."""


class _Response(NamedTuple):
    """How a function's or line's time follows that of the reference work."""

    running: float
    """The share of its time that is not spent waiting."""
    interpreted: float
    """The share of that which is spent in the interpreter."""
    sensitivity: float = 0.0
    sensitivity_error: float = 0.0

    def by_kind(self, compiled: float, interpreted: float) -> float:
        return compiled + self.interpreted * (interpreted - compiled)

    def contention(self, machine: _Slowness) -> float:
        """How much more than the clock's frequency says it would slow, at a sensitivity of 1."""
        interpreter = machine.interpreter / machine.latency - 1
        # The Python loop is the steadier measure of a shared core, but other things slow it too.
        shared_core = min(interpreter, 2 * (machine.throughput / machine.latency - 1))
        cold = self.by_kind(_COLD_CACHES, _COLD_IN_INTERPRETER) * machine.off_cpu
        return self.by_kind(shared_core, interpreter) + cold

    def slowness(self, machine: _Slowness) -> float:
        contended = max(1 + self.sensitivity * self.contention(machine), 0.1)
        return 1 + self.running * (machine.latency * contended - 1)


class Machine:
    """What is known of the machine's speed in each run. A steady one is taken never to change."""

    def __init__(self, old: Sequence[Profile], new: Sequence[Profile], is_steady: bool) -> None:
        self._first_new, self._is_steady = len(old), is_steady
        self._rounds = [rounds_in(profile) for profile in (*old, *new)]
        self.is_measured = all(self._rounds) and not is_steady
        self._by_run = [_Slowness()] * len(self._rounds)
        self._by_round = [[_Slowness()] * len(rounds) for rounds in self._rounds]
        runs = [run for profile in (*old, *new) for run in profile._runs if not is_imported(run)]
        has_one_python = len({run.info.get("python") for run in runs}) < 2
        if self.is_measured:
            best = _best_readings(self._rounds)
            self._by_run = [_relative_to(best, each, has_one_python) for each in self._rounds]
            self._by_round = [
                [_relative_to(best, [each], has_one_python) for each in rounds]
                for rounds in self._rounds
            ]
        cpus, rates = {run.info.get("cpu") for run in runs} - {None}, [run.rate for run in runs]
        self.has_one_cpu = len(cpus) < 2 or is_steady
        self.has_one_rate = len(set(rates)) < 2
        self._allowance_for_conditions = math.hypot(
            0 if self.has_one_cpu else _OTHER_CPU,
            0 if self.has_one_rate else (max(rates) - min(rates)) * _COSTLIEST_SAMPLE_SECONDS,
        )

    def estimate(self, runs: Series, least_variance: float) -> Estimate:
        """A series' mean time on each side, the machine's drift, and the change's margin."""
        split = self._first_new
        old, new = mean(runs[:split]).seconds, mean(runs[split:]).seconds
        response = self._response(runs)
        slowness = self._slowness(response)
        drift = fmean(slowness[split:])

        variances = [
            self._variance(at, run, response) / slowness[at] ** 2 for at, run in enumerate(runs)
        ]
        sides = variances[:split], variances[split:]
        within = Z * math.sqrt(least_variance + sum(fmean(side) / len(side) for side in sides))
        corrected = [run.seconds / slow for run, slow in zip(runs, slowness, strict=True)]
        between = margin_by_spread(corrected[:split], corrected[split:])

        low, high = (
            fmean(self._slowness(response._replace(sensitivity=response.sensitivity + by))[split:])
            for by in (-response.sensitivity_error, response.sensitivity_error)
        )
        unknown = math.hypot(
            Z * (high - low) / 2 / drift / (response.running or 1),
            self._allowance_for_one_run(response),
            self._allowance_for_conditions,
        )
        unknown *= response.running * min(old, new / drift)
        least = math.sqrt(unknown**2 + max(0.0, between**2 - within**2))
        return Estimate(old, new, drift, math.hypot(within, least), least)

    def _slowness(self, response: _Response) -> list[float]:
        """Of each run, against the mean of the old ones."""
        each_run = list(map(response.slowness, self._by_run))
        old = fmean(each_run[: self._first_new])
        return [each / old for each in each_run]

    def _allowance_for_one_run(self, response: _Response) -> float:
        if self._is_steady or len(self._rounds) > 2:  # several runs show their own spread
            return 0.0
        if not self.is_measured:
            return response.by_kind(_UNMEASURED_MACHINE, _UNMEASURED_INTERPRETER)
        is_measured_throughout = min(map(len, self._rounds)) >= FEWEST_ROUNDS
        return _OTHER_PROCESS if is_measured_throughout else _UNMEASURED_MACHINE

    def _response(self, runs: Series) -> _Response:
        """Its sensitivity is the mean of the usual one and each run's slope, by their precision."""
        summed = total(runs)
        running = summed.seconds - summed.waiting
        if running <= 0:
            return _Response(0.0, 0.0)
        interpreted = summed.interpreted / running
        response = _Response(running / summed.seconds, interpreted)
        usual = response.by_kind(_USUAL_SENSITIVITY, _USUAL_IN_INTERPRETER)
        fitted = (self._slope(at, run, response) for at, run in enumerate(runs))
        doubt = response.by_kind(_USUAL_VARIANCE, _VARIANCE_IN_INTERPRETER)
        slopes = [(usual, doubt), *filter(None, fitted)]
        precision = sum(1 / error for _, error in slopes)
        sensitivity = sum(slope / error for slope, error in slopes) / precision
        return response._replace(
            sensitivity=min(max(0.0, sensitivity), _HIGHEST_SENSITIVITY),
            sensitivity_error=math.sqrt(1 / precision),
        )

    def _slope(self, at: int, run: Measure, response: _Response) -> tuple[float, float] | None:
        """Of one run's time per call against contention, and its variance, if that varied.

        The reference work sees only instants of a round, and that error would flatten a plain
        regression. The clock's time for the whole calls lacks it, so it is the instrumental
        variable. That errs the other way if calls differ, so the gap between the two is an error.
        """
        if len(run.by_round) < 2 * FEWEST_ROUNDS or not any(run.by_round):
            return None
        rounds, machines = self._rounds[at], self._by_round[at]
        work = [
            each.calls * machine.latency for each, machine in zip(rounds, machines, strict=True)
        ]
        times = list(map(truediv, run.by_round, work))
        whole = list(map(truediv, (each.cpu_ns for each in rounds), work))
        contention = list(map(response.contention, machines))
        spread, shared = variance(contention), covariance(contention, whole)
        if spread < _LEAST_MOVEMENT**2 or shared <= 0:
            return None
        slope, flattened = covariance(times, whole) / shared, covariance(times, contention) / spread
        rest = [y - slope * x for x, y in zip(contention, times, strict=True)]
        if (at_best := fmean(rest) * response.running) <= 0:
            return None
        by_noise = variance(rest) * variance(whole) / (len(rest) - 2) / shared**2
        by_noise *= (fmean(times) / fmean(rest)) ** 2  # the slope also moves `at_best`
        error = (by_noise + (slope - flattened) ** 2 / 4) / at_best**2
        return slope / at_best, error + (
            _LEAST_MOVEMENT**2 / 2 / spread
        ) ** 2 + _LEAST_SLOPE_ERROR**2

    def _variance(self, at: int, run: Measure, response: _Response) -> float:
        """Of one run's time: by the spread between its rounds, or by sampling if that is wider."""
        if len(run.by_round) < FEWEST_ROUNDS:
            return run.variance
        rounds = zip(self._rounds[at], self._by_round[at], strict=True)
        work = [each.calls * response.slowness(machine) for each, machine in rounds]
        cost = sum(run.by_round) / sum(work)
        errors = [seconds - cost * done for seconds, done in zip(run.by_round, work, strict=True)]
        few_rounds = student(len(work) - 1) / Z
        return max(run.variance, len(work) * variance(errors) * few_rounds**2)


def _readings(rounds: Sequence[Round]) -> list[float]:
    """The mean time of each kind of reference work, and then the share of time off the CPU."""
    kinds = zip(*(each.reference_ns for each in rounds), strict=True)
    wall_ns, cpu_ns = sum(each.wall_ns for each in rounds), sum(each.cpu_ns for each in rounds)
    off_cpu = max(0.0, 1 - cpu_ns / wall_ns) if wall_ns else 0.0
    return [*(fmean(kind, [each.calls for each in rounds]) for kind in kinds), off_cpu]


def _best_readings(runs: Sequence[Sequence[Round]]) -> list[float]:
    """As `_readings` would be at the mean frequency, in the least contended tenth of some run."""
    means = list(map(_readings, runs))
    latency = fmean(each[0] for each in means)

    def least(kind: int) -> float:
        ratios = (sorted(x.reference_ns[kind] / x.latency_ns for x in rounds) for rounds in runs)
        return latency * min(each[len(each) // 10] for each in ratios)

    return [latency, least(1), least(2), min(each[-1] for each in means)]


def _relative_to(best: Sequence[float], rounds: Sequence[Round], has_one_python: bool) -> _Slowness:
    *times, off_cpu = _readings(rounds)
    latency, throughput, interpreter = map(truediv, times, best)
    if not has_one_python:  # a slower Python is a change in the program, and not in the machine
        interpreter = throughput
    return _Slowness(latency, throughput, interpreter, off_cpu - best[-1])
