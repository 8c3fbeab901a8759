"""Checking and timing one rewrite of a kernel. It runs in a child."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numba.core.dispatcher import OmittedArg
from numba.core.errors import NumbaError

from jitprof.tuning.agreement import Outcome, differences, outcome_of_call
from jitprof.tuning.arguments import Arguments, Call
from jitprof.tuning.definitions import Definition, compile_all, first_line
from jitprof.tuning.subject import Subject
from jitprof.tuning.timing import gain
from jitprof.tuning.workspace import load, source_files

_PARALLEL_REPEATS = 3


class Measurement(NamedTuple):
    """How a rewritten kernel did. It is not timed if its results are plainly wrong."""

    verdict: str = ""
    problem: str = ""
    gain: float | None = None
    margin: float | None = None
    first_call_seconds: float = 0.0
    is_from_cache: bool = False


def trial(
    folder: Path,
    tolerance: float | None,
    definitions: Sequence[Definition],
    checks_bounds: bool = False,
    is_timed: bool = True,
    is_cached: bool = False,
) -> Iterator[Measurement]:
    """Checks rewritten `definitions` against what `survey` saved, and times them."""
    subject: Subject = load(folder / "subject")
    checks: list[tuple[Call, Outcome]] = [load(each) for each in sorted(folder.glob("check-*"))]
    files = source_files(definitions, folder / ("cached" if is_cached else "trial"))
    is_parallel = any(each.options.get("parallel") for each in definitions)
    try:
        # An index that is out of range can read the right value by chance.
        if checks_bounds:
            checked = _compiled(definitions, files, subject, boundscheck=True, parallel=False)
            for call, _ in checks:
                checked(*Arguments(call).values)
        began = time.perf_counter()
        kernel = _compiled(definitions, files, subject, cache=is_cached)
        kernel(*Arguments(checks[0][0]).values)
        first_call = time.perf_counter() - began
        repeated = list(enumerate(checks)) * (_PARALLEL_REPEATS if is_parallel else 1)
        problems = [
            each._replace(words=each.words + " on other arguments" * bool(at))
            for at, (call, expected) in repeated
            for each in differences(expected, outcome_of_call(kernel, call), tolerance)
        ]
        if grave := [each for each in problems if not each.is_slight]:
            yield Measurement("differs", grave[0].words)
            return
    except NumbaError as error:
        yield Measurement("failed", f"it does not compile: {first_line(error)}")
    except Exception as error:
        yield Measurement("differs", f"it raises {type(error).__name__}: {first_line(error)}")
    else:
        timing: tuple[float | None, float | None] = None, None
        if is_timed:
            own_files = source_files(subject.definitions, folder / "original")
            original = compile_all(subject.definitions, own_files, cache=True)
            timing = gain(original, kernel, subject.calls[0], is_parallel)
        problem = f"{problems[0].words}, more than the tolerance" if problems else ""
        verdict = "differs" if problems else ""
        yield Measurement(verdict, problem, *timing, first_call, bool(kernel.stats.cache_hits))


def _compiled(
    definitions: Sequence[Definition], files: Sequence[str], subject: Subject, **options: bool
) -> Any:
    """For the call to time. Whatever goes wrong is a `NumbaError`, and so no fault of a run."""
    try:
        kernel = compile_all(definitions, files, **options)
        if not definitions[0].signatures:
            values = Arguments(subject.calls[0]).values
            omitted = kernel.py_func.__code__.co_argcount - len(values)
            defaults = kernel.py_func.__defaults__[-omitted:] if omitted > 0 else ()
            kernel._compile_for_args(*values, *map(OmittedArg, defaults))
    except Exception as error:
        raise NumbaError(first_line(error)) from None
    return kernel
