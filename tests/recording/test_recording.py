"""The file: what the C encoder writes, the Python reader gives back."""

import ctypes
import os
import re
import stat
import struct
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jitprof
from jitprof.recording import constants
from jitprof.recording.constants import Tag
from jitprof.recording.format import pack_record, pack_text
from jitprof.recording.source import decompress
from jitprof.symbols.frames import GAP_FRAMES, NOT_RECORDED
from support.compilers import CORE, NATIVE, NATIVE_TESTS, compile_c
from support.programs import WATCHDOG_SECONDS
from support.recordings import VERSION_1, VERSION_2
from support.stacks import names, samples, under, user_frames

PERIOD_NS, UNIT_NS = 1_000_000, 50_000


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    library = tmp_path_factory.mktemp("encoder") / "libencode.so"
    compile_c("-shared", "-fPIC", "-Wl,-Bsymbolic", NATIVE_TESTS / "encode.c", *CORE, "-o", library)
    return ctypes.CDLL(str(library))


@pytest.fixture(scope="module")
def load_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("recordings") / "made.jitprof"

    def load(data):
        path.write_bytes(data)
        return jitprof.load(path)

    return load


def beginning(function_names=()):
    header = constants.MAGIC + struct.pack("<I", constants.FORMAT_VERSION)
    records = [pack_record(Tag.START, struct.pack("<IIQ", 7, 1000, 0) + pack_text("x86_64"))]
    for code, name in enumerate(function_names, 1):
        numbers = struct.pack("<QQQIiI", code, 0, 0, 1, 0, 0)
        records.append(pack_record(Tag.REGION, numbers + b"".join(map(pack_text, (name, "", "")))))
    return header + b"".join(records)


def encode(encoder, batches):
    encoder.encode_begin(ctypes.c_uint64(PERIOD_NS))
    data, size = ctypes.c_void_p(), 0
    for batch in batches:
        for at, thread, periods, codes in batch:
            array = (ctypes.c_uint64 * len(codes))(*codes)
            encoder.encode_sample(ctypes.c_uint64(at), thread, periods, len(codes), array)
        size = encoder.encode_flush(ctypes.byref(data))
    return ctypes.string_at(data, size) if size else b""


NAMES = st.lists(st.text(st.characters(), min_size=1), min_size=5, max_size=5, unique=True)
SAMPLE = st.tuples(
    st.integers(0, 2**60),
    st.integers(1, 3),
    st.sampled_from([1, 1, 1, 2, 300, 70_000, 2**31 - 1]),
    st.lists(st.integers(1, 5), min_size=1, max_size=40),
)
BATCHES = st.lists(st.lists(SAMPLE, max_size=20), max_size=4)


def sample_counts(profile):
    return Counter({(s.thread_id, names(s)): s.samples for s in profile.stacks})


@given(function_names=NAMES, batches=BATCHES)
def test_samples_come_back_as_they_went_in(encoder, load_bytes, function_names, batches):
    counts, periods = Counter(), Counter()
    for _, thread, weight, codes in (sample for batch in batches for sample in batch):
        key = thread, tuple(function_names[code - 1] for code in codes)
        counts[key] += 1
        periods[key] += weight
    profile = load_bytes(beginning(function_names) + encode(encoder, batches))
    assert sample_counts(profile) == counts
    for stack in profile.stacks:
        assert stack.seconds == pytest.approx(periods[stack.thread_id, names(stack)] / 1000)


