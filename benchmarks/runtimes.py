"""Each runtime's slowdown beside an empty signal handler, and its cost of announcing code.

Each has a process of its own. A workload is a file of runtime_workloads/, whose `prepare()` gives
warmed-up guest work, and whose `announce()`, if it has one, compiles fresh code.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType

from common import HERE, median_and_margin, paired_ratios
from slowdown import (
    FLOOR,
    TOLERANCE,
    build_empty_handler,
    empty_handler,
    seconds_for,
    show,
    slowdowns,
)

import jitprof
from jitprof.base.rates import DEFAULT_RATE

WORKLOADS = sorted(path.stem for path in (HERE / "runtime_workloads").glob("[!_]*.py"))
ANNOUNCING_ROUNDS = 7


def load(name: str) -> ModuleType:
    return importlib.import_module(f"runtime_workloads.{name}")


def measure_sampling(name: str, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        profiler = partial(jitprof.Profiler, Path(folder, "run.jitprof"), source=False)
        with profiler():  # so that the runtime is met as it loads
            workload = load(name)
            work = workload.prepare()
        floor = partial(empty_handler, build_empty_handler(Path(folder)), DEFAULT_RATE)
        show(name, slowdowns(work, {FLOOR: floor, "jitprof": profiler}, rounds, TOLERANCE))
    if hasattr(workload, "announce"):
        compare_announcing(name)


def compare_announcing(name: str) -> None:
    """In new processes, since an adapter stays once it has come."""
    times: dict[str, list[float]] = {"plain": [], "profiled": []}
    for _ in range(ANNOUNCING_ROUNDS):
        for way, found in times.items():
            command = [sys.executable, __file__, name, "--announce", way]
            found.append(float(subprocess.check_output(command)))
    ratio, margin = median_and_margin(paired_ratios(times["profiled"], times["plain"]))
    print(f"  compiling takes {ratio:.2f} ± {margin:.2f} times as long", flush=True)


def time_announcing(name: str, is_profiled: bool) -> None:
    with jitprof.Profiler(source=False) if is_profiled else nullcontext():
        announce = load(name).announce
        announce()
        print(min(seconds_for(announce) for _ in range(3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="RUNTIME", help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--announce", help=argparse.SUPPRESS)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.announce:
        time_announcing(flags.names[0], flags.announce == "profiled")
    elif flags.here:
        measure_sampling(flags.names[0], flags.rounds)
    else:
        for name in flags.names or WORKLOADS:
            command = [sys.executable, __file__, name, "--here", f"--rounds={flags.rounds}"]
            subprocess.run(command, env={**os.environ, "PYTHON_JIT": "1"}, check=False)


if __name__ == "__main__":
    main()
