"""How often findings name a slow kernel's cause, and how much of the best gain `tune` finds.

The kernels and their model-made labels are in the package `kernels`, or in those given. Each label
is proved by timing its fix, with `--prove`.
"""

import argparse
import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from common import median_and_margin
from kernels import Case

import jitprof
from jitprof.analysis.findings.collect import find_all

RATE, SECONDS, ROUNDS = 2000, 0.3, 9


def cases_in(packages: list[str], only: list[str]) -> Iterator[tuple[str, Case]]:
    for package in map(importlib.import_module, packages):
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            for case in importlib.import_module(found.name).CASES:
                name = f"{found.name}.{case.kernel.__name__}"
                if not only or any(word in name or word == case.cause for word in only):
                    yield name, case


def record(case: Case, path: Path) -> None:
    arguments = case.arguments()
    case.kernel(*arguments)
    with jitprof.Profiler(path, rate=RATE):
        end = time.process_time() + SECONDS
        while time.process_time() < end:
            case.kernel(*arguments)


def gain_of_fix(case: Case) -> float:
    def seconds(kernel, make_arguments) -> float:
        arguments, began = make_arguments(), time.perf_counter()
        kernel(*arguments)
        return time.perf_counter() - began

    pair = (case.kernel, case.arguments), (case.fixed, case.fixed_arguments or case.arguments)
    ratios = [seconds(*pair[0]) / seconds(*pair[1]) for _ in range(ROUNDS + 1)]
    return median_and_margin(ratios[1:])[0]


def score_findings(cases: dict[str, Case], folder: Path, flags: argparse.Namespace) -> None:
    right = false = advised = 0
    for name, case in cases.items():
        path = folder / f"{name}.jitprof"
        if not path.exists() and case.environment and not flags.inner:
            command = [sys.executable, __file__, *flags.packages, "--only", name, "--inner"]
            environment = os.environ | dict(case.environment)
            subprocess.run([*command, "--keep", folder], env=environment, check=True)
        elif not path.exists():
            record(case, path)
        if flags.inner:
            return
        top = next((each for each in find_all(jitprof.load(path)) if each.advice), None)
        said = top and (top.cause or top.kind)
        is_false = bool(said) and said not in (case.cause, *case.also)
        right += bool(case.cause) and said == case.cause
        false += bool(case.cause) and is_false
        advised += not case.cause and bool(said)
        mark = "" if said == case.cause else "false" if is_false else "missed"
        print(f"{name:56}{case.cause or 'healthy':18}{said or '-':18}{mark}", flush=True)
    slow = sum(bool(case.cause) for case in cases.values())
    print(f"Of {slow} slow kernels, {right} got their cause and {false} a false one.")
    print(f"Of {len(cases) - slow} healthy kernels, {advised} got advice.")


def score_fixes(cases: dict[str, Case], is_tuned: bool) -> None:
    reached = []
    for name, case in cases.items():
        if not case.fixed or case.environment or (is_tuned and not case.has_rewrite):
            continue
        best = gain_of_fix(case)
        line = f"{name:56}fix {best:6.1f}x"
        if is_tuned:
            began, tuning = time.monotonic(), jitprof.tune(case.kernel, *case.arguments())
            reached.append(tuning.speedup >= max(best / 2, 1.05))
            line += f"  tune {tuning.speedup:6.1f}x in {time.monotonic() - began:3.0f} s"
            line += f"  {'' if reached[-1] else 'SHORT '}{', '.join(tuning.rewrites)}"
        print(line, flush=True)
    if is_tuned:
        print(f"For {sum(reached)} of {len(reached)}, the patch has half the gain of the best fix.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("packages", nargs="*", default=["kernels"], help="packages of modules that have CASES")
    add("--only", nargs="+", default=[], help="the cases with these causes, or parts of names")
    add("--prove", action="store_true", help="time each fix")
    add("--tune", action="store_true", help="time each fix, and what tune finds")
    add("--keep", type=Path, metavar="FOLDER", help="keep the recordings there, and use them again")
    add("--inner", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.prove or flags.tune:
        score_fixes(dict(cases_in(flags.packages, flags.only)), flags.tune)
        return
    jitprof.enable_lines()
    with tempfile.TemporaryDirectory() as temporary:
        folder = flags.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        score_findings(dict(cases_in(flags.packages, flags.only)), folder, flags)


if __name__ == "__main__":
    main()
