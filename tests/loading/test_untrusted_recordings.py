"""Recordings that are damaged, or made to do harm."""

import os
import random
import struct
import zlib
from bisect import bisect_right
from collections import Counter
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitprof
from jitprof.binary.demangle import demangled
from jitprof.loading.load import profile_of
from jitprof.recording import framing, limits
from jitprof.recording.constants import Tag
from jitprof.recording.contents import Contents, parse
from jitprof.recording.format import FRAME, MARK, U32, pack_record, pack_text
from jitprof.recording.source import LARGEST_SOURCE
from jitprof.symbols import libraries
from support.mutations import mutated, show_in_every_way
from support.recordings import (
    HEADER,
    VERSION_1,
    VERSION_2,
    VERSION_2_MEMORY,
    Recording,
    milliseconds,
)
from support.sources import source_payload

STACKS = ["ab", "abc", "ad", "e", "ab", "efg", "ad", "abc"]


def opened(data):
    return profile_of([("made", bytes(data))])


def long_run():
    """Each flush is another thread's, so that a thread's id tells what its stack was."""
    made = Recording()
    for thread, stack in enumerate(STACKS * 2):
        made.busy(stack, 0, 5, thread).progress(thread)
    return made


def damaged(data, kind, at, size):
    """The result, and the bytes of `data` that were touched."""
    noise = random.Random(at).randbytes(size)
    if kind == "insert":
        return data[:at] + noise + data[at:], range(at, at + 1)
    new = {"flip": bytes(x ^ (y or 1) for x, y in zip(data[at:], noise, strict=False))}
    new |= {"zero": bytes(size), "cut": b""}
    return data[:at] + new[kind] + data[at + size :], range(at, at + size)


@settings(max_examples=400)
@given(
    kind=st.sampled_from(["flip", "zero", "cut", "insert"]),
    at=st.integers(len(bytes(Recording())), len(bytes(long_run())) - 500),
    size=st.integers(1, 4) | st.integers(1, 300),
)
def test_damage_loses_only_the_records_that_it_touches(kind, at, size):
    made = long_run()
    data, touched = damaged(bytes(made), kind, at, size)
    ends = list(accumulate(map(len, made.records), initial=len(HEADER)))
    first, last = (bisect_right(ends, edge) - 1 for edge in (touched[0], touched[-1]))
    spared = opened(HEADER + b"".join(made.records[:first] + made.records[last + 1 :]))

    profile = opened(data)
    assert profile.samples >= spared.samples
    assert profile.duration == spared.duration
    assert profile._runs[0].warnings or data == bytes(made) or touched.start in ends
    for stack in profile.stacks:
        truth = STACKS[stack.thread_id % len(STACKS)]
        shown = "".join("?" if frame.kind == "unknown" else frame.name for frame in stack.frames)
        assert stack.complete == (shown == truth)
        assert all(x in (y, "?") for x, y in zip(shown[::-1], truth[::-1], strict=False))


def test_any_damage_to_a_length_loses_that_record_alone():
    made = long_run()
    victim = next(at for at, each in enumerate(made.records) if each[2] == Tag.LEAF_SAMPLES)
    at = len(HEADER) + sum(map(len, made.records[:victim])) + 4
    data = bytes(made)
    for length in [*range(400), len(data), 2**32 - 1]:
        if U32.pack(length) != data[at : at + 4]:
            contents = parse(data[:at] + U32.pack(length) + data[at + 4 :], "made")
            assert (len(contents.batches), contents.damaged_parts) == (2 * len(STACKS) - 1, 1)


@pytest.mark.parametrize("where", [0, 5, 9, FRAME.size, None], ids=str)
def test_records_inside_a_damaged_or_torn_record_are_not_believed(where):
    made = Recording().busy("a", 0, 5)
    inner = Recording().busy("a", 0, 70).records[-1]
    outer = bytearray(pack_record(Tag.IMAGE, b"12345678" + U32.pack(0) + 2 * inner + bytes(40)))
    if where is None:
        profile = opened(bytes(made) + outer[:-10])
        assert not profile._runs[0].warnings
    else:
        outer[where] ^= 1
        profile = opened(bytes(made) + outer + Recording().progress(9).records[-1])
        assert profile.duration == pytest.approx(0.009)
    assert profile.samples == 5


def test_a_second_recording_in_the_file_is_not_read_as_more_of_the_first():
    first, second = Recording().busy("a", 0, 5), Recording().busy("b", 0, 9)
    for data in bytes(first) + bytes(second), bytes(first) + b"".join(second.records):
        profile = opened(data)
        assert (milliseconds(profile), profile._runs[0].damaged_parts) == ({"a": 5}, 1)


