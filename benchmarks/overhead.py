"""Slowdown beside an empty signal handler, vmprof and `py-spy --native`."""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import vmprof
import workloads
from slowdown import FLOOR, TOLERANCE, Setup, build_empty_handler, empty_handler, show, slowdowns

import jitprof
from jitprof.base.rates import DEFAULT_RATE

HIGH_RATE = 10_000
SLEEPERS = 200
PEER_ROUNDS = 5  # py-spy is slow to attach, and its slowdown needs no fine measure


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


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    rounds = parser.parse_args(arguments).rounds
    for work in (*workloads.USUAL.values(), workloads.DEEP):
        work()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = build_empty_handler(folder)
        profiler = partial(jitprof.Profiler, folder / "run.jitprof", source=False)

        def pair(rate: int) -> dict[str, Setup]:
            return {
                FLOOR: partial(empty_handler, library, rate),
                "jitprof": partial(profiler, rate),
            }

        results = slowdowns(workloads.DEEP, pair(HIGH_RATE), rounds // 2, TOLERANCE)
        show(f"A deep stack at {HIGH_RATE} Hz", results)
        for title, work in workloads.USUAL.items():
            results = slowdowns(work, pair(DEFAULT_RATE), rounds, TOLERANCE)
            if title != "Parallel loop":
                vm, spy = partial(under_vmprof, folder), partial(under_py_spy, folder)
                results |= slowdowns(work, {"vmprof": vm}, rounds // 2, TOLERANCE)
                results |= slowdowns(work, {"py-spy": spy}, PEER_ROUNDS, tolerance=1)
            show(f"{title} at {DEFAULT_RATE} Hz", results)
        both_modes = pair(DEFAULT_RATE) | {"jitprof, wall mode": partial(profiler, mode="wall")}
        with workloads.sleeping_threads(SLEEPERS):
            for title, work in workloads.USUAL.items():
                results = slowdowns(work, both_modes, rounds // 2, TOLERANCE)
                show(f"{title}, with {SLEEPERS} sleeping threads", results)


if __name__ == "__main__":
    main()
