"""The dump: each thread's stack, or memory's holders, at one moment; and runtimes' sections."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import ClassVar

from rich.text import Text

from jitprof.analysis.memory_sites import size_text
from jitprof.analysis.options import Options
from jitprof.analysis.places import place
from jitprof.analysis.source_text import WholeFile
from jitprof.base.wording import counted
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.recording.source import NO_SOURCE_KEY
from jitprof.reports.layout import coloured, cut, text
from jitprof.reports.views.memory import Holders, live_holders

_LONGEST_CYCLE, _FEWEST_REPEATS = 8, 4
_MOST_ROWS = 60
_MOST_NAMES = 6
_WIDEST_NAME = 40
_OWN_THREADS = ("jitprof sections", "jitprof callbacks")


@dataclass(frozen=True)
class Thread:
    thread_id: int
    thread_name: str
    state: str
    complete: bool
    frames: tuple[Frame, ...]
    source: str | None
    """The text of the line that the innermost frame with a line is running."""


@dataclass(frozen=True)
class Section:
    name: str
    text: str | None

    def draw(self) -> Iterator[Text]:
        yield Text()
        yield text(self.name, "bold")
        if self.text is None:
            yield text("  no answer: no safe point within a second, or a slow callback", "dim")
        for line in (self.text or "").splitlines():
            yield text(f"  {line.expandtabs()}")


@dataclass(frozen=True)
class Dump:
    pid: int
    command: str | None
    python: str | None
    resident_bytes: int | None
    threads: Sequence[Thread]
    sections: Sequence[Section]

    is_abridged: ClassVar[bool] = True

    def draw(self, width: int | None) -> Iterator[Text]:
        yield _title(self.pid, self.command)
        facts = [
            self.python and f"Python {self.python}",
            self.resident_bytes and f"{size_text(self.resident_bytes)} resident",
            counted(len(self.threads), "thread"),
        ]
        yield text(f"{', '.join(fact for fact in facts if fact)}; innermost calls first", "dim")
        for alike in _grouped(self.threads):
            yield Text()
            yield _heading(alike, self.is_abridged)
            yield from _stack(alike[0], self.is_abridged, width)
        yield from chain.from_iterable(map(Section.draw, self.sections))


class _WholeDump(Dump):
    is_abridged = False


@dataclass(frozen=True)
class MemoryDump(Holders):
    pid: int
    command: str | None
    sections: Sequence[Section]

    def draw(self, width: int | None) -> Iterator[Text]:
        yield _title(self.pid, self.command)
        yield from super().draw(width)
        yield from chain.from_iterable(map(Section.draw, self.sections))


def memory_dump(
    profile: Profile, options: Options, sections: Iterable[tuple[str, str | None]]
) -> MemoryDump:
    """`profile` is of one recording. A section is a name, and its text or None if it timed out."""
    (run,) = profile._runs
    return MemoryDump(
        **vars(live_holders(profile, options)),
        pid=run.pid,
        command=run.info.get("command"),
        sections=[Section(*each) for each in sections],
    )


def dump(
    profile: Profile,
    options: Options,
    sections: Iterable[tuple[str, str | None]],
    text_of: Callable[[str], str | None],
) -> Dump:
    """`profile` has one sample of each thread. `text_of` gives a file's text, if it is at hand."""
    (run,) = profile._runs

    @cache
    def source_file(file: str) -> WholeFile:
        return WholeFile(file, "" if NO_SOURCE_KEY in run.info else text_of(file) or "")

    def source(frames: Sequence[Frame]) -> str | None:
        frame = next(filter(_has_line, reversed(frames)), None)
        line = source_file(frame.file).line(frame.line) if frame and frame.file else None
        return (line or "").strip() or None

    threads = [
        Thread(x.thread_id, x.thread_name, x.state, x.complete, x.frames, source(x.frames))
        for x in options.apply(profile).stacks
        if not (options.folded and x.thread_name in _OWN_THREADS)
    ]
    # Only on Linux does the main thread have the process's id.
    threads.sort(key=lambda x: (x.thread_id != run.pid, x.thread_name != "MainThread", x.thread_id))
    return (Dump if options.abridged else _WholeDump)(
        run.pid,
        run.info.get("command"),
        run.info.get("python"),
        run.readings[-1].resident_bytes if run.readings else None,
        threads,
        [Section(*each) for each in sections],
    )