def test_false_starts_cost_no_more_than_some_passes_over_the_file(monkeypatch):
    count = 20_000
    false_starts = b"".join(
        FRAME.pack(MARK, Tag.IMAGE, FRAME.size * (count - at - 1), 0) for at in range(count)
    )
    made = Recording().busy("a", 0, 5)
    data = HEADER + made.records[0] + b"?" + false_starts + b"".join(made.records[1:])
    checked, crc32 = [], zlib.crc32
    monkeypatch.setattr(
        framing.zlib, "crc32", lambda part, *rest: checked.append(len(part)) or crc32(part, *rest)
    )
    assert len(parse(data, "made").batches) == 1
    assert sum(checked) < 30 * len(data)


def test_whatever_a_stack_needs_and_lacks_makes_it_incomplete():
    made = Recording().region(1, "a").region(2, "b", image=77)
    made.add(Tag.STATE, struct.pack("<Q", 3) + pack_text("gc"))
    made.nodes([(0, 0, 1), (1, 0, 2), (1, 0, 99), (4, 0, 1), (0, 0, 3)])
    made.nodes([(0, 0, 2)])  # a number cannot be given another meaning
    for leaf in range(1, 7):
        made.samples((leaf, 1), thread=leaf)
    stacks = opened(made).stacks
    assert [(each.thread_id, each.frames[0].name) for each in stacks if each.complete] == [(1, "a")]
    assert all("unknown" in {x.kind for x in each.frames} for each in stacks if not each.complete)
    assert len(stacks) == 6


def test_the_nodes_after_a_lost_record_keep_their_stacks():
    made = Recording().region(1, "a").region(2, "b").nodes([(0, 0, 1)])
    made.nodes([(1, 0, 2), (5, 0, 2), (10, 0, 1), (20, 0, 1)], first=10)
    made.samples((10, 1), (11, 2), (12, 3), (13, 4))
    paths = {"".join(x.name[0] for x in each.frames) for each in opened(made).stacks}
    assert paths == {"ab", "[b", "aba", "["}  # a gap's name is in brackets


def chain(depth, leaves=1, name="a"):
    rows = [(at, 0, 1) for at in range(depth)] + [(depth, at, 0) for at in range(leaves)]
    return Recording().region(1, name).nodes(rows)


def many_threads_on(made, leaf, threads):
    for thread in range(threads):
        made.samples((leaf, 1), thread=thread)
    return made


def many_heaps_on(made, node, heaps):
    return made.memory(1, *((node, heap, 1, 1, 1, 1) for heap in range(heaps)))


def inline_bomb():
    calls = U32.pack(2000) + struct.pack("<Qi", 2, 1) * 2000
    made = Recording().region(1, "a", more=struct.pack("<4I", 0, 1, 0, 9) + calls)
    made.nodes([(0, 0, 1)] * 600)
    return made.samples(*((leaf, leaf) for leaf in range(1, 601)))


def name_bomb():
    made = Recording().region(1, "n" * 10**6).nodes([(0, at, 1) for at in range(3000)])
    return made.samples(*((leaf, leaf) for leaf in range(1, 3001)))


def source_bomb():
    made, compressed = Recording(), zlib.compress(b"\n" * LARGEST_SOURCE)
    for file in range(20):
        made.add(Tag.SOURCE, source_payload(f"{file}.py", compressed))
    return made


def library(made, code, path, identity=b"\x7fELF"):
    numbers = struct.pack("<QQQQQI", code, 0, 0, 0, 2**63, 0)
    return made.add(Tag.LIBRARY, numbers + U32.pack(len(identity)) + identity + pack_text(path))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Recording(rate=10**7), "a rate of 10,000,000 Hz; the limit is 1,000,000"),
        (lambda: Recording().nodes([(0, 0, 1)], 2**31), "nodes; the limit is 16,000,000"),
        (lambda: Recording(host="n" * (2**20 + 1)), "a name of 1,048,577 characters"),
        (lambda: library(Recording(), 1, "/numba" * 2000), "a library path of 12,000"),
        (lambda: chain(17_000).samples((17_000, 1)), "a stack of 17,001 frames"),
        (name_bomb, "frames in its call tree"),
        (inline_bomb, "frames in its call tree"),
        (source_bomb, "bytes of source"),
    ],
)
def test_a_recording_past_a_limit_is_refused_in_one_line(make, cause):
    with pytest.raises(jitprof.JitprofError, match=f"^made .*{cause}.*$"):
        opened(make())


def test_the_deepest_stacks_that_are_written_are_well_within_the_limits():
    made = chain(2048).samples(*((leaf, leaf) for leaf in range(1, 2049, 8)))
    assert max(len(stack.frames) for stack in opened(made).stacks) == 2041


@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (lambda: many_threads_on(chain(16_000), 16_000, 2000), 2000),
        (lambda: many_threads_on(chain(999, name="n" * 10**5), 999, 9), 9),
        (lambda: many_heaps_on(chain(16_000), 16_000, 2000), 2000),
    ],
)
def test_many_rows_on_one_deep_stack_share_its_nodes(make, rows):
    profile = opened(make())
    assert len(profile.stacks or profile.allocations) == rows
    assert len(profile._tree.parents) <= 16_001


