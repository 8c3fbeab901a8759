"""Slowdown at the default rate, beside an empty signal handler, vmprof and `py-spy --native`.

One process times the same work under each profiler in turn, between two plain runs. A round counts
only if those two agree, since a shared machine changes speed far more than a profiler does.
Starting, a first run of the work and stopping are not timed.
"""

import argparse
import ctypes
import math
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import numba
import vmprof
from common import build, median_and_margin

import jitprof
from jitprof.profiler import DEFAULT_RATE

Work = Callable[[], object]
Setup = Callable[[], AbstractContextManager]

PY_SPY_ROUNDS = 5  # it is slow to attach, and its slowdown needs no fine measure


@numba.njit
def logistic_map(steps: int) -> float:
    x = 0.3
    for _ in range(steps):
        x = 3.9 * x * (1 - x)
    return x


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


WORKLOADS = {"Numba kernel": partial(logistic_map, 6_000_000), "Python": partial(fibonacci, 25)}


@contextmanager
def empty_handler(library: ctypes.CDLL) -> Iterator[None]:
    if library.empty_handler_start(DEFAULT_RATE):
        sys.exit("this benchmark needs perf_event_open")
    yield
    library.empty_handler_stop()


@contextmanager
def under_vmprof(folder: Path) -> Iterator[None]:
    with open(folder / "vmprof", "w+b") as file:
        vmprof.enable(file.fileno(), period=1 / DEFAULT_RATE, native=True)
        yield
        vmprof.disable()


@contextmanager
def under_py_spy(folder: Path) -> Iterator[None]:
    program = Path(sys.executable).with_name("py-spy")
    flags = f"record --native --rate {DEFAULT_RATE} --pid {os.getpid()} --format raw".split()
    command = [program, *flags, "--output", folder / "py-spy"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as spy:
        assert spy.stdout
        if not spy.stdout.readline():
            sys.exit("py-spy could not attach; it needs permission to ptrace")
        yield
        spy.send_signal(signal.SIGINT)
        spy.communicate()


def seconds_for(work: Work) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def slowdown(work: Work, setup: Setup, tolerance: float) -> float | None:
    """In per cent; None if the machine did not hold its speed."""
    before = seconds_for(work)
    with setup():
        work()  # a profiler's first samples fill its caches
        profiled = seconds_for(work)
    after = seconds_for(work)
    return (
        100 * (2 * profiled / (before + after) - 1) if abs(after / before - 1) < tolerance else None
    )


def slowdowns(
    work: Work, setups: dict[str, Setup], rounds: int, tolerance: float
) -> dict[str, tuple[float, float]]:
    values: dict[str, list[float]] = {name: [] for name in setups}
    while wanted := [name for name in setups if len(values[name]) < rounds]:
        for name in random.sample(wanted, len(wanted)):
            if (value := slowdown(work, setups[name], tolerance)) is not None:
                values[name].append(value)
    return {name: median_and_margin(values[name]) for name in setups}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=80)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = ctypes.CDLL(build("empty_handler.c", folder / "empty.so", "-shared", "-fPIC"))
        setups = {
            "no profiler": nullcontext,
            "empty handler": partial(empty_handler, library),
            "jitprof": partial(jitprof.Profiler, folder / "run.jitprof"),
            "vmprof": partial(under_vmprof, folder),
        }
        for title, work in WORKLOADS.items():
            work()
            results = slowdowns(work, setups, rounds, tolerance=0.02)
            spy = {"py-spy": partial(under_py_spy, folder)}
            results |= slowdowns(work, spy, PY_SPY_ROUNDS, tolerance=1)
            print(f"{title}: slowdown with {DEFAULT_RATE} Hz asked")
            for setup, (median, margin) in results.items():
                print(f"  {setup:14} {median:+8.2f}% ± {margin:.2f}")
            (ours, our_margin), (floor, floor_margin) = results["jitprof"], results["empty handler"]
            margin = math.hypot(our_margin, floor_margin)
            print(f"  jitprof is {ours - floor:+.2f} ± {margin:.2f} points from the empty handler")


if __name__ == "__main__":
    main()
