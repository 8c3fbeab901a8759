"""What the benchmarks share: building their C, and summing up interleaved rounds."""

import os
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import jitprof

HERE = Path(__file__).parent
JITPROF = Path(sysconfig.get_path("scripts"), "jitprof")


def build(source: str, output: Path, *flags: str) -> Path:
    """Compile a C file of this folder against the installed package's native core."""
    package = Path(jitprof.__file__).parent
    command = [
        *(os.environ.get("CC", "cc"), "-std=gnu11", "-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra"),
        *(f"-I{HERE.parent / 'native'}", str(HERE / source), "-o", str(output)),
        *(f"-L{package}", f"-Wl,-rpath,{package}", "-ljitprof", *flags),
    ]
    subprocess.run(command, check=True)
    return output


def median_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The median, and half the width of its 95% confidence interval, by order statistics."""
    ordered = sorted(values)
    rank = max(0, round(len(ordered) / 2 - 0.98 * len(ordered) ** 0.5) - 1)
    return statistics.median(ordered), (ordered[-1 - rank] - ordered[rank]) / 2


def paired_ratios(times: Sequence[float], baseline: Sequence[float]) -> list[float]:
    return [time / base for time, base in zip(times, baseline, strict=True)]


def ratio_text(times: Sequence[float], baseline: Sequence[float]) -> str:
    """The median of their paired ratios, with its margin."""
    return "{:.2f} ± {:.2f}".format(*median_and_margin(paired_ratios(times, baseline)))


def time_of(
    command: Sequence[str | Path], environment: Mapping[str, str] | None = None
) -> tuple[float, float]:
    """The seconds that a command takes on the wall, and in CPU time. Its output is dropped."""
    began = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime
