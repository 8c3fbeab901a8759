"""Object files come inside recordings, which may come from anyone."""

import mmap
import random
import struct
import sys
import tracemalloc
from contextlib import suppress

import pytest

import jitprof
from jitprof.authoring.unwind.objects import read_functions
from jitprof.binary import elf
from jitprof.errors import UsageError
from support.compilers import compile_c, shared_library
from support.executable import JUNK_IN_RBP, JUNK_IN_RBP_CFI, Memory
from support.object_files import (
    CODE,
    PROGBITS,
    Builder,
    damaged,
    function_symbol,
    read_as_a_library,
    read_as_a_report_does,
    read_as_the_program_does,
    relocation,
)

pytestmark = pytest.mark.xdist_group("hostile objects")

SOURCE = """
long outside(long);
static inline long square(long x) { return x * x + outside(x); }
long loops(long n, long m) {
    long x = 2;
    while (n--)
        for (long i = 0; i < m; i++)
            x = square(x) % m;
    return x;
}
long cases(long x) {
    switch (x) {
    case 0: return outside(3);
    case 1: return 7;
    case 2: return square(x + 1);
    case 3: return x * 9;
    case 4: return outside(x) + 1;
    }
    return 0;
}
"""
ADDRESS = 1 << 32
WHOLE = [(ADDRESS, 1 << 30)]


@pytest.fixture(scope="module")
def memory():
    return Memory(size=mmap.PAGESIZE)


@pytest.fixture(
    scope="module", params=[("-gdwarf-4", "-mcmodel=large", "-fno-pic"), ("-gdwarf-5",)]
)
def loaded(request, memory, tmp_path_factory):
    folder = tmp_path_factory.mktemp("object")
    (folder / "f.c").write_text(SOURCE)
    flags = "-fno-reorder-blocks-and-partition", f"-fdebug-prefix-map={folder}=."
    compile_c("-c", *request.param, *flags, "f.c", cwd=folder)
    data = bytearray((folder / "f.o").read_bytes())
    file = elf.Elf(bytes(data))
    text = file.section(".text")
    header = struct.unpack_from("<Q", data, 0x28)[0] + 64 * file.sections.index(text)
    struct.pack_into("<Q", data, header + 16, memory.address)
    memory.write(file.contents(text))
    return bytes(data)


def test_a_damaged_object_is_registered_or_refused_in_one_line(loaded):
    dice, refusals = random.Random(1), []
    for _ in range(1000):
        try:
            jitprof.register_object(damaged(loaded, dice)).close()
        except UsageError as error:
            refusals.append(str(error))
    assert 100 < len(refusals) < 900
    assert {len(refusal.splitlines()) for refusal in refusals} == {1}
    jitprof.register_object(loaded).close()  # nothing was left in its way


def test_a_damaged_object_in_a_recording_costs_only_detail(loaded):
    regions = [(each.address, each.size) for each in read_functions(loaded)]
    dice, whole = random.Random(2), read_as_a_report_does(loaded, regions)
    found = [read_as_a_report_does(damaged(loaded, dice), regions) for _ in range(150)]
    assert min(whole) > 10
    assert {whole, (0, 0)} < set(found)


def test_a_damaged_library_costs_only_names(tmp_path):
    whole = shared_library(tmp_path, "f", SOURCE, "-g0").read_bytes()
    text, dice = elf.Elf(whole).section(".text"), random.Random(3)
    addresses = [0, 2**64 - 1, *range(text.address, text.address + text.size, 48)]
    found = {read_as_a_library(damaged(whole, dice), addresses) for _ in range(1000)}
    assert {0, read_as_a_library(whole, addresses)} < found


def test_damaged_cfi_is_taken_or_refused():
    memory, dice, taken = Memory(JUNK_IN_RBP), random.Random(4), 0
    for _ in range(1000):
        cfi = bytearray(JUNK_IN_RBP_CFI)
        cfi[dice.randrange(len(cfi))] = dice.randrange(256)
        with suppress(UsageError):
            stack = jitprof.Cfi(bytes(cfi))
            jitprof.register_code(memory.address, len(JUNK_IN_RBP), "f", stack).close()
            taken += 1
    assert 100 < taken < 1000


# Files in which `count` things share one that is as large, or each could search all the others.


def long_name(count):
    return b"\0" + b"n" * 64 * count + b"\0"


def sections_that_share_a_name(count):
    file = Builder(long_name(count))
    for offset in range(count):
        file.add(PROGBITS, b"", name=offset)
    return file


def symbols_that_share_a_name(count):
    file = Builder(long_name(count))
    text = file.add(PROGBITS, b"\xc3" * count, flags=CODE, address=ADDRESS)
    file.add(elf.SHT_SYMTAB, b"".join(function_symbol(1 + n, text, n, 1) for n in range(count)))
    return file


def calls_that_share_a_name(count):
    file = Builder(long_name(count))
    text = file.add(PROGBITS, b"\xe8\0\0\0\0" * count, flags=CODE, address=ADDRESS)
    file.add(elf.SHT_SYMTAB, function_symbol(1, 0, 0, 0))
    file.add(elf.SHT_RELA, b"".join(relocation(5 * n + 1, 0) for n in range(count)), info=text)
    return file


