"""The cost of `--memory` beside memray and tracemalloc, and that of an idle listener.

One process times the same work under each tool in turn, between two plain runs. Times are the whole
process's CPU time, so they include jitprof's own thread. Starting, the first runs of the work and
stopping are not timed.
"""

import argparse
import gc
import random
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import memray
import numba
import numpy as np
from common import median_and_margin
from slowdown import Setup, Work

import jitprof
from jitprof.profiling import server

TARGET = 1.10
PEER_ROUNDS = 3  # their slowdowns need no fine measure
REPEATS = 4
WARM_UPS = 10


@numba.njit
def smooth_rows(rows: np.ndarray, times: int) -> float:
    """Three small arrays for each row, and next to no work on them."""
    total = 0.0
    for _ in range(times):
        for row in rows:
            padded = np.zeros(len(row) + 2)
            padded[1:-1] = row
            total += np.sum(padded[2:] + padded[:-2]) + row.copy()[0]
    return total


def build_records(count: int) -> int:
    records = [{"id": n, "name": f"item {n}", "tags": [n * 0.5, (n, str(n))]} for n in range(count)]
    return len({record["name"]: record for record in records})


def add_arrays(values: np.ndarray, times: int) -> None:
    for _ in range(times):
        values * 2 + values


WORK = {
    "Numba kernel": partial(smooth_rows, np.ones((100, 16)), 600),
    "Pure Python": partial(build_records, 12_000),
    "Small NumPy arrays": partial(add_arrays, np.ones(200), 8_000),
}


@contextmanager
def under_tracemalloc() -> Iterator[None]:
    tracemalloc.start()
    yield
    tracemalloc.stop()


@contextmanager
def listening() -> Iterator[None]:
    jitprof.listen()
    yield
    server.stop()


def under_memray(folder: Path) -> AbstractContextManager:
    """With what it takes to see what jitprof does: Python's objects, and native frames."""
    file = memray.FileDestination(folder / "memray", overwrite=True, compress_on_exit=False)
    return memray.Tracker(destination=file, native_traces=True, trace_python_allocators=True)


def seconds_for(work: Work, repeats: int) -> float:
    began = time.process_time()
    for _ in range(repeats):
        work()
    return time.process_time() - began


def ratio(work: Work, setup: Setup, repeats: int) -> float:
    before = seconds_for(work, repeats)
    with setup():
        # A profiler's first samples fill its caches, and jitprof's first thousand are not rationed.
        seconds_for(work, WARM_UPS * (repeats > 1))
        measured = seconds_for(work, repeats)
    seconds_for(work, repeats // 2)
    return measured / statistics.mean([before, seconds_for(work, repeats)])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args(arguments).rounds
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        profiler = partial(jitprof.Profiler, folder / "run.jitprof", source=False)
        ours = {
            "idle listener": listening,
            "jitprof": profiler,
            "jitprof --memory": partial(profiler, memory=True),
        }
        peers = {"tracemalloc": under_tracemalloc, "memray": partial(under_memray, folder)}
        print(f"Times plain; the target for --memory is {TARGET:.2f} or less")
        for title, work in WORK.items():
            work()
            gc.freeze()  # or a rare pass over all of Numba's objects would decide the time
            ratios: dict[str, list[float]] = {tool: [] for tool in ours}
            for _ in range(rounds):
                for tool in random.sample(list(ours), len(ours)):
                    ratios[tool].append(ratio(work, ours[tool], REPEATS))
            for tool, setup in peers.items():
                ratios[tool] = [ratio(work, setup, 1) for _ in range(PEER_ROUNDS)]
            print(title)
            for tool, values in ratios.items():
                median, margin = median_and_margin(values)
                print(f"  {tool:18} {median:7.3f} ± {margin:.3f}", flush=True)


if __name__ == "__main__":
    main()
