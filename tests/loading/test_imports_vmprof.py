"""vmprof's files, with vmprof's own reader as the oracle."""

import gzip
import io
import shutil
import subprocess
import sys
from collections import Counter

import pytest

import jitprof
from jitprof.analysis.notes import notes_on
from jitprof.loading.load import profile_of
from jitprof.model.selection import Selection
from support.imports import SAMPLES, show_in_every_way, vmprof_file
from support.programs import WATCHDOG_SECONDS, write_program

PROGRAM = """
    import os, sys, threading, time, zlib, _vmprof
    def inner():
        return sum([n * n % 7 for n in range(30000)])
    def outer(depth):
        if depth:
            return outer(depth - 1)
        end = time.thread_time() + 0.15
        while time.thread_time() < end:
            inner()
            zlib.compress(os.urandom(20000))
    def second():
        if "real_time" in flags:
            vmprof.insert_real_time_thread()
        outer(0)
        if "real_time" in flags:
            vmprof.remove_real_time_thread()
    flags, file = sys.argv[1:], open("out", "w+b")
    choices = [name in flags for name in ("memory", "lines", "native", "real_time")]
    vmprof = _vmprof if "pypy" in flags else __import__("vmprof")
    sys.setrecursionlimit(5000)
    vmprof.enable(file.fileno(), 0.001, *choices)
    outer(1500 * ("deep" in flags))
    if "threads" in flags:
        thread = threading.Thread(target=second)
        thread.start()
        thread.join()
    vmprof.disable()
"""


@pytest.fixture
def vmprof():
    return pytest.importorskip("vmprof")


def record(folder, flags):
    python = shutil.which("pypy3") if "pypy" in flags else sys.executable
    if python is None:
        pytest.skip("pypy3 is not installed")
    arguments = [python, write_program(folder, PROGRAM), *flags.split()]
    subprocess.run(arguments, cwd=folder, check=True, timeout=WATCHDOG_SECONDS)
    return folder / "out"


def opened(data, **selection):
    return profile_of([("in", data)], Selection(**selection))


def seconds_by_stack(profile):
    return {
        (each.thread_id, *(frame.name for frame in each.frames)): round(each.seconds, 9)
        for each in profile.stacks
    }


@pytest.mark.parametrize(
    "flags", ["threads", "lines memory native", "real_time threads lines", "pypy native"]
)
def test_totals_agree_with_vmprofs_reader(vmprof, tmp_path, flags):
    path = record(tmp_path, flags)
    theirs, ours = vmprof.read_profile(path), jitprof.load(path)
    assert ours.samples == len(theirs.profiles) > 10
    expected, found = Counter(), Counter()
    for trace, weight, thread, _ in theirs.profiles:
        names = [theirs.adr_dict.get(address, "") for address in trace]
        for name in {name.split(":")[1] for name in names if name.startswith("py:")}:
            expected[thread, name] += weight / 1000
    for stack in ours.stacks:
        for name in {frame.name for frame in stack.frames if frame.kind in ("python", "jit")}:
            found[stack.thread_id, name] += stack.seconds
    assert found == pytest.approx(expected)
    assert ours.seconds == pytest.approx(sum(each[1] for each in theirs.profiles) / 1000)
    assert ours.duration == pytest.approx(theirs.get_runtime_in_microseconds() / 1e6, abs=1e-5)
    assert len({stack.thread_id for stack in ours.stacks}) == 1 + ("threads" in flags)
    assert ours._has_waits == ("real_time" in flags)

    frames = {frame for stack in ours.stacks for frame in stack.frames}
    assert {frame.first_line for frame in frames if frame.name == "inner"} == {2}
    assert {f.line for f in frames if f.name == "inner"} - {2} == {3 if "lines" in flags else None}
    assert any(frame.kind == "native" for frame in frames) == ("native" in flags)
    assert any(frame.kind == "jit" for frame in frames) == ("pypy" in flags)
    assert opened(gzip.compress(path.read_bytes())).stacks == ours.stacks
    show_in_every_way(ours)