def _title(pid: int, command: str | None) -> Text:
    return text(f"Process {pid}: {command}" if command else f"Process {pid}", "bold")


def _has_line(frame: Frame) -> bool:
    return frame.file is not None and frame.line is not None


def _grouped(threads: Sequence[Thread]) -> Iterable[Sequence[Thread]]:
    groups = defaultdict(list)
    for thread in threads:
        groups[thread.state, thread.frames].append(thread)
    return groups.values()


def _heading(alike: Sequence[Thread], abridged: bool) -> Text:
    shown = alike[: _MOST_NAMES if abridged else None]
    names = ", ".join(f"{thread.thread_name} ({thread.thread_id})" for thread in shown)
    if len(shown) < len(alike):
        names += f" and {len(alike) - len(shown):,} more"
    title = f"{len(alike):,} threads: {names}" if len(alike) > 1 else names
    return Text.assemble(text(title, "bold"), "  ", coloured(alike[0].state, alike[0].state))


def _stack(thread: Thread, abridged: bool, width: int | None) -> Iterator[Text]:
    frames = thread.frames[::-1]
    rows = _shortened(frames) if abridged else list(frames)
    room = min(_WIDEST_NAME, max(text(frame.name).cell_len for frame in frames))
    source = thread.source
    for row in rows:
        if isinstance(row, str):
            yield text(f"  ... {row}", "dim")
            continue
        yield _frame(row, room, width)
        if source and _has_line(row):
            line = text(f"      {source}")
            yield line if width is None else cut(line, width)
            source = None


def _frame(frame: Frame, room: int, width: int | None) -> Text:
    kind = "gap" if frame.kind == "unknown" else frame.kind
    where = place(frame.file, frame.line, frame.library) + " (inlined)" * frame.inlined
    name, details = coloured(frame.name, frame.kind), text(f"  {kind:7}  {where}".rstrip(), "dim")
    if width is not None:
        name = cut(name, max(room, width - details.cell_len - 2))
    return Text.assemble("  ", name, " " * (room - name.cell_len), details)


def _shortened(frames: Sequence[Frame]) -> list[Frame | str]:
    """Collapse recursion. A stack that is still long loses its middle, but never a gap."""
    rows: list[Frame | str] = []
    at = 0
    while at < len(frames):
        length, repeats = _cycle_at(frames, at)
        rows += frames[at : at + length]
        if repeats > 1:
            which = "that call" if length == 1 else f"those {length} calls"
            rows.append(f"{which} {repeats - 1:,} more times")
        at += length * repeats
    kept = _MOST_ROWS // 2
    if len(rows) > _MOST_ROWS + _FEWEST_REPEATS:
        middle = rows[kept:-kept]
        gaps = [row for row in middle if isinstance(row, Frame) and row.kind == "unknown"]
        omission = f"{len(middle) - len(gaps):,} more rows; --all shows them"
        rows[kept:-kept] = [omission, *gaps]
    return rows


def _cycle_at(frames: Sequence[Frame], at: int) -> tuple[int, int]:
    """How many frames repeat from here, and how often; one frame, once, if none do."""
    for length in range(1, _LONGEST_CYCLE + 1):
        cycle, repeats = frames[at : at + length], 1
        while frames[at + repeats * length : at + (repeats + 1) * length] == cycle:
            repeats += 1
        if repeats >= _FEWEST_REPEATS:
            return length, repeats
    return 1, 1
