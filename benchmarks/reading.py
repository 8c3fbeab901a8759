"""An hour's recording: its size, the encoder's memory, and reading it against vmprof's reader."""

import importlib.util
import io
import random
import runpy
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import HERE, build, median_and_margin, paired_ratios

from jitprof.recording.constants import FORMAT_VERSION, MAGIC, Tag
from jitprof.recording.format import U32, pack_record, pack_text

HOUR = 3_600_000
STACKS, FUNCTIONS = 10_000, 2_000
# For the hour vmprof would need gigabytes. Its time is linear in the samples, and is scaled.
VMPROF_SAMPLES = HOUR // 36
ROUNDS = 5
RATE = 997
MB = 10**6

Stacks = list[tuple[int, ...]]


def call_stacks(count: int = STACKS) -> Stacks:
    """Each is 30 to 50 deep, and leaves an earlier one somewhere in that one's inner half."""
    chance = random.Random(0)
    stacks: Stacks = []
    for _ in range(count):
        depth = chance.randint(30, 50)
        shared = chance.choice(stacks)[: chance.randrange(depth // 2, depth)] if stacks else ()
        stacks.append((*shared, *chance.choices(range(1, FUNCTIONS + 1), k=depth - len(shared))))
    return stacks


def core_sources() -> list[str]:
    """The shared library does not export the encoder."""
    targets = runpy.run_path(str(HERE.parent / "native" / "targets.py"))
    return [*targets["this_machine"]().core_sources(HERE.parent), "-pthread", "-lm"]


def write_recording(path: Path, replay: Path, stacks: Stacks, samples: int) -> list[float]:
    """Returns the MB that the encoder had added at each tenth of the run."""
    records = [pack_record(Tag.START, struct.pack("<IIQ", 1, RATE, 0) + pack_text("x86_64"))]
    for code in range(1, FUNCTIONS + 1):
        names = (f"function_{code}", f"/project/module_{code % 100}.py")
        strings = b"".join(b"\1" + pack_text(name) for name in names)
        line_table = U32.pack(200) + b"\xd8\x04\x08\x80\x00" * 40
        records.append(
            pack_record(Tag.PYTHON_CODE, struct.pack("<Qi", code, code) + strings + line_table)
        )
    path.write_bytes(MAGIC + U32.pack(FORMAT_VERSION) + b"".join(records))
    listing = path.with_suffix(".stacks")
    listing.write_bytes(b"".join(struct.pack(f"<{len(s) + 1}Q", len(s), *s) for s in stacks))
    printed = subprocess.check_output([replay, str(samples), listing, path])
    return [int(kib) * 1024 / MB for kib in printed.split()]


def write_vmprof(path: Path, stacks: Stacks, samples: int) -> None:
    """The same stacks in version 7 of vmprof's format, which has a time for each sample too."""
    chance = random.Random(0)
    addresses = [0x7F0000000000 + 256 * code for code in range(FUNCTIONS + 1)]
    traces = [
        struct.pack(f"<B{len(s) + 3}q", 1, 1, len(s), *(addresses[at] for at in reversed(s)), 1)
        for s in stacks
    ]
    with path.open("wb") as file:
        file.write(struct.pack("<5q", 0, 3, 0, 10**6 // RATE, 0) + b"\5\0\7\0\7cpython")
        for number in range(samples):
            file.write(chance.choice(traces) + struct.pack("<q", number * 10**9 // RATE))
        for code in range(1, FUNCTIONS + 1):
            name = f"py:function_{code}:{code}:/project/module_{code % 100}.py".encode()
            file.write(struct.pack("<Bqq", 2, addresses[code], len(name)) + name)


def read(reader: str, path: str) -> None:
    """Prints the samples read, the CPU seconds that took, and this process's peak KiB."""
    if reader == "vmprof":
        import vmprof

        began = time.process_time()
        samples = len(vmprof.read_profile(path).profiles)
    else:
        from jitprof import load
        from jitprof.analysis.options import Options
        from jitprof.reports.views.by_name import VIEWS, write_text

        began = time.process_time()
        profile = load(path)
        write_text(VIEWS["summary"](profile, Options()), io.StringIO())
        samples = profile.samples
    seconds = time.process_time() - began
    print(samples, seconds, Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def measure(reader: str, path: Path, samples: int) -> tuple[float, float]:
    """CPU seconds and peak MB, in a new process."""
    count, seconds, kib = subprocess.check_output([sys.executable, __file__, reader, path]).split()
    assert int(count) == samples
    return float(seconds), int(kib) * 1024 / MB


def spread(values: list[float]) -> str:
    return "{:.2f} ± {:.2f}".format(*median_and_margin(values))


def main() -> None:
    if importlib.util.find_spec("vmprof") is None:
        sys.exit("this needs vmprof: pip install '.[benchmarks]'")
    stacks = call_stacks()
    with tempfile.TemporaryDirectory() as name:
        hour, tenth, peer = (Path(name, each) for each in ("hour", "tenth", "peer"))
        replay = build("reading.c", Path(name, "replay"), *core_sources())
        added = write_recording(hour, replay, stacks, HOUR)
        write_recording(tenth, replay, stacks, HOUR // 10)
        write_vmprof(peer, stacks, VMPROF_SAMPLES)
        print(f"{HOUR:,} samples of one thread over {STACKS:,} stacks, 30 to 50 frames deep")
        print(f"On disk: {hour.stat().st_size / MB:.1f} MB (target: 15 or less)")
        print(
            f"Added by the encoder: {added[0]:.1f} MB after a tenth, {added[-1]:.1f} at the end,"
            f" {max(added):.1f} at most (target: 30 or less, flat)"
        )
        jobs = [
            ("jitprof", hour, HOUR),
            ("jitprof", tenth, HOUR // 10),
            ("vmprof", peer, VMPROF_SAMPLES),
        ]
        rounds = [[measure(*job) for job in jobs] for _ in range(ROUNDS)]

    ours, ours_tenth, theirs = ([each[job][0] for each in rounds] for job in range(len(jobs)))
    theirs = [seconds * HOUR / VMPROF_SAMPLES for seconds in theirs]
    peak = max(each[0][1] for each in rounds)
    print(f"Load and summary: {spread(ours)} s, in {peak:.0f} MB (target: 300 or less)")
    print(f"vmprof.read_profile: {spread(theirs)} s, scaled from {VMPROF_SAMPLES:,} samples")
    print(f"Times faster: {spread(paired_ratios(theirs, ours))} (target: 20 or more)")
    growth = spread(paired_ratios(ours, ours_tenth))
    print(f"Time for 10 times the samples: {growth} times (target: 11 or less)")


if __name__ == "__main__":
    read(*sys.argv[1:]) if sys.argv[1:] else main()
