"""Separating a change in the code from a change in the machine's speed.

The machine's speed comes from fixed reference work, never from the code under test. Work that is
bound by latency follows the CPU's frequency. Work that is bound by throughput, or interpreted,
also slows under contention: when others use the core's units or its branch predictors. A function
lies between the two by its sensitivity, which is fitted to how it moved from round to round.
"""

import math
from collections.abc import Sequence
from operator import truediv
from statistics import fmean, linear_regression, pvariance, variance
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

# Before any evidence, compiled code's sensitivity is anywhere from 0 to 1, and Python's is higher.
_USUAL_SENSITIVITY, _USUAL_IN_INTERPRETER, _SENSITIVITY_VARIANCE = 0.5, 0.75, 1 / 12
_HIGHEST_SENSITIVITY = 1.5
# A thread that shares its CPU comes back to cold caches, which the reference work is too short to
# show. This is the usual contention of a thread that is nearly always off the CPU.
_COLD_CACHES, _COLD_IN_INTERPRETER = 0.04, 0.12
# A round's reference times are off by this much, which flattens a slope fitted to smaller moves.
_REFERENCE_ERROR = 0.015
_LEAST_SLOPE_ERROR = 0.1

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
    """How many times as long as usual each kind of reference work took."""

    latency: float = 1.0
    throughput: float = 1.0
    interpreter: float = 1.0
    off_cpu: float = 0.0
    """The share of the time that the calling thread was not running, less the usual share."""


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
        own = self.by_kind(machine.throughput, machine.interpreter)
        cold = self.by_kind(_COLD_CACHES, _COLD_IN_INTERPRETER) * machine.off_cpu
        return own / machine.latency - 1 + cold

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
            times = list(map(_readings, self._rounds))
            usual = [fmean(kind) for kind in zip(*times[: len(old)], strict=True)]
            self._by_run = [_relative_to(usual, each, has_one_python) for each in times]
            self._by_round = [
                [_relative_to(own, _readings([each]), has_one_python) for each in rounds]
                for own, rounds in zip(times, self._rounds, strict=True)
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
        slowness = list(map(response.slowness, self._by_run))
        drift = fmean(slowness[split:])

        variances = [
            self._variance(at, run, response) / slowness[at] ** 2 for at, run in enumerate(runs)
        ]
        sides = variances[:split], variances[split:]
        within = Z * math.sqrt(least_variance + sum(fmean(side) / len(side) for side in sides))
        corrected = [run.seconds / slow for run, slow in zip(runs, slowness, strict=True)]
        between = margin_by_spread(corrected[:split], corrected[split:])

        contention = fmean(
            each.latency * response.contention(each) for each in self._by_run[split:]
        )
        unknown = math.hypot(
            Z * response.sensitivity_error * contention / drift,
            self._allowance_for_one_run(response),
            self._allowance_for_conditions,
        )
        unknown *= response.running * min(old, new / drift)
        least = math.sqrt(unknown**2 + max(0.0, between**2 - within**2))
        return Estimate(old, new, drift, math.hypot(within, least), least)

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
        slopes = [(usual, _SENSITIVITY_VARIANCE), *filter(None, fitted)]
        precision = sum(1 / error for _, error in slopes)
        sensitivity = sum(slope / error for slope, error in slopes) / precision
        return response._replace(
            sensitivity=min(max(0.0, sensitivity), _HIGHEST_SENSITIVITY),
            sensitivity_error=math.sqrt(1 / precision),
        )

    def _slope(self, at: int, run: Measure, response: _Response) -> tuple[float, float] | None:
        """Of one run's time per call against contention, and its variance, if that varied."""
        if len(run.by_round) < 2 * FEWEST_ROUNDS or not any(run.by_round):
            return None
        contention = list(map(response.contention, self._by_round[at]))
        if (spread := pvariance(contention)) <= _REFERENCE_ERROR**2:
            return None
        rounds = zip(run.by_round, self._rounds[at], self._by_round[at], strict=True)
        times = [seconds / each.calls / machine.latency for seconds, each, machine in rounds]
        slope, usual = linear_regression(contention, times)
        if usual <= 0:
            return None
        errors = [(y - slope * x) / usual for x, y in zip(contention, times, strict=True)]
        by_errors = pvariance(errors) / (len(times) - 2) / spread
        flattening = _REFERENCE_ERROR**2 / spread
        return slope / usual / response.running, by_errors + flattening**2 + _LEAST_SLOPE_ERROR**2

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


def _relative_to(
    usual: Sequence[float], readings: Sequence[float], has_one_python: bool
) -> _Slowness:
    latency, throughput, interpreter = map(truediv, readings[:-1], usual)
    if not has_one_python:  # a slower Python is a change in the program, and not in the machine
        interpreter = throughput
    return _Slowness(latency, throughput, interpreter, readings[-1] - usual[-1])
