"""A whole sample, Python frames included, against `unw_backtrace` on the same stack.

libunwind sees only the native frames. The signal's own cost is left out. Needs libunwind-dev.
"""

import ctypes
import operator
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import build, median_and_margin, ratio_text

import jitprof

DEPTH, ROUNDS, WALKS = 30, 41, 40
CALLS = {"that call each other": "work()", "that are called from C": "call(work)"}


def under_functions(work: Callable[[], None], body: str) -> Callable[[], None]:
    for number in range(DEPTH):
        code = compile(f"lambda: {body}", f"<level {number}>", "eval")
        work = eval(code, {"work": work, "call": operator.call})
    return work


def measure(library: ctypes.CDLL, ours: list[float], theirs: list[float]) -> None:
    for _ in range(ROUNDS):
        ours.append(library.time_walks(True, WALKS))
        theirs.append(library.time_walks(False, WALKS))
        time.sleep(0.02)  # for the recorder to empty the ring


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        built = build("handler.c", Path(folder, "handler.so"), "-shared", "-fPIC", "-lunwind")
        library = ctypes.CDLL(built)
        library.time_walks.restype = ctypes.c_double
        for title, body in CALLS.items():
            ours, theirs = list[float](), list[float]()
            with jitprof.Profiler(source=False) as profiler:
                under_functions(partial(measure, library, ours, theirs), body)()
            taken = (x for x in profiler.profile.stacks if x.complete and len(x.frames) > DEPTH)
            assert sum(each.samples for each in taken) >= ROUNDS * WALKS
            print(
                f"{DEPTH} Python functions {title}: {median_and_margin(ours)[0]:.0f} ns,"
                f" {ratio_text(ours, theirs)} times unw_backtrace's"
            )


if __name__ == "__main__":
    main()
