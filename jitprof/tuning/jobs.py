"""The work that is done in child processes, where a crash or a hang costs only that work."""

import ctypes
import faulthandler
import itertools
import math
import pickle
import statistics
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.core.dispatcher import OmittedArg
from numba.core.errors import NumbaError

from jitprof.analysis.findings.collect import find_all
from jitprof.analysis.findings.evidence import Finding
from jitprof.profiling.lines import enable_lines
from jitprof.profiling.profiler import Profiler
from jitprof.runtimes.numba import modules
from jitprof.tuning.agreement import Outcome, difference, is_slight, outcome_of
from jitprof.tuning.arguments import Arguments, Call, variations
from jitprof.tuning.definitions import Definition, compile_all
from jitprof.tuning.subject import Subject

_SURVEY_RATE, _SURVEY_SECONDS = 2000, 0.3
_SHORTEST_BATCH = 200e-6
_FEWEST_ROUNDS, _MOST_ROUNDS, _TIMING_SECONDS = 7, 61, 0.5
_PARALLEL_REPEATS = 3
_M_PERTURB = -6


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


class Measurement(NamedTuple):
    """How a rewritten kernel did. It is not timed if its results are plainly wrong."""

    verdict: str = ""
    problem: str = ""
    gain: float | None = None
    margin: float | None = None
    first_call_seconds: float = 0.0
    is_from_cache: bool = False


def survey(folder: Path, tolerance: float | None) -> Iterator[Survey | str]:
    """Gives a survey, or why the kernel cannot be tuned. Then it saves more checks."""
    subject: Subject = load(folder / "subject")
    enable_lines()
    files = _written(subject.definitions, folder / "survey")
    began, call = time.perf_counter(), subject.calls[0]
    try:
        kernel = compile_all(subject.definitions, files)
        expected = _outcome(kernel, call)
    except Exception as error:
        yield f"a copy of it fails in a process of its own: {_first_line(error)}"
        return
    first_call = time.perf_counter() - began
    if problem := difference(expected, _outcome(kernel, call), tolerance):
        yield f"{problem} from one call to the next, as unseeded randomness or a race makes it"
        return
    save(folder / "check-0", (call, expected))
    timer = _Timer(kernel, call)
    with Profiler(rate=_SURVEY_RATE) as profiler:
        times = [timer.seconds()]
        while sum(times) * timer.batch < _SURVEY_SECONDS and len(times) < 1000:
            times.append(timer.seconds())
    seconds, values = statistics.median(times), dict(enumerate(Arguments(call).values))
    arrays = {at: each for at, each in values.items() if isinstance(each, np.ndarray)}
    real_files = {file: each.file for file, each in zip(files, subject.definitions, strict=True)}
    found = (each for each in find_all(profiler.profile)[0] if each.file in real_files)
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
            expected = _outcome(kernel, other)
        except Exception:  # the kernel refuses this variation
            continue
        if not difference(expected, _outcome(kernel, other), tolerance):
            save(folder / f"check-{number}", (other, expected))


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
    files = _written(definitions, folder / ("cached" if is_cached else "trial"))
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
        found = (
            (at, difference(x, _outcome(kernel, call), tolerance)) for at, (call, x) in repeated
        )
        problems = [each + " on other arguments" * bool(at) for at, each in found if each]
        if grave := [each for each in problems if not is_slight(each)]:
            yield Measurement("differs", grave[0])
            return
    except NumbaError as error:
        yield Measurement("failed", f"it does not compile: {_first_line(error)}")
    except Exception as error:
        yield Measurement("differs", f"it raises {type(error).__name__}: {_first_line(error)}")
    else:
        gain, margin = _gain(subject, folder, kernel, is_parallel) if is_timed else (None, None)
        verdict = ("differs", f"{problems[0]}, more than the tolerance") if problems else ("", "")
        yield Measurement(*verdict, gain, margin, first_call, bool(kernel.stats.cache_hits))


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
        raise NumbaError(_first_line(error)) from None
    return kernel


def load(path: Path) -> Any:
    """What `save` wrote. The folder is this user's alone."""
    return pickle.loads(path.read_bytes())