@given(batches=BATCHES)
def test_the_timeline_has_each_sample_in_time_order(encoder, load_bytes, batches):
    wanted = Counter(
        (thread, "".join("abcde"[code - 1] for code in codes), at // UNIT_NS * UNIT_NS, periods)
        for batch in batches
        for at, thread, periods, codes in batch
    )
    found = Counter()
    for line in load_bytes(beginning("abcde") + encode(encoder, batches))._timeline():
        assert list(line.ends_ns) == sorted(line.ends_ns)
        for index, end, length in zip(*line[-3:], strict=True):
            stack = line.stacks[index]
            found[stack.thread_id, "".join(names(stack)), end, length // PERIOD_NS] += 1
    assert found == wanted


@given(batches=BATCHES, data=st.data())
def test_a_file_cut_anywhere_keeps_all_before_the_cut(encoder, load_bytes, batches, data):
    start = beginning("abcde")
    body = encode(encoder, batches)
    cut = data.draw(st.integers(0, len(body)))
    whole_batches = max(
        n for n in range(len(batches) + 1) if len(encode(encoder, batches[:n])) <= cut
    )
    profile = load_bytes(start + body[:cut])
    at_least = sample_counts(load_bytes(start + encode(encoder, batches[:whole_batches])))
    assert at_least <= sample_counts(profile) <= sample_counts(load_bytes(start + body))
    assert not profile._runs[0].warnings


@given(data=st.data())
def test_a_real_recording_cut_or_damaged_opens_or_is_refused(load_bytes, data):
    recording = bytearray(VERSION_1.read_bytes())
    at = data.draw(st.integers(0, len(recording) - 1))
    if data.draw(st.booleans()):
        del recording[at:]
    else:
        recording[at] ^= data.draw(st.integers(1, 255))
    try:
        profile = load_bytes(recording)
    except jitprof.JitprofError:
        assert at < len(beginning())
    else:
        assert profile.samples <= jitprof.load(VERSION_1).samples


def test_unknown_records_and_longer_records_are_read_past(encoder, load_bytes):
    longer = pack_record(Tag.PROGRESS, struct.pack("<QQQI", 2 * 10**9, 0, 3, 0) + b"from later")
    body = encode(encoder, [[(0, 1, 1, [1])]])
    profile = load_bytes(beginning("a") + pack_record(999, b"from later") + longer + body)
    assert (profile.samples, profile.lost, profile.duration) == (1, 3, 2.0)


def test_code_that_the_file_never_defines_makes_a_stack_incomplete(encoder, load_bytes):
    (stack,) = load_bytes(beginning("a") + encode(encoder, [[(0, 1, 1, [1, 2])]])).stacks
    assert (names(stack), stack.complete) == (("a", "[not recorded]"), False)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"main;work\n", "is not a jitprof recording"),
        (constants.MAGIC[:5], "is cut short"),
        (constants.MAGIC + struct.pack("<I", 1), "is cut short"),
        (
            constants.MAGIC + struct.pack("<I", 3),
            "is format 3; this jitprof reads up to 2. Upgrade",
        ),
    ],
)
def test_a_file_that_cannot_be_read_says_why(load_bytes, data, cause):
    with pytest.raises(jitprof.JitprofError, match=cause):
        load_bytes(data)


@pytest.mark.short
def test_a_recording_of_format_1_opens_whole():
    profile = jitprof.load(VERSION_1)
    assert (profile.samples, profile.lost) == (81, 0)
    stack = profile.stacks[0]
    assert [(frame.name, frame.kind) for frame in stack.frames if not frame.plumbing] == [
        ("<module>", "python"),
        ("main", "python"),
        ("driver", "jit"),
        ("solve", "jit"),
    ]
    assert (stack.thread_name, stack.state, stack.complete) == ("MainThread", "jit", True)
    assert next(frame.line for frame in stack.frames if frame.name == "main") == 18
    assert samples(under(profile.stacks, "_PyEval_EvalFrameDefault")) == profile.samples


@pytest.mark.short
def test_a_recording_of_format_2_opens_whole():
    profile = jitprof.load(VERSION_2)
    (run,) = profile._runs
    assert (profile.samples, profile.lost, run.throttled, run.mode) == (168, 0, 2, "wall")
    assert all(stack.complete for stack in profile.stacks)
    assert not run.warnings
    working = [stack for stack in profile.stacks if stack.frames[-1].name == "step"]
    assert len({stack.thread_id for stack in working}) == 2
    assert [(each.name, each.line) for each in user_frames(working[0].frames)] == [
        ("<module>", 37),
        ("main", 28),
        ("solving", None),
        ("solve", 17),
        ("solve.<parallel loop>", 20),
        ("step", 11),
    ]
    (sleeper,) = [stack for stack in profile.stacks if stack.thread_name == "sleeper"]
    assert (sleeper.state, round(sleeper.seconds, 2)) == ("idle", 0.1)
    assert {"solve", "step"} <= {each.name for each in run.compiles}
    assert "value = step(value)" in decompress(run.sources["/opt/demo/program.py"])


def test_a_recording_is_its_owners_alone_and_opens_while_it_is_written(tmp_path):
    path = tmp_path / "growing.jitprof"
    usual_mask = os.umask(0)
    try:
        with jitprof.Profiler(path) as profiler:
            deadline = time.monotonic() + WATCHDOG_SECONDS
            while not (early := jitprof.load(path)).samples and time.monotonic() < deadline:
                sum(range(100_000))
    finally:
        os.umask(usual_mask)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert 0 < early.samples <= profiler.profile.samples
    assert (early._runs[0].finished, early._runs[0].warnings) == (False, ())


def test_c_and_python_give_gaps_the_same_names():
    in_c = re.findall(r'\[JP_GAP_(\w+)\] = "(.*)"', (NATIVE / "base/format.h").read_text())
    in_python = {gap.name: GAP_FRAMES[gap].name for gap in constants.Gap if gap}
    assert dict(in_c) == {"NONE": NOT_RECORDED.name, **in_python}


def test_loading_several_recordings_adds_them_up(tmp_path):
    copy = tmp_path / "copy.jitprof"
    copy.write_bytes(VERSION_1.read_bytes())
    once, twice = jitprof.load(VERSION_1), jitprof.load(VERSION_1, copy)
    assert (twice.samples, len(twice.stacks)) == (2 * once.samples, len(once.stacks))
    assert twice.seconds == pytest.approx(2 * once.seconds)
    assert twice.duration == pytest.approx(once.duration, abs=1e-5)
