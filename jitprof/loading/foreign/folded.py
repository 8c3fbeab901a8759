"""Folded stacks: a line for each stack, root first, then its count. `main;solve_[j] 42`"""

import re
from collections import defaultdict
from functools import cache

from jitprof.errors import RecordingError
from jitprof.loading.foreign.imported import FOLDED, GAPS, LIBRARY, NO_ID, Imported, stack_of
from jitprof.loading.foreign.text import check_total, numbered_lines, skipped_lines
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Run
from jitprof.model.stacks import Frame, Kind
from jitprof.recording.contents import FOREIGN_HEAD_SIZE
from jitprof.recording.limits import LONGEST_LIBRARY_PATH, check_depth, check_name

_COUNT = re.compile(r"(\d++\.?\d*+|\.\d++)([eE][-+]?\d++)?", re.ASCII)
_RATE = re.compile(r"#\s*rate:\s*([1-9]\d{0,5})\s*Hz", re.ASCII | re.IGNORECASE)
_COMMENTS = ("#", "//")
_MARKS: dict[str, Kind] = {"_[j]": "jit", "_[i]": "jit", "_[k]": "native"}
_MARK_SIZE = 4
_FOLDED_FRAMES = ("[compiling]", "[importing]", "[jitprof]")
_PYTHON_PLACE = re.compile(r"(.+\.py[wx]?|<.+>)(?::(\d{1,9}))?")
_SOURCE_PLACE = re.compile(r"(.+\.\w{1,8}):(\d{1,9})")
_FILE_NAME_LINE = re.compile(r"(.+\.pyw?|<.+>):([^:]+):(\d{1,9})")
_LINE_AS_A_FRAME = re.compile(r"(?<=\.py)\);L(\d{1,9})(?=;|$)")


def check_head(head: bytes, path: str) -> None:
    """Raises `RecordingError` unless most of a file's first lines are folded stacks.

    Source code, logs and prose have lines that end in a number too, but only some.
    """
    lines = [line for _, line in numbered_lines(head[:FOREIGN_HEAD_SIZE])]
    is_binary = any("\0" in line for line in lines)
    if len(head) >= FOREIGN_HEAD_SIZE and lines:
        cut = lines.pop()
        if not lines and ";" in cut and not is_binary:
            return
    is_stack = [_is_likely(line) for line in lines if not line.startswith(_COMMENTS)]
    if is_binary and 2 * sum(is_stack) <= len(is_stack):
        raise RecordingError(f"{path} is not a jitprof recording")
    if not any(is_stack):
        raise _no_stacks(path, "none of its first lines is")
    preamble = min(is_stack.index(True), 5) if any(";" in line for line in lines) else 0
    if 2 * sum(is_stack) < len(is_stack) - preamble:
        raise _no_stacks(path, "hardly any of its first lines is")


def read(data: bytes, path: str, tree: CallTree[Frame]) -> Imported:
    """Adds its stacks to `tree`. Raises `RecordingError` if the file is no list of stacks."""
    check_head(data, path)
    counts, skipped, first_skipped = _counts(data, path)
    if not counts:
        raise _no_stacks(path, "none of its lines is")
    check_total(total := sum(counts.values()))
    rate = _stated_rate(data, path)
    frame_of = cache(_frame)
    stacks = []
    for text, count in counts.items():
        check_depth(text.count(";") + 1)
        if count:
            node = tree.add(map(frame_of, _LINE_AS_A_FRAME.sub(r":\1)", text).split(";")))
            samples = max(1, round(count))
            stacks.append(stack_of(tree, node, samples, count / (rate or 1), NO_ID, "all threads"))
    run = Run(
        path=path,
        pid=NO_ID,
        rate=rate,
        clock=FOLDED,
        started=0.0,
        duration=0.0,
        cpu_seconds=total / (rate or 1),
        lost=0,
        finished=True,
        warnings=skipped_lines(path, skipped, first_skipped),
        unit="seconds" if rate else "count",
    )
    return Imported(run, stacks)


