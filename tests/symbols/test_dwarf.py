"""Lines and inlined frames from the DWARF in object files, well-formed or not."""

import re
import shutil
import struct
import subprocess
from bisect import bisect_right

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jitprof.authoring.unwind.objects import read_functions
from jitprof.binary.elf import SHF_EXECINSTR, Elf
from jitprof.model.stacks import Frame, function_key
from jitprof.recording.contents import Contents, GeneratedCode
from jitprof.symbols.dwarf_limits import Budget, ExcessiveError
from jitprof.symbols.frames import FrameResolver
from jitprof.symbols.neighbours import Neighbours
from jitprof.symbols.source_map import Ranges
from support.compilers import compile_c
from support.kernels import LLVMLITE, program, record
from support.programs import profile_program, run_program
from support.stacks import assert_share, places, samples, under

HEADER = """\
static inline long square(long x) {
    return x * x + 1;
}
static inline long twice(long x, long m) {
    if (x % m)
        x = square(x) % m;
    return square(x + 3);
}
"""
UNIT = """\
#include "inline.h"
long NAME_loop(long n, long m) {
    long x = 2;
    while (n--)
        x = twice(x, m) % m;
    return x;
}
long NAME_pasted(long x, long m) {
#include "statement.h"
    return x % 7;
}
long (*NAME_pointer)(long) = square;
"""


def loaded(data):
    """An object file with an address for each section of code."""
    placed = bytearray(data)
    (table,) = struct.unpack_from("<Q", data, 0x28)
    for index, section in enumerate(Elf(data).sections):
        if section.flags & SHF_EXECINSTR:
            struct.pack_into(
                "<Q", placed, table + 64 * index + 16, 0x7F00_0000_0000 + (index << 16)
            )
    return bytes(placed)


def build(folder, *flags):
    """One object with two compile units."""
    (folder / "inline.h").write_text(HEADER)
    (folder / "statement.h").write_text("x = x * x / m;\n")
    for name in ("one", "two"):
        (folder / f"{name}.c").write_text(UNIT.replace("NAME", name))
    compile_c("-r", "-nostdlib", *flags, "one.c", "two.c", "-o", "both.o", cwd=folder)
    return loaded((folder / "both.o").read_bytes())


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    return [build(tmp_path_factory.mktemp("c"), f"-gdwarf-{version}") for version in (4, 5)]


def codes(data, functions=None):
    contents = Contents()
    contents.images[1] = data
    for number, function in enumerate(functions or read_functions(data), 100):
        label = function.plain_label()
        contents.code[number] = GeneratedCode(1, function.address, function.size, label, [], [])
    resolver = FrameResolver(contents)
    return {code.name: code for code in map(resolver.code, contents.code)}


def all_frames(code):
    return [code.frames_at(offset) for offset in range(len(code.instructions))]


def by_addr2line(path, addresses):
    """For each address, (name, file, line) of each call, outermost first."""
    if not shutil.which("addr2line"):
        pytest.skip("binutils is not installed")
    text = "\n".join(map(hex, addresses))
    output = subprocess.check_output(["addr2line", "-aife", path], input=text, text=True)
    return [
        [(name, file, int(line or 0)) for name, file, line in reversed(calls)]
        for answer in re.split(r"(?m)^0x[0-9a-f]+\n", output)[1:]
        for calls in [re.findall(r"(.*)\n(.*):(?:(\d+)|\?).*\n", answer)]
    ]


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("sections", ["-ffunction-sections", "-fno-function-sections"])
def test_every_byte_of_c_has_the_frames_that_addr2line_gives(tmp_path, version, sections):
    data = build(tmp_path, f"-gdwarf-{version}", sections)
    (tmp_path / "loaded.o").write_bytes(data)
    for name in ("one_loop", "two_loop"):
        code = codes(data)[name]
        found = all_frames(code)
        addresses = range(code.address, code.address + len(found))
        assert code.has_lines
        assert [[(f.name, f.file, f.line) for f in frames] for frames in found] == by_addr2line(
            tmp_path / "loaded.o", addresses
        )
        assert {(f.name, f.first_line, f.inlined) for frames in found for f in frames} == {
            (name, 2, False),
            ("twice", 4, True),
            ("square", 1, True),
        }


