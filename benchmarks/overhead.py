"""Slowdown at the default rate, beside an empty signal handler, vmprof and `py-spy --native`.

One process times the same work under each profiler in turn, in shuffled order, and each time is
divided by the same round's plain time. Starting, a first run of the work
and stopping are not timed.
"""

import argparse
import ctypes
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
from common import build, median_and_margin, paired_ratios

import jitprof
from jitprof.profiler import DEFAULT_RATE

PY_SPY_ROUNDS = 7  # it is slow to attach, and its slowdown needs no fine measure


@numba.njit
def logistic_map(steps: int) -> float:
    x = 0.3
    for _ in range(steps):
        x = 3.9 * x * (1 - x)
    return x


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


WORKLOADS = {"Numba kernel": partial(logistic_map, 10_000_000), "Python": partial(fibonacci, 26)}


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


def time_rounds(
    work: Callable[[], object], setups: dict[str, Callable[[], AbstractContextManager]], rounds: int
) -> dict[str, list[float]]:
    """For each setup, its time in each round as a multiple of the plain time."""
    setups = {"plain": nullcontext, **setups}
    times: dict[str, list[float]] = {name: [] for name in setups}
    for _ in range(rounds):
        for name in random.sample(list(setups), len(setups)):
            with setups[name]():
                work()  # a profiler's first samples fill its caches
                began = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - began)
    plain = times.pop("plain")
    return {name: paired_ratios(values, plain) for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=300)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = ctypes.CDLL(build("empty_handler.c", folder / "empty.so", "-shared", "-fPIC"))
        setups = {
            "empty handler": partial(empty_handler, library),
            "jitprof": partial(jitprof.Profiler, folder / "run.jitprof"),
            "vmprof": partial(under_vmprof, folder),
        }
        for title, work in WORKLOADS.items():
            work()
            ratios = time_rounds(work, setups, rounds)
            ratios |= time_rounds(work, {"py-spy": partial(under_py_spy, folder)}, PY_SPY_ROUNDS)
            print(f"{title}: slowdown with {DEFAULT_RATE} Hz asked")
            for setup, values in ratios.items():
                ratio, margin = median_and_margin(values)
                print(f"  {setup:14} {ratio - 1:+8.2%} ± {margin:.2%}")
            pairs = zip(ratios["jitprof"], ratios["empty handler"], strict=True)
            gap, margin = median_and_margin([100 * (ours - floor) for ours, floor in pairs])
            print(f"  jitprof is {gap:+.2f} ± {margin:.2f} points from the empty handler")


if __name__ == "__main__":
    main()