def _stated_rate(data: bytes, path: str) -> int:
    """0 if the file states none."""
    comments = (line for _, line in numbered_lines(data) if line.startswith("#"))
    rates = sorted({int(found[1]) for found in map(_RATE.fullmatch, comments) if found})
    if len(rates) > 1:
        raise RecordingError(
            f"{path} states two rates, {rates[0]} and {rates[1]} Hz; give each part its own file"
        )
    return rates[0] if rates else 0


def _counts(data: bytes, path: str) -> tuple[dict[str, float], int, int]:
    """By stack; then how many lines hold none, and the first of them."""
    counts: defaultdict[str, float] = defaultdict(float)
    skipped = first_skipped = first_number = 0
    for number, line in numbered_lines(data):
        found = _stack_and_count(line)
        if line.startswith(_COMMENTS):
            # Without a space, it may be a stack whose root has an odd name, so it is reported.
            if found is None or line.lstrip("#/")[:1].isspace():
                continue
        elif found:
            counts[found[0]] += found[1]
            first_number = first_number or number
            continue
        skipped, first_skipped = skipped + 1, first_skipped or number
    if len(counts) > 1 and _is_title(first := next(iter(counts)), counts):
        del counts[first]
        skipped, first_skipped = skipped + 1, min(first_skipped or first_number, first_number)
    if counts and all(map(_stack_and_count, counts)):
        raise RecordingError(
            f"{path} is ambiguous: every stack ends in two numbers, as in a differential file;"
            " keep one count a line, or give `jitprof diff` the two profiles"
        )
    return counts, skipped, first_skipped


def _stack_and_count(line: str) -> tuple[str, float] | None:
    parts = [] if "\0" in line else line.rsplit(None, 1)
    return (parts[0], float(parts[1])) if parts[1:] and _COUNT.fullmatch(parts[1]) else None


def _is_likely(line: str) -> bool:
    """`x = 1` and `"size": 2` are not."""
    found = _stack_and_count(line)
    return found is not None and (";" in line or not found[0].endswith(("=", ":", ",")))


def _is_title(text: str, counts: dict[str, float]) -> bool:
    """Such as "Profile of March 2024": plain words, which no other stack begins with."""
    if " " not in text or any(sign in text for sign in ";[(<"):
        return False
    return any(";" in each for each in counts) and not any(
        each.startswith(text + ";") for each in counts
    )


def _frame(label: str) -> Frame:
    check_name(label)
    label = label.strip()
    if label in GAPS:
        return GAPS[label]
    if label in _FOLDED_FRAMES:
        return Frame(label, "virtual")
    mark = label[-_MARK_SIZE:]
    marked = _MARKS.get(mark)
    name, kind, file, line, library = _place(label[:-_MARK_SIZE] if marked else label)
    return Frame(name or "[no name]", marked or kind, file, None, line, mark == "_[i]", library)


def _place(label: str) -> tuple[str, Kind, str | None, int | None, str | None]:
    """py-spy writes `name (file:line)`, `name (file)` and `name (library)`.

    Austin and Python's own sampler write `file:name:line`.
    """
    if found := _FILE_NAME_LINE.fullmatch(label):
        return found[2], "python", found[1], int(found[3]) or None, None
    if label.endswith(")"):
        # A Python name holds no bracket, though its path may. With C++ it is the other way round.
        name, _, place = label[:-1].partition(" (")
        if "(" not in name and (found := _PYTHON_PLACE.fullmatch(place)):
            return name, "python", found[1], int(found[2] or 0) or None, None
        name, _, place = label[:-1].rpartition(" (")
        if name and (found := _SOURCE_PLACE.fullmatch(place)):
            return name, "unknown", found[1], int(found[2]) or None, None
        if name and len(place) <= LONGEST_LIBRARY_PATH and LIBRARY.search(place):
            return name, "native", None, None, place
    return label, "unknown", None, None, None


def _no_stacks(path: str, which: str) -> RecordingError:
    return RecordingError(
        f"{path} is not a jitprof recording, and {which} a folded stack such as `main;work 12`"
    )