def save(path: Path, value: object) -> None:
    """Whole or not at all."""
    (draft := path.with_name("draft")).write_bytes(pickle.dumps(value))
    draft.replace(path)


class _Timer:
    """Times calls on the same arguments. Calls that are very short are timed in batches."""

    def __init__(self, kernel: Callable[..., Any], call: Call) -> None:
        self._kernel, self._arguments, self.batch = kernel, Arguments(call), 1
        kernel(*self._arguments.values)
        self._changes = self._arguments.changes()
        self.batch = math.ceil(_SHORTEST_BATCH / max(min(self.seconds(), self.seconds()), 1e-7))

    def seconds(self, clock: Callable[[], float] = time.perf_counter) -> float:
        self._arguments.reset(*self._changes)
        kernel, values, began = self._kernel, self._arguments.values, clock()
        for _ in range(self.batch):
            kernel(*values)
        return (clock() - began) / self.batch


def _gain(subject: Subject, folder: Path, rewritten: Any, is_parallel: bool) -> tuple[float, float]:
    """The median ratio of times taken in turns, and how far its 95% interval reaches below it."""
    files = _written(subject.definitions, folder / "original")
    original = compile_all(subject.definitions, files, cache=True)
    old, new = (_Timer(each, subject.calls[0]) for each in (original, rewritten))
    new._arguments = old._arguments  # where an array lies can change a loop's speed
    # CPU time leaves out the waits for a busy processor, but it misses other threads' work.
    began = time.process_time() - time.thread_time()
    both = old.seconds() * old.batch + new.seconds() * new.batch
    is_alone = time.process_time() - time.thread_time() - began < both / 100
    is_exact = is_alone and not is_parallel and sys.platform != "win32"
    clock = time.thread_time if is_exact else time.perf_counter
    ratios: list[float] = []
    end = time.perf_counter() + _TIMING_SECONDS
    while len(ratios) < _FEWEST_ROUNDS or (
        len(ratios) < _MOST_ROUNDS and time.perf_counter() < end
    ):
        order = (old, new) if len(ratios) % 2 else (new, old)
        times = {each: each.seconds(clock) for each in order}
        ratios.append(times[old] / times[new])
    ratios.sort()
    rank = max(0, round(len(ratios) / 2 - math.sqrt(len(ratios))) - 1)
    return statistics.median(ratios), statistics.median(ratios) - ratios[rank]


def _outcome(kernel: Any, call: Call) -> Outcome:
    """Meanwhile glibc fills new memory, so that the unset parts of `np.empty` agree."""
    values = Arguments(call).values
    fill = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if fill:
        fill(_M_PERTURB, 0xFF)
    try:
        result = kernel(*values)
    finally:
        if fill:
            fill(_M_PERTURB, 0)
    return outcome_of(result, kernel.py_func.__code__.co_varnames, values)


def _written(definitions: Sequence[Definition], folder: Path) -> list[str]:
    """A file for each, with its text on its own lines. Numba's cache and jitprof read those."""
    folder.mkdir(exist_ok=True)
    files = [folder / f"kernel{at}.py" for at in range(len(definitions))]
    for file, each in zip(files, definitions, strict=True):
        before = [""] * (each.first_line - 1)
        before[-1:] = ["if 1:"] if each.text[0].isspace() else before[-1:]
        text = "\n".join([*before, each.text, ""])
        if not file.exists() or file.read_text("utf-8") != text:
            file.write_text(text, "utf-8")
    return list(map(str, files))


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


def _first_line(error: Exception) -> str:
    lines = [each.strip() for each in str(error).splitlines() if each.strip()]
    return next((each for each in lines if not each.startswith("Failed in")), type(error).__name__)


def main(path: str) -> None:
    """Do the job that `children.py` has saved there."""
    request = Path(path)
    job, arguments, keywords = load(request)
    warnings.simplefilter("ignore")
    jobs: dict[str, Callable[..., Iterator[object]]] = {"survey": survey, "trial": trial}
    for answer in jobs[job](request.parent, *arguments, **keywords):
        save(request.with_name("answer"), answer)
