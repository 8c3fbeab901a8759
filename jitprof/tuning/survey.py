"""Profiling the original kernel, and saving its results as checks. It runs in a child."""

import faulthandler
import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jitprof.analysis.findings.collect import find_all
from jitprof.analysis.findings.finding import Finding
from jitprof.profiling.lines import enable_lines
from jitprof.profiling.profiler import Profiler
from jitprof.runtimes.numba import modules
from jitprof.tuning.agreement import difference, outcome_of_call
from jitprof.tuning.arguments import Arguments, variations
from jitprof.tuning.definitions import compile_all, first_line
from jitprof.tuning.subject import Subject
from jitprof.tuning.timing import Timer
from jitprof.tuning.workspace import load, save, source_files

_SURVEY_RATE, _SURVEY_SECONDS = 2000, 0.3


@dataclass(frozen=True)
class Survey:
    """What the original kernel is like. Sequences have an item for each of its definitions."""

    seconds: float
    compile_seconds: float
    findings: Sequence[Finding]
    variables: Sequence[Mapping[str, str]]
    heat: Sequence[Mapping[int, float]]
    """Each line's share of the time, with that of its callees."""
    numbers: Mapping[int, float]
    """The arguments that are numbers, by position."""
    shapes: Mapping[int, tuple[int, ...]]
    contiguous: frozenset[int]


def survey(folder: Path, tolerance: float | None) -> Iterator[Survey | str]:
    """Gives a survey, or why the kernel cannot be tuned. Then it saves more checks."""
    subject: Subject = load(folder / "subject")
    enable_lines()
    files = source_files(subject.definitions, folder / "survey")
    began, call = time.perf_counter(), subject.calls[0]
    try:
        kernel = compile_all(subject.definitions, files)
        expected = outcome_of_call(kernel, call)
    except Exception as error:
        yield f"a copy of it fails in a process of its own: {first_line(error)}"
        return
    first_call = time.perf_counter() - began
    if problem := difference(expected, outcome_of_call(kernel, call), tolerance):
        yield f"{problem} from one call to the next, as unseeded randomness or a race makes it"
        return
    save(folder / "check-0", (call, expected))
    timer = Timer(kernel, call)
    with Profiler(rate=_SURVEY_RATE) as profiler:
        times = [timer.seconds()]
        while sum(times) * timer.batch < _SURVEY_SECONDS and len(times) < 1000:
            times.append(timer.seconds())
    seconds, values = statistics.median(times), dict(enumerate(Arguments(call).values))
    arrays = {at: each for at, each in values.items() if isinstance(each, np.ndarray)}
    real_files = {file: each.file for file, each in zip(files, subject.definitions, strict=True)}
    found = (each for each in find_all(profiler.profile) if each.file in real_files)
    yield Survey(
        seconds,
        first_call - seconds,
        [replace(each, file=real_files[each.file or ""]) for each in found],
        list(map(_variables, files)),
        _heat(profiler.profile, files),
        {at: each for at, each in values.items() if isinstance(each, int | float)},
        {at: each.shape for at, each in arrays.items()},
        frozenset(at for at, each in arrays.items() if each.flags.c_contiguous),
    )
    for number, other in enumerate(itertools.chain(subject.calls[1:], variations(call)), 1):
        # On data that it was not written for, a kernel may never return.
        faulthandler.dump_traceback_later(10 + 3 * first_call + 20 * seconds, exit=True)
        try:
            expected = outcome_of_call(kernel, other)
        except Exception:  # the kernel refuses this variation
            continue
        if not difference(expected, outcome_of_call(kernel, other), tolerance):
            save(folder / f"check-{number}", (other, expected))


def _variables(file: str) -> dict[str, str]:
    """Those that have one type in all of a function's signatures."""
    by_signature: defaultdict[str, dict[str, str]] = defaultdict(dict)
    own = (each for each in modules.known.values() if each.file == file)
    for module in sorted(own, key=lambda each: len(each.variables)):
        by_signature[module.signature] |= module.variables
    first, *others = by_signature.values() or [{}]
    return {name: text for name, text in first.items() if all(x.get(name) == text for x in others)}


def _heat(profile: Any, files: Sequence[str]) -> list[dict[int, float]]:
    seconds: dict[str | None, defaultdict[int, float]] = {
        file: defaultdict(float) for file in files
    }
    whole = 0.0
    for stack in profile.stacks:
        places = {(x.file, x.line) for x in stack.frames if x.file in seconds and x.line}
        whole += stack.seconds * bool(places)
        for file, line in places:
            seconds[file][line] += stack.seconds
    return [{line: taken / whole for line, taken in seconds[file].items()} for file in files]
