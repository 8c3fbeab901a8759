"""Austin's text format: `# key: value` lines, and samples. `P12;T0:34;app.py:work:5 100`"""

import re
from collections import Counter
from functools import cache

from jitprof.errors import RecordingError
from jitprof.loading.foreign.imported import AUSTIN, HIDES_WAITS, LIBRARY, NO_ID, Imported, stack_of
from jitprof.loading.foreign.text import check_total, numbered_lines, skipped_lines
from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Run
from jitprof.model.stacks import Frame
from jitprof.recording.constants import Gap
from jitprof.recording.contents import FOREIGN_HEAD_SIZE
from jitprof.recording.limits import check_depth, check_name
from jitprof.symbols.frames import GAP_FRAMES

MOJO_MAGIC = b"MOJ"
"""How its binary format begins."""

_US = 1e-6
_METADATA = re.compile(r"#\s*(\w+):\s*(.*)")
_NUMBER = re.compile(r"\d{1,18}", re.ASCII)
# The thread may follow its interpreter's id. In full mode the time has "idle" and memory after it.
_HEAD = re.compile(r"P(\d{1,9});T(?:-?\d+:)?([^;]+)(?:;(.*))?", re.ASCII)
_METRICS = re.compile(r"(\d{1,18})(?:,([01]),-?\d+)?", re.ASCII)
_PYTHON_FRAME = re.compile(r"(.*):([^:]*):(-?\d{0,9})", re.ASCII)
_CPP_FRAME = re.compile(r"((?:[A-Za-z]:)?[^:]*):(.*):(-?\d{0,9})", re.ASCII)
_NATIVE_FILE = re.compile(r"\.(c|cc|cpp|h|hpp|rs|S)$")
_COLLECTING, _INVALID = ":GC:", ":INVALID:"
_NO_FRAME = Frame("[no Python frame]", "unknown")


def is_austin_file(data: bytes) -> bool:
    """Whether a file's first lines have Austin's own metadata."""
    lines = (line for _, line in numbered_lines(data[:FOREIGN_HEAD_SIZE]))
    return any((found := _METADATA.fullmatch(line)) and found[1] == "austin" for line in lines)


def read(data: bytes, path: str, tree: CallTree[Frame]) -> Imported:
    """Adds its stacks to `tree`. Raises `RecordingError` for memory mode, or past a limit."""
    metadata: dict[str, str] = {}
    samples: Counter[tuple[str, bool]] = Counter()
    microseconds: Counter[tuple[str, bool]] = Counter()
    modes, duration, skipped, first_skipped = set(), 0, 0, 0
    has_idle_marks = False
    for number, line in numbered_lines(data):
        if line.startswith("#"):
            if found := _METADATA.fullmatch(line):
                metadata[found[1]] = found[2]
                modes |= {found[2]} if found[1] == "mode" else set()
                duration += _number(found[2]) if found[1] == "duration" else 0
            continue
        text, metrics = [*line.rsplit(None, 1), ""][:2]
        if (found := _METRICS.fullmatch(metrics)) and _HEAD.fullmatch(text):
            has_idle_marks |= found[2] is not None
            samples[text, found[2] == "1"] += 1
            microseconds[text, found[2] == "1"] += int(found[1])
        else:
            skipped, first_skipped = skipped + 1, first_skipped or number
    if "memory" in modes:
        raise RecordingError(
            f"{path} is of Austin's memory mode, which has changes in size and no time;"
            " record without -m, or with -f"
        )
    check_total(microseconds.total())
    may_wait = not has_idle_marks and modes != {"cpu"}
    frame_of = cache(_frame)
    stacks = []
    for (text, is_idle), time in (+microseconds).items():
        check_depth(text.count(";"))
        head = _HEAD.fullmatch(text)
        assert head is not None
        labels = head[3].split(";") if head[3] else []
        node = tree.add([frame_of(each) for each in labels if each != _COLLECTING] or [_NO_FRAME])
        stack = stack_of(
            tree, node, samples[text, is_idle], time * _US, *_thread(head[2]), may_wait
        )
        state = "gc" if _COLLECTING in labels[-1:] else stack.state
        stacks.append(stack._with(pid=int(head[1]), state="idle" if is_idle else state))
    interval = _number(metadata.get("interval", ""))
    run = Run(
        path=path,
        pid=stacks[0].pid if stacks else NO_ID,
        rate=max(1, round(10**6 / interval)) if interval else 0,
        clock=AUSTIN,
        started=0.0,
        duration=duration * _US,
        cpu_seconds=microseconds.total() * _US,
        lost=0,
        finished=True,
        info={HIDES_WAITS: "1"} if may_wait else {},
        warnings=skipped_lines(path, skipped, first_skipped),
        mode="cpu" if modes == {"cpu"} else "wall",
    )
    return Imported(run, stacks)


def _number(text: str) -> int:
    return int(text) if _NUMBER.fullmatch(text) else 0


def _thread(name: str) -> tuple[int, str]:
    """Its id and its name. Austin gives one or the other."""
    check_name(name)
    return (int(name), f"thread {name}") if _NUMBER.fullmatch(name) else (NO_ID, name)


def _frame(label: str) -> Frame:
    check_name(label)
    if label == _INVALID:
        return GAP_FRAMES[Gap.PYTHON_FRAMES]
    found = (_CPP_FRAME if "::" in label else _PYTHON_FRAME).fullmatch(label)
    if found is None:
        return Frame(label or "[no name]", "unknown")
    file, name = found[1] or None, found[2] or "[no name]"
    line = _number(found[3]) or None
    if file and LIBRARY.search(file):
        return Frame(name, "native", library=file)
    if not file or file == "kernel" or file.startswith("native@"):  # an address follows
        return Frame(name, "native")
    if _NATIVE_FILE.search(file):
        return Frame(name, "native", file, line=line)
    return Frame(name, "python", file, line=line)