def test_a_name_past_the_limit_is_cut_short_and_the_recording_opens():
    (stack,) = opened(chain(1, name="n" * 2**21).samples((1, 1))).stacks
    assert stack.frames[0].name == "n" * (2**20 - 3) + "..."


def test_inlined_calls_may_make_a_stack_deeper_than_any_that_is_recorded():
    calls = U32.pack(9) + struct.pack("<Qi", 2, 1) * 9
    made = Recording().region(1, "a", more=struct.pack("<4I", 0, 1, 0, 9) + calls)
    (stack,) = opened(made.nodes([(at, 0, 1) for at in range(2048)]).samples((2048, 1))).stacks
    assert len(stack.frames) == 20_480


def test_a_whole_record_of_any_size_is_read(monkeypatch):
    monkeypatch.setattr(framing, "_LARGEST_TORN_RECORD", 100)
    profile = opened(Recording().busy("a", 0, 500))
    assert (profile.samples, profile._runs[0].damaged_parts) == (500, 0)


def test_a_file_too_large_for_memory_is_refused_unread(tmp_path, monkeypatch):
    reads = []

    def add_records(contents, data, *rest):
        reads.append(len(data))
        assert sum(reads) <= 2**16
        return len(data)

    monkeypatch.setattr(Contents, "add_records", add_records)
    path = Recording().write(tmp_path / "huge")
    os.truncate(path, limits.LARGEST_FILE + 1)
    with pytest.raises(jitprof.JitprofError, match=f"limit of {limits.LARGEST_FILE:,} bytes"):
        jitprof.load(path)


@pytest.mark.parametrize(("tag", "heavy"), [(Tag.SAMPLES, b""), (Tag.LEAF_SAMPLES, b"\xff" * 4)])
def test_columns_of_no_width_cannot_stand_for_billions_of_samples(tag, heavy):
    payload = struct.pack("<IIIIQ", 1, 2**32 - 1, 1000, 1, 0) + heavy + bytes(4)
    profile = opened(Recording().add(tag, payload))
    assert (profile.samples, profile._runs[0].damaged_parts) == (0, 1)


def test_memory_that_is_cut_short_or_goes_back_in_time_is_damage():
    made = Recording().memory(5, ("a", 1, 8, 1, 8, 8)).memory(4, ("a", 1, 9, 1, 9, 9))
    profile = opened(made.add(Tag.MEMORY, struct.pack("<QQQI", 2**40, 0, 0, 2**32 - 1)))
    assert ([x.bytes for x in profile.allocations], profile._runs[0].damaged_parts) == ([8], 2)


def test_a_name_that_doubles_forty_times_is_not_expanded():
    def doubling(times):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        ids = [*digits, *(f"1{digit}" for digit in digits)]
        return "1pIiiE" + "".join(f"S_IS{id}_S{id}_E" for id in ids[:times])

    assert demangled(f"_Z1fI{doubling(0)}Evv") == "void f<p<int, int>>"
    assert demangled(f"_ZN1a1bE{doubling(40)}") == "a::b"
    assert demangled(f"_Z1fI{doubling(40)}Evv").startswith("_Z1fI")


def test_a_pipe_with_no_writer_is_empty_and_one_with_a_writer_is_read(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(jitprof.JitprofError, match="is empty"):
        jitprof.load(tmp_path / "pipe")
    reader, writer = os.pipe()
    with open(reader), open(writer, "wb") as stream:
        stream.write(bytes(Recording().busy("a", 0, 5)))
        stream.close()
        assert jitprof.load(f"/dev/fd/{reader}").samples == 5


def test_of_the_paths_in_a_recording_only_plain_files_are_opened_and_not_often(
    tmp_path, monkeypatch
):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "plain").write_bytes(b"\x7fELF")
    (tmp_path / "link").symlink_to("/proc/self/status")
    paths = ["pipe", "link", ".", "a\0b", "\ud800", *("./" * at + "plain" for at in range(100))]
    made = Recording(directory=str(tmp_path))
    for code, path in enumerate(paths, 1):
        library(made, code, path).nodes([(0, 0, code)], code).samples((code, 1))
    files, mapped = Counter(), libraries._mapped
    monkeypatch.setattr(
        libraries, "_mapped", lambda path: files.update([os.path.basename(path)]) or mapped(path)
    )
    assert opened(made).samples == len(paths)
    assert files == {"plain": 8}


def test_recorded_source_is_shown_and_never_run(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\n".encode()
    source = pack_record(Tag.SOURCE, source_payload("/opt/demo/program.py", zlib.compress(code)))
    assert show_in_every_way(VERSION_1.read_bytes() + source, random.Random(0))
    assert not (tmp_path / "ran").exists()


@settings(max_examples=60)
@given(
    fixture=st.sampled_from([VERSION_1, VERSION_2, VERSION_2_MEMORY]), seed=st.integers(0, 2**32)
)
def test_fields_of_any_value_are_shown_or_refused(fixture, seed):
    """Any exception but a refusal fails it."""
    chance = random.Random(seed)
    show_in_every_way(mutated(fixture.read_bytes(), chance), chance)