def test_numbas_objects_have_the_lines_that_addr2line_gives(tmp_path):
    source = """
        import numba, numpy as np, jitprof
        jitprof.enable_lines()

        @numba.njit
        def kernel(a):
            return np.sort(a * 2)[0] + a.sum()

        a = np.random.rand(100_000)
        kernel(a)
        with jitprof.Profiler("out.jitprof"):
            for _ in range(10):
                kernel(a)

        from jitprof.recording.contents import parse, read_file
        images = parse(read_file("out.jitprof"), "").images.values()
        open("kernel.o", "wb").write(max(images, key=len))
    """
    run_program(tmp_path, source)
    compared = 0
    for code in codes((tmp_path / "kernel.o").read_bytes()).values():
        if code.has_lines:
            found = all_frames(code)
            addresses = range(code.address, code.address + len(found))
            expected = by_addr2line(tmp_path / "kernel.o", addresses)
            for frames, calls in zip(found, expected, strict=True):
                frames = [frame for frame in frames if frame.file and frame.line]
                calls = [call for call in calls if call[1] != "<glue>"]
                if calls and all(line for _, _, line in calls):
                    assert [(f.file, f.line) for f in frames] == [call[1:] for call in calls]
                    compared += len(calls) > 1
    assert compared > 500


def test_a_function_is_the_same_whether_it_was_inlined_or_called(objects):
    found = codes(objects[1])
    called = found["square"].frames_at(0)[0]
    inlined = {f for frames in all_frames(found["two_loop"]) for f in frames if f.name == "square"}
    assert {function_key(frame) for frame in inlined} == {function_key(called)}
    assert not called.inlined


def test_a_line_of_another_file_gets_a_frame_of_that_file(objects):
    found = set(all_frames(codes(objects[0])["one_pasted"]))
    ((function, pasted),) = (frames for frames in found if len(frames) > 1)
    assert (function.name, function.line) == ("one_pasted", None)
    assert function.file.endswith("/one.c")
    header = function.file.replace("one.c", "statement.h")
    assert pasted == Frame("<code from statement.h>", "jit", header, None, 1, inlined=True)
    assert {frames[0].line for frames in found if len(frames) == 1} <= {8, 10, 11}


def test_an_object_without_debug_information_keeps_its_names_and_code(tmp_path):
    code = codes(build(tmp_path, "-g0"))["one_loop"]
    assert not code.has_lines
    assert set(all_frames(code)) == {(Frame("one_loop", "jit"),)}


def test_an_offset_outside_a_region_has_no_line(objects):
    code = codes(objects[0])["one_loop"]
    assert code.frames_at(len(code.instructions) + 20) == (Frame("one_loop", "jit"),)


@settings(max_examples=200)
@given(data=st.data())
def test_damage_to_an_object_costs_at_most_its_lines(objects, data):
    whole = data.draw(st.sampled_from(objects))
    parts = [(each.offset, each.size) for each in Elf(whole).sections if each.size]
    start, size = data.draw(st.sampled_from([*parts, (0, len(whole))]))
    damaged = bytearray(whole)
    for at, new in data.draw(st.lists(st.tuples(st.integers(0, size - 1), st.binary(max_size=4)))):
        damaged[start + at : start + at + len(new)] = new
    for code in codes(bytes(damaged), read_functions(whole)).values():
        for offset in range(0, 64, 7):
            assert {frame.kind for frame in code.frames_at(offset)} == {"jit"}


def test_an_endless_list_of_empty_folders_costs_only_the_lines(objects):
    whole = objects[1]
    opcode_base = Elf(whole).section(".debug_line").offset + 17
    formats = opcode_base + whole[opcode_base]
    endless = b"\0" + b"\xff" * 6 + b"\x7f"
    code = codes(whole[:formats] + endless + whole[formats + len(endless) :])["one_loop"]
    assert set(all_frames(code)) == {(Frame("one_loop", "jit"),)}


def test_a_section_cannot_be_read_without_end():
    stream = Budget().open(bytes(1000), holds_numbers=True)
    with pytest.raises(ExcessiveError):
        all(stream.read() and not stream.seek(0) for _ in range(100_000))
    with pytest.raises(ExcessiveError):
        Budget().open(b"\xff" * 5000, holds_numbers=True)


def test_the_innermost_of_nested_ranges_counts():
    ranges = Ranges([(2, 8, "a"), (2, 4, "b"), (2, 4, "c"), (6, 9, "d"), (5, 5, "e")])
    assert "".join(ranges.at(address) or "-" for address in range(10)) == "--ccaadd--"


@pytest.mark.parametrize(
    ("ending", "served"),
    [
        pytest.param("90 90", 8, id="it falls through"),
        pytest.param("74 04", 8, id="it may skip ahead"),
        pytest.param("eb 04", 12, id="it jumps"),
        pytest.param("5b c3", 0, id="it returns"),
        pytest.param("75 f8", 0, id="it closes a loop"),
    ],
)
def test_code_without_a_line_serves_what_runs_next_or_else_what_ran_before(ending, served):
    rows, unknown = [0x1000, 0x1004, 0x1008, 0x100C, 0x1010], 0x1004
    code = b"\x90" * 6 + bytes.fromhex(ending) + b"\x90" * 8
    best = next(at for at in Neighbours(rows, 0x1000, code, "x86_64").of(unknown) if at != unknown)
    assert rows[bisect_right(rows, best) - 1] == 0x1000 + served


