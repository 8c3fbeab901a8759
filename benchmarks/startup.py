"""What `jitprof run -q` adds to a program that only imports Numba: launch, stop and finishing."""

import os
import sys
import tempfile
import time
from contextlib import chdir

from common import JITPROF, median_and_margin, paired_ratios, time_of

SECONDS = 25
PROGRAM = ("-c", "import numba")


def main() -> None:
    # In a clone, `-m` would find the unbuilt package.
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        # Both sides get bytecode, as after an install: compiling Numba would hide our cost.
        environment = {**os.environ, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        commands = {
            "plain": [sys.executable, *PROGRAM],
            "profiled": [JITPROF, "run", "-q", "-o", f"{folder}/out.jitprof", *PROGRAM],
        }
        time_of(commands["profiled"], environment)
        times: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
        order, end = list(commands), time.monotonic() + SECONDS
        while time.monotonic() < end:
            order.reverse()
            for name in order:
                times[name].append(time_of(commands[name], environment))

    print(f"import numba, {len(times['plain'])} rounds; medians, with 95% margins")
    for column, clock in enumerate(("wall", "CPU")):
        plain, profiled = ([row[column] for row in times[name]] for name in commands)
        figures = [median_and_margin(each) for each in (plain, profiled)]
        shown = [f"{median * 1e3:.0f} ± {margin * 1e3:.0f} ms" for median, margin in figures]
        ratio, margin = median_and_margin(paired_ratios(profiled, plain))
        print(
            f"{clock:5} python {shown[0]}, jitprof run -q {shown[1]}: "
            f"{ratio:.2f} ± {margin:.2f} times"
        )


if __name__ == "__main__":
    main()
