"""Opening a recording of deep recursion: time and memory at ten times the nodes.

Each level of the recursion has sampled callees of its own. So at ten times the depth there are ten
times the nodes, and a hundred times the frames in all the stacks.
"""

import struct
import tempfile
from pathlib import Path

from common import paired_ratios
from reading import RATE, measure, spread

from jitprof.recording.constants import FORMAT_VERSION, MAGIC, Tag
from jitprof.recording.format import U32, pack_record, pack_text

DEEPEST = 2000
CALLEES = 50
ROUNDS = 5


def write_recording(path: Path, depth: int) -> int:
    """Returns the number of samples, which is one for each callee at each level."""
    records = [pack_record(Tag.START, struct.pack("<IIQ", 1, RATE, 0) + pack_text("x86_64"))]
    for code in range(1, CALLEES + 2):
        names = b"".join(b"\1" + pack_text(name) for name in (f"function_{code}", "/project/a.py"))
        records.append(pack_record(Tag.PYTHON_CODE, struct.pack("<Qi", code, 1) + names + bytes(4)))
    nodes = [(level, 0, 1) for level in range(depth)]
    nodes += ((level + 1, 0, code + 2) for level in range(depth) for code in range(CALLEES))
    rows = b"".join(struct.pack("<IIQ", *node) for node in nodes)
    records.append(pack_record(Tag.NODES, struct.pack("<II", 1, len(nodes)) + rows))
    count, period_ns = depth * CALLEES, 10**9 // RATE
    leaves = struct.pack(f"<II{count}I", 1, count, *range(depth + 1, len(nodes) + 1))
    records.append(pack_record(Tag.LEAVES, leaves))
    head = struct.pack("<IIIIQI", 1, count, period_ns, period_ns, 0, 0)
    columns = struct.pack(f"<B{count}I", 4, *range(1, count + 1)) + b"\1" * (1 + count) + bytes(2)
    records.append(pack_record(Tag.LEAF_SAMPLES, head + columns))
    path.write_bytes(MAGIC + U32.pack(FORMAT_VERSION) + b"".join(records))
    return count


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = {depth: Path(folder, str(depth)) for depth in (1, DEEPEST // 10, DEEPEST)}
        samples = {path: write_recording(path, depth) for depth, path in paths.items()}
        rounds = [[measure("jitprof", *job) for job in samples.items()] for _ in range(ROUNDS)]
    print(f"Recursion {DEEPEST:,} deep, with {DEEPEST * (CALLEES + 1):,} nodes")
    for column, (what, unit) in enumerate([("Time", "s"), ("Memory", "MB")]):
        # The recording of one level shows what does not depend on the size.
        small, large = ([each[at][column] - each[0][column] for each in rounds] for at in (1, 2))
        growth = spread(paired_ratios(large, small))
        print(
            f"{what} to load and summarise: {spread(large)} {unit}, {growth} times that of a tenth"
        )


if __name__ == "__main__":
    main()