def sections_that_share_relocations(count):
    file = Builder()
    text = file.add(PROGBITS, b"\xc3", flags=CODE, address=ADDRESS)
    file.add(elf.SHT_SYMTAB, function_symbol(0, text, 0, 1))
    table = file.add(elf.SHT_RELA, relocation(0, 0) * count, info=text)
    file.headers += [file.headers[table]] * count
    return file


def functions_that_share_a_cie(count):
    file = Builder(b"\0.eh_frame\0")
    text = file.add(PROGBITS, b"\xc3" * count, flags=CODE, address=ADDRESS)
    file.add(elf.SHT_SYMTAB, function_symbol(0, text, 0, 1))
    cie = struct.pack("<I", 64 * count) + bytes(64 * count)
    places = range(len(cie), len(cie) + 24 * count, 24)
    fdes = b"".join(struct.pack("<IIQQ", 20, at + 4, 0, 1) for at in places)
    frames = file.add(PROGBITS, cie + fdes, name=1)
    starts = b"".join(relocation(at + 8, 0, start) for start, at in enumerate(places))
    file.add(elf.SHT_RELA, starts, info=frames)
    return file


def a_section_for_each_function(count):
    file = Builder()
    sections = [file.add(PROGBITS, b"\xc3", flags=CODE, address=ADDRESS + n) for n in range(count)]
    file.add(elf.SHT_SYMTAB, b"".join(function_symbol(0, each, 0, 1) for each in sections))
    return file


def calls_between_the_functions(count):
    file = Builder()
    text = file.add(PROGBITS, b"\xc3\xe8\1\0\0\0" * count, flags=CODE, address=ADDRESS)
    file.add(elf.SHT_SYMTAB, b"".join(function_symbol(0, text, 6 * n, 1) for n in range(count)))
    return file


def loops_inside_loops(count):
    back = (b"\x0f\x85" + struct.pack("<i", -7 * (n + 1)) for n in range(count))
    file = Builder()
    file.add(PROGBITS, b"\x90" * count + b"".join(back), flags=CODE, address=ADDRESS)
    return file


def computed_jumps(count):
    file = Builder()
    file.add(PROGBITS, b"\x74\2\xff\xe0\x90\xff\xe1" * count, flags=CODE, address=ADDRESS)
    return file


def cost_of(data):
    """Lines of Python run, and the most memory in use. Unlike time, both can be repeated."""
    lines = 0

    def count_line(*event):
        nonlocal lines
        lines += 1
        return count_line

    tracer = sys.gettrace()
    tracemalloc.start()
    sys.settrace(count_line)
    try:
        read_as_the_program_does(data)
        read_as_a_report_does(data, WHOLE, step=64)
        return lines, tracemalloc.get_traced_memory()[1]
    finally:
        sys.settrace(tracer)
        tracemalloc.stop()


@pytest.mark.parametrize(
    "make",
    [
        sections_that_share_a_name,
        symbols_that_share_a_name,
        calls_that_share_a_name,
        sections_that_share_relocations,
        functions_that_share_a_cie,
        a_section_for_each_function,
        calls_between_the_functions,
        loops_inside_loops,
        computed_jumps,
    ],
)
def test_work_and_memory_grow_no_faster_than_the_file(make):
    cost_of(make(2).finish())  # it imports and fills caches
    small, large = (cost_of(make(count).finish()) for count in (60, 360))
    if large[1] > 9 * small[1]:  # a table of the whole process, such as of interned names, may grow
        large = cost_of(make(360).finish())
    assert large[0] <= 9 * small[0]
    assert large[1] <= 9 * small[1]


def test_a_library_symbol_with_an_endless_name_has_none():
    short, endless = (symbols_that_share_a_name(count).finish() for count in (10, 1000))
    assert (read_as_a_library(short, [5]), read_as_a_library(endless, [5])) == (1, 0)


def test_files_that_share_a_long_folder_cost_only_the_lines():
    def with_files(count):
        file = Builder(b"\0.debug_info\0.debug_abbrev\0.debug_line\0")
        file.add(PROGBITS, b"\xc3", flags=CODE, address=ADDRESS)
        unit = struct.pack("<HIBBIQB", 4, 0, 8, 1, 0, ADDRESS, 1)
        file.add(PROGBITS, struct.pack("<I", len(unit)) + unit, name=1)
        # A unit without children: stmt_list, low_pc and high_pc.
        file.add(PROGBITS, bytes.fromhex("01 11 00 1017 1101 120b 0000 00"), name=13)
        header = bytes.fromhex("01 01 01 fb 0e 0d 000101010100000001000001")
        header += b"d" * 4000 + b"\0\0" + b"f\0\1\0\0" * count + b"\0"
        rows = b"\0\x09\2" + struct.pack("<Q", ADDRESS) + bytes.fromhex("01 0201 000101")
        table = struct.pack("<HI", 4, len(header)) + header + rows
        file.add(PROGBITS, struct.pack("<I", len(table)) + table, name=27)
        return file.finish()

    assert read_as_a_report_does(with_files(3), WHOLE) == (1, 1)
    assert read_as_a_report_does(with_files(2000), WHOLE) == (0, 1)
