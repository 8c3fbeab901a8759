"""How often the gate at 10% is wrong, with one recording a side and default settings.

Each process benchmarks a pipeline of three functions as it is, with 15% more work in one of them,
and with 15% more in all. The two sides of a comparison are always from different processes.
"""

import argparse
import math
import multiprocessing
import os
import random
import tempfile
import time
import timeit
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from numba import njit

import jitprof
from jitprof.analysis.comparison.gate import Judgement, judge
from jitprof.analysis.comparison.tallies import Tallies

SLOWDOWN, FAIL_OVER = 1.15, 10
FUNCTION_SECONDS = 0.0007
SPAWNING = multiprocessing.get_context("spawn")


@njit(cache=True)
def relax(steps: int) -> float:
    """Bound by latency."""
    value = 0.5
    for _ in range(steps):
        value = 3.9 * value * (1 - value)
    return value


@njit(cache=True)
def waves(steps: int) -> float:
    """Bound by throughput, in libm."""
    area = 0.0
    for step in range(steps):
        area += math.sin(step % 1000 * 0.001)
    return area


def interpret(steps: int) -> int:
    checksum = 0
    for step in range(steps):
        checksum ^= step
    return checksum


FUNCTIONS = (relax, waves, interpret)


def pipeline(steps: Sequence[int]) -> None:
    for function, count in zip(FUNCTIONS, steps, strict=True):
        function(count)


def steps_for(function) -> int:
    trial = 20_000
    seconds = min(timeit.repeat(lambda: function(trial), number=1, repeat=30))
    return round(trial * FUNCTION_SECONDS / seconds)


def record(prefix: Path, steps: Sequence[int], culprit: int) -> None:
    pipeline(steps)  # loads the kernels from their cache, which a benchmark would compile again
    for variant, slowed in (("base", ()), ("one", (culprit,)), ("all", range(len(steps)))):
        more = [round(n * SLOWDOWN) if at in slowed else n for at, n in enumerate(steps)]
        jitprof.benchmark(pipeline, more, path=f"{prefix}-{variant}.jitprof")


def disturb() -> None:
    """Computes and copies memory in bursts, as a build beside the benchmark would."""
    memory = bytearray(2**24)
    while multiprocessing.parent_process().is_alive():
        end = time.monotonic() + random.expovariate(1 / 0.3)
        while time.monotonic() < end:
            bytes(memory)
            interpret(100_000)
        time.sleep(random.expovariate(1 / 0.1))


@contextmanager
def neighbours(count: int) -> Iterator[None]:
    processes = [SPAWNING.Process(target=disturb, daemon=True) for _ in range(count)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.terminate()
            process.join()


def record_all(folder: Path, processes: int) -> None:
    steps = [steps_for(function) for function in FUNCTIONS]
    for machine, busy in (("quiet", 0), ("busy", os.cpu_count() or 1)):
        with neighbours(busy):
            for at in range(processes):
                arguments = folder / f"{machine}-{at}", steps, at % len(FUNCTIONS)
                process = SPAWNING.Process(target=record, args=arguments)
                process.start()
                process.join()
                if process.exitcode:
                    raise SystemExit(f"a recording process ended with {process.exitcode}")


def judged(folder: Path, old: str, new: str) -> Judgement:
    before, after = ([jitprof.load(folder / f"{name}.jitprof")] for name in (old, new))
    return judge(Tallies(before, after), FAIL_OVER)[1]


def report(folder: Path, processes: int, machine: str) -> None:
    """Against a quiet baseline. Half of the unchanged pairs have the quiet run as the new one."""
    rows = {title: Counter() for title in ("unchanged", "one slower", "all slower")}
    for at in range(processes):
        quiet, other = f"quiet-{(at + 1) % processes}", f"{machine}-{at}"
        rows["unchanged"][judged(folder, f"{quiet}-base", f"{other}-base").verdict] += 1
        rows["unchanged"][judged(folder, f"{other}-all", f"{quiet}-all").verdict] += 1
        rows["all slower"][judged(folder, f"{quiet}-base", f"{other}-all").verdict] += 1
        one = judged(folder, f"{quiet}-base", f"{other}-one")
        is_named = FUNCTIONS[at % len(FUNCTIONS)].__name__ in [each.name for each in one.failures]
        rows["one slower"]["misnamed" if one.failures and not is_named else one.verdict] += 1
    for title, verdicts in rows.items():
        counts = (verdicts[each] for each in ("fail", "undecided", "pass", "misnamed"))
        print(f"{machine:7}{title:12}" + "".join(f"{count:11}" for count in counts))
    caught = rows["one slower"]["fail"] + rows["all slower"]["fail"]
    print(
        f"{machine:7}caught {caught} of {2 * processes} slowdowns, "
        f"with {rows['unchanged']['fail']} false alarms in {2 * processes}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--trials", type=int, default=40, help="slowed pairs, and unchanged ones (default: 40)"
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the recordings there")
    flags = parser.parse_args()
    if flags.trials < 4 or flags.trials % 2:
        parser.error("--trials must be an even number from 4 up")
    with tempfile.TemporaryDirectory() as temporary:
        folder = flags.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        record_all(folder, flags.trials // 2)
        print(f"{'':19}{'fail':>11}{'undecided':>11}{'pass':>11}{'misnamed':>11}")
        for machine in ("quiet", "busy"):
            report(folder, flags.trials // 2, machine)
    print("target: at least 95% caught, with at most 1 false alarm in 40")


if __name__ == "__main__":
    main()
