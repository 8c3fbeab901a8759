"""Generated code that nobody registered, and other places where a native walk stops."""

import ctypes
import mmap
import os

import pytest

import jitprof
from jitprof.recording import contents
from jitprof.recording.constants import Gap, Tag
from jitprof.recording.format import GAP_CODE
from support.executable import JUNK_IN_RBP, Memory, arm64, keep_calling, profile_of
from support.platforms import IS_ARM
from support.programs import command
from support.stacks import names, samples

Spin = ctypes.CFUNCTYPE(None, ctypes.c_int)


def mapped(descriptor):
    if descriptor >= 0:
        os.ftruncate(descriptor, mmap.PAGESIZE)
    try:
        memory = mmap.mmap(descriptor, mmap.PAGESIZE, prot=7)
    except PermissionError:
        pytest.skip("this system does not let such memory be executable")
    memory.write(JUNK_IN_RBP)
    function = Spin(ctypes.addressof(ctypes.c_char.from_buffer(memory)))
    function.memory = memory
    return function


def record(path, *functions):
    with jitprof.Profiler(path, rate=2000) as profiler:
        for function in functions:
            keep_calling(function, 0.15)
    return profiler.profile


def gaps(stack):
    return [frame.name for frame in stack.frames if frame.kind == "unknown"]


def above(stack, name):
    """The functions from the root to the last one of this name."""
    functions = [frame.name for frame in stack.frames]
    return tuple(functions[: len(functions) - functions[::-1].index(name)])


@pytest.mark.short
def test_unknown_code_is_one_gap_under_the_frames_that_it_has_when_registered():
    memory = Memory(JUNK_IN_RBP)
    seen = []
    for is_registered in (False, True):
        region = is_registered and jitprof.register_code(memory.address, len(JUNK_IN_RBP), "spin")
        seen.append(max(profile_of(memory.function()), key=lambda stack: stack.samples))
    region.close()
    unknown, known = seen
    assert (unknown.complete, unknown.state, known.complete) == (False, "unknown", True)
    assert gaps(unknown) == ["[unknown code]"]
    assert unknown.frames[-1].library == "anonymous memory"
    assert above(unknown, "keep_calling") == above(known, "keep_calling")


def test_code_without_a_rule_is_one_gap_too():
    memory = Memory(JUNK_IN_RBP)
    with jitprof.register_code(memory.address, len(JUNK_IN_RBP), "spin", [(19, 8)]):
        stack = max(profile_of(memory.function()), key=lambda stack: stack.samples)
    assert gaps(stack) == ["[no unwind rule]"]
    assert names(stack)[-3:] == ("keep_calling", "[no unwind rule]", "spin")
    assert stack.frames[0].kind == "native"


@pytest.mark.also_on("aarch64")
def test_each_stretch_of_unknown_code_between_python_frames_is_one_gap():
    if IS_ARM:  # str x30, [sp, #-16]!; blr x0; ldr x30, [sp], #16; ret
        memory = Memory(arm64(0xF81F0FFE, 0xD63F0000, 0xF84107FE, 0xD65F03C0))
    else:  # push rax; call rdi; pop rax; ret
        memory = Memory(bytes.fromhex("50 ffd7 58 c3"))
    Callback = ctypes.CFUNCTYPE(None)
    call = ctypes.CFUNCTYPE(None, Callback)(memory.address)
    seen = []

    def inner():
        seen.extend(jitprof.dump_stack())

    def outer():
        call(Callback(inner))

    call(Callback(outer))
    shown = [each.name.rpartition(".")[2] for each in seen if each.kind in ("python", "unknown")]
    assert shown[-4:] == ["[unknown code]", "outer", "[unknown code]", "inner"]
    assert sum(each.kind == "unknown" for each in seen) == 2


def test_mappings_are_told_apart_and_named_the_same_in_every_run(tmp_path):
    file = tmp_path / "code cache"
    arena = ctypes.CDLL(None).memfd_create(b"arena", 0)  # some builds of Python lack it
    descriptors = [arena, os.open(file, os.O_RDWR | os.O_CREAT)]
    functions = [mapped(descriptor) for descriptor in (-1, *descriptors)]
    for descriptor in descriptors:
        os.close(descriptor)
    file.unlink()
    profile = record(tmp_path / "out.jitprof", *functions)
    hottest = profile.functions[:3]
    assert {each.name for each in hottest} == {"[unknown code]"}
    assert {each.library for each in hottest} == {"anonymous memory", "memfd:arena", str(file)}

    summary = " ".join(command("report", "out.jitprof", cwd=tmp_path).stdout.split())
    assert "memfd:arena" in summary
    assert "name it with jitprof.register_code()" in summary


def test_a_reader_that_skips_mappings_finds_the_plain_gap(tmp_path):
    path = tmp_path / "out.jitprof"
    assert samples(record(path, mapped(-1)).stacks)
    whole = contents.parse(path.read_bytes(), str(path))
    older = contents.parse(path.read_bytes(), str(path), skip=[Tag.MAPPING])
    addresses = set(map(older.nodes.address_at, whole.nodes.mappings))
    assert addresses == {(GAP_CODE, Gap.UNKNOWN_CODE, False, None)}