WITH_DEBUG_INFO = '''
    def loop(name, line, turns, before):
        return f"""
        {name}:
          %{name}.i = phi i64 [ 0, %{before} ], [ %{name}.next, %{name} ]
          %{name}.x = phi i64 [ %n, %{before} ], [ %{name}.y, %{name} ]
          %{name}.sum = add i64 %{name}.x, %{name}.i, !dbg {line}
          %{name}.y = mul i64 %{name}.sum, %{name}.sum, !dbg {line}
          %{name}.next = add i64 %{name}.i, 1, !dbg {line}
          %{name}.more = icmp slt i64 %{name}.next, {turns}, !dbg {line}
          br i1 %{name}.more, label %{name}, label %after.{name}, !dbg {line}
        after.{name}:"""

    IR = f"""
        define i64 @guest_main(i64 %n) !dbg !3 {{
        entry:
          br label %a, !dbg !5
        {loop("a", "!5", 3_000_000, "entry")}
          br label %b, !dbg !5
        {loop("b", "!7", 1_000_000, "after.a")}
          %both = add i64 %a.y, %b.y, !dbg !6
          ret i64 %both, !dbg !6
        }}
        !llvm.dbg.cu = !{{!0}}
        !llvm.module.flags = !{{!8, !9}}
        !0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
        !1 = !DIFile(filename: "game.lang", directory: "/guest")
        !2 = !DIFile(filename: "parts/dice.lang", directory: "/guest")
        !3 = distinct !DISubprogram(name: "main", file: !1, line: 10, type: !10, unit: !0)
        !4 = distinct !DISubprogram(name: "roll", file: !2, line: 20, type: !10, unit: !0)
        !5 = !DILocation(line: 11, scope: !3)
        !6 = !DILocation(line: 12, scope: !3)
        !7 = !DILocation(line: 21, scope: !4, inlinedAt: !6)
        !8 = !{{i32 2, !"Debug Info Version", i32 3}}
        !9 = !{{i32 2, !"Dwarf Version", i32 {VERSION}}}
        !10 = !DISubroutineType(types: !{{}})
    """

    def work():
        import time
        end = time.thread_time() + 0.3
        while time.thread_time() < end:
            function(1)
'''
IN_MAIN = (Frame("main", "jit", "/guest/game.lang", 10, 11),)
IN_ROLL = (
    Frame("main", "jit", "/guest/game.lang", 10, 12),
    Frame("roll", "jit", "/guest/parts/dice.lang", 20, 21, inlined=True),
)


def assert_guest_lines(profile):
    (code,) = {place.code for each in profile._code_samples for place in places(each)}
    assert (code.name, code.file, code.first_line) == ("main", "/guest/game.lang", 10)
    stacks = under(profile.stacks, "main")
    stacks = [stack for stack in stacks if stack.state == "jit"]
    in_main, in_roll = (
        [stack for stack in stacks if tuple(f for f in stack.frames if f.kind == "jit") == frames]
        for frames in (IN_MAIN, IN_ROLL)
    )
    assert_share(in_roll, stacks, 0.25)
    assert samples(in_main + in_roll) >= 0.98 * samples(stacks)


@pytest.mark.parametrize(
    ("version", "compile_ir"),
    [pytest.param(4, "with_mcjit", marks=pytest.mark.short), (5, "with_orc")],
)
def test_llvmlite_code_has_the_lines_of_its_own_debug_info(tmp_path, version, compile_ir):
    run = f"owner, function = {compile_ir}(IR, 'guest_main'); work()"
    source = program(LLVMLITE, f"VERSION = {version}\n", WITH_DEBUG_INFO, run)
    assert_guest_lines(profile_program(tmp_path, source))


def test_an_object_registered_by_hand_has_lines_and_recording_it_imports_no_parser(tmp_path):
    run = """
        import mmap, struct
        from jitprof.binary.elf import SHF_EXECINSTR, Elf

        data = bytearray(new_machine().emit_object(llvm.parse_assembly(IR)))
        file = Elf(bytes(data))
        (section,) = (s for s in file.sections if s.flags & SHF_EXECINSTR and s.size)
        memory = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        memory.write(file.contents(section))
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        header = struct.unpack_from("<Q", data, 0x28)[0] + 64 * file.sections.index(section)
        struct.pack_into("<Q", data, header + 16, address)
        function = as_function(address)
        with jitprof.register_object(data), jitprof.Profiler(sys.argv[1]):
            work()
        assert "elftools" not in sys.modules
    """
    assert_guest_lines(record(tmp_path, LLVMLITE, "VERSION = 4\n", WITH_DEBUG_INFO, run))
