"""Time per frame on a stack of 50 distinct functions, beside libunwind. Needs libunwind-dev."""

import subprocess
import tempfile
from pathlib import Path

from common import build, median_and_margin, paired_ratios


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = build("unwind.c", Path(folder, "unwind"), "-lunwind")
        output = subprocess.run([program], stdout=subprocess.PIPE, text=True, check=True).stdout
    rounds = [map(float, line.split()) for line in output.splitlines()]
    times = dict(
        zip(("jitprof", "unw_backtrace", "unw_step"), zip(*rounds, strict=True), strict=True)
    )
    print(f"{'':14} {'ns a frame':>10}   against unw_backtrace")
    for name, values in times.items():
        ratio, margin = median_and_margin(paired_ratios(values, times["unw_backtrace"]))
        print(f"{name:14} {median_and_margin(values)[0]:10.1f}   {ratio:.2f} ± {margin:.2f}")


if __name__ == "__main__":
    main()