@pytest.mark.parametrize("flags", ["deep", "deep lines", "deep pypy"])
def test_a_stack_that_vmprof_cut_off_is_incomplete(vmprof, tmp_path, flags):
    deep = [each for each in jitprof.load(record(tmp_path, flags)).stacks if len(each.frames) > 400]
    rootless = [each for each in deep if all(f.name != "<module>" for f in each.frames)]
    assert {(each.frames[0].name, each.complete) for each in rootless} == {("[too deep]", False)}


@pytest.mark.parametrize(("word", "address"), ["qq", "ii", "iq"])
@pytest.mark.parametrize(("version", "mode"), [(6, 0), (7, 0), (7, 16)])
def test_every_word_size_and_weighting_agrees_with_vmprof(vmprof, word, address, version, mode):
    data = vmprof_file(SAMPLES, version, mode, word, address)
    theirs = vmprof.read_profile(io.BytesIO(data))
    assert opened(data).seconds == pytest.approx(sum(each[1] for each in theirs.profiles) / 1000)


@pytest.mark.short
def test_a_real_time_file_has_a_timeline_to_choose_from():
    data = vmprof_file(SAMPLES, mode=16)
    assert [list(line.ends_ns) for line in opened(data)._timeline()] == [
        [1_000_000, 5_000_000],
        [2_000_000, 4_951_000_000],
    ]
    assert seconds_by_stack(opened(data, start=0.003, end=4.0)) == {
        (1, "main", "work", "ns::f"): 0.002,
        (2, "main"): 0.049,
    }
    assert seconds_by_stack(opened(data, threads=("thread 0x2",))) == {(2, "main"): 1.001}
    with pytest.raises(jitprof.JitprofError, match="does not say at what time"):
        opened(vmprof_file(SAMPLES), end=1.0)


def test_pypys_compiled_loop_is_the_same_call_and_its_other_functions_are_inlined():
    (stack,) = opened(vmprof_file([(0, 0, [6, 64, 3, 12, 3, 10, 1, 10])], 6, mode=8)).stacks
    assert [(frame.name, frame.kind, frame.inlined, frame.file) for frame in stack.frames] == [
        ("main", "jit", False, "a.py"),
        ("work", "jit", True, "C:\\a.py"),
    ]


def test_a_file_torn_anywhere_after_its_header_opens_as_unfinished():
    data = vmprof_file(SAMPLES)
    profiles = [opened(data[:size]) for size in range(52, len(data))]
    assert all("unfinished" in notes_on(profile)[0] for profile in profiles)
    assert list(dict.fromkeys(profile.samples for profile in profiles)) == [0, 1, 2, 3, 4]
    nameless = next(profile for profile in profiles if profile.samples)
    assert not nameless.stacks[0].complete
    assert opened(gzip.compress(data)[:-12]).samples == 4
    assert notes_on(opened(data)) == []


def test_damage_is_told_and_what_came_before_is_kept():
    profile = opened(vmprof_file(SAMPLES)[:-25] + b"\x63")
    assert profile.samples == 4
    assert "is damaged at byte" in notes_on(profile)[0]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: vmprof_file([], version=8), "of version 8; jitprof reads 6 and 7"),
        (lambda: vmprof_file([])[:30], "cut short in its header"),
        (lambda: gzip.compress(vmprof_file([]))[:-8] + bytes(8), "damaged gzip file"),
        (lambda: gzip.compress(vmprof_file([]) + bytes(50 * 10**6)), "the limit for its size"),
        (lambda: vmprof_file([(1, 0, [10] * 20_000)]), "a stack of 20,000 frames"),
    ],
)
def test_a_vmprof_file_that_cannot_be_read_says_why(make, cause):
    with pytest.raises(jitprof.JitprofError, match=cause):
        opened(make())
