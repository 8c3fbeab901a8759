"""Recordings written by hand, record by record. Times are in milliseconds."""

import struct
from itertools import pairwise
from pathlib import Path

from jitprof.recording import constants
from jitprof.recording.compiles import Compile, Trait, pack_compile
from jitprof.recording.constants import Tag
from jitprof.recording.format import pack_record, pack_text

VERSION_1, VERSION_2 = (Path(__file__).parents[1] / f"fixtures/version-{n}.jitprof" for n in (1, 2))
VERSION_2_MEMORY = VERSION_2.with_name("version-2-memory.jitprof")
HEADER = constants.MAGIC + struct.pack("<I", constants.FORMAT_VERSION)
MS = 10**6


def column(cells):
    return b"\4" + struct.pack(f"<{len(cells)}I", *cells)


class Recording:
    """Each letter of a stack such as "abc" is a region of generated code, defined on first use."""

    def __init__(self, pid=7, started=0, rate=1000, **info):
        self.records, self._started = [], started
        self._codes, self._nodes, self._live = set(), {"": 0}, {}
        self.add(Tag.START, struct.pack("<IIQ", pid, rate, started * MS) + pack_text("x86_64"))
        for key, value in info.items():
            self.add(Tag.INFO, pack_text(key) + pack_text(value))

    def __bytes__(self):
        return HEADER + b"".join(self.records)

    def write(self, path):
        path.write_bytes(bytes(self))
        return path

    def add(self, tag, payload):
        self.records.append(pack_record(tag, payload))
        return self

    def region(self, code, name, image=0, more=b""):
        numbers = struct.pack("<QQQIiI", code, image, 0, 1, 0, 0)
        return self.add(Tag.REGION, numbers + b"".join(map(pack_text, (name, "", ""))) + more)

    def nodes(self, rows, first=1):
        """Rows of parent, offset and code. Each node is also the leaf of its number."""
        head, numbers = struct.pack("<II", first, len(rows)), range(first, first + len(rows))
        self.add(Tag.NODES, head + b"".join(struct.pack("<IIQ", *row) for row in rows))
        return self.add(Tag.LEAVES, head + column(numbers)[1:])

    def samples(self, *samples, thread=1):
        """Each is a stack or a leaf's number, its time, and perhaps its periods."""
        leaves = [self._node(each[0]) if isinstance(each[0], str) else each[0] for each in samples]
        steps = [0, *(after[1] - before[1] for before, after in pairwise(samples))]
        heavy = {row: each[2] - 1 for row, each in enumerate(samples) if each[2:]}
        head = struct.pack("<IIIIQI", thread, len(samples), MS, MS, samples[0][1] * MS, len(heavy))
        columns = leaves, steps, heavy, heavy.values()
        return self.add(Tag.LEAF_SAMPLES, head + b"".join(map(column, columns)))

    def busy(self, stack, start, end, thread=1):
        return self.samples(*((stack, at + 1) for at in range(start, end)), thread=thread)

    def thread(self, thread, name):
        return self.add(Tag.THREAD, struct.pack("<II", thread, 1) + pack_text(name))

    def state(self, letter, name):
        """Stacks that end in this letter are in that state."""
        self._codes.add(ord(letter))
        return self.add(Tag.STATE, struct.pack("<Q", ord(letter)) + pack_text(name))

    def compile(self, number, start, end, cpu, parent=0, thread=1):
        times = (self._started + start) * MS, (end - start) * MS, cpu * MS, 0, 0, 0
        record = Compile(number, parent, thread, Trait(0), *times, 1, f"f{number}", "f.py", "()")
        return self.add(Tag.COMPILE, pack_compile(record))

    def progress(self, elapsed, cpu=0, lost=0, throttled=0, flags=constants.STOPPED, resident=0):
        numbers = (
            elapsed * MS,
            cpu * MS,
            lost,
            flags | constants.USED_PERF_EVENT,
            throttled,
            resident,
        )
        return self.add(Tag.PROGRESS, struct.pack("<QQQIQQ", *numbers))

    def memory(self, elapsed, *rows, peak_at=0, errors=()):
        """Each row is a stack or a node, a heap, and its bytes, blocks, live and peak bytes.

        `errors` has the standard errors of those four for each row, if the record is to state them.
        """
        rows = [(self._node(x) if isinstance(x, str) else x, *rest) for x, *rest in rows]
        self._live.update({row[:2]: row[4] for row in rows})
        live = sum(self._live.values()) % 2**64
        head = struct.pack("<QQQI", elapsed * MS, live, peak_at * MS, len(rows))
        body = b"".join(struct.pack("<IIQQQQ", *row) for row in rows)
        tail = b"".join(struct.pack("<QQQQ", *each) for each in errors)
        return self.add(Tag.MEMORY, head + body + tail)

    def _node(self, stack):
        if stack not in self._nodes:
            parent, code = self._node(stack[:-1]), ord(stack[-1])
            if code not in self._codes:
                self._codes.add(code)
                self.region(code, stack[-1])
            self._nodes[stack] = len(self._nodes)
            self.nodes([(parent, 0, code)], first=self._nodes[stack])
        return self._nodes[stack]


def milliseconds(profile):
    """By stack, as `Recording` spells them."""
    found = {}
    for stack in profile.stacks:
        name = "".join(frame.name for frame in stack.frames)
        found[name] = found.get(name, 0) + round(stack.seconds * 1000, 6)
    return found
