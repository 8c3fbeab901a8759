"""Naming addresses in Mach-O libraries: real ones, from wheels for both kinds of Mac."""

import ctypes
import random
import re
import struct
from collections import defaultdict

import pytest

from jitprof.binary.macho.file import MachO, reader_of
from jitprof.loading.local_symbols import LocalSymbols
from jitprof.recording.constants import LIBRARY_HAS_BUILD_ID
from jitprof.recording.contents import Contents, Library
from jitprof.recording.nodes import ROW
from jitprof.symbols import shared_cache
from jitprof.symbols.frames import FrameResolver
from jitprof.symbols.libraries import NativeNames
from support import llvm_tools, macos_wheels

LC_SYMTAB, LC_DYSYMTAB, LC_SEGMENT_64, LC_UUID = 0x2, 0xB, 0x19, 0x1B
each_mac = pytest.mark.parametrize("machine", macos_wheels.MACHINES)


def read(path):
    return MachO(reader_of(path.read_bytes()))


def recording(path, uuid, offsets, code_address=0):
    contents = Contents()
    contents.code[1] = Library(0, code_address, 0, 0, LIBRARY_HAS_BUILD_ID, uuid, str(path))
    rows = [ROW.pack(0, offset, 1) for offset in offsets]
    contents.nodes.add(range(1, len(rows) + 1), b"".join(rows))
    return contents


def symbols(path, uuid, addresses):
    return NativeNames().find_missing(recording(path, uuid, addresses)).get(1, {})


def commands(data):
    """The kind and offset of each."""
    at = 32
    for _ in range(struct.unpack_from("<I", data, 16)[0]):
        kind, size = struct.unpack_from("<II", data, at)
        yield kind, at
        at += size


def kiwisolver(machine):
    (path,) = macos_wheels.libraries(machine, "kiwisolver")
    file = read(path)
    return path, file.uuid, symbols(path, file.uuid, file.function_starts())


@each_mac
def test_both_ends_of_each_function_have_the_name_that_llvm_nm_gives_or_none(tmp_path, machine):
    stripped = tmp_path / "stripped.so"
    llvm_tools.run("llvm-strip", "-x", kiwisolver(machine)[0], "-o", stripped)
    named = nameless = 0
    for path in (*macos_wheels.libraries(machine), stripped):
        names = defaultdict(set)
        for address, name in llvm_tools.code_symbols(path):
            names[address].add(name.removeprefix("_"))
        listed = llvm_tools.run("llvm-objdump", "--macho", "--function-starts", path)
        starts = [int(each, 16) for each in re.findall(r"(?m)^[0-9a-f]{16}$", listed)]
        wanted = dict(zip([each - 1 for each in starts[1:]], starts, strict=False))
        wanted |= {each: each for each in starts}
        found = symbols(path, read(path).uuid, wanted)
        for address, start in wanted.items():
            assert found[address].address == start
            assert found[address].name in names.get(start, {""})
        named += sum(start in names for start in starts)
        nameless += sum(start not in names for start in starts)
    assert named > 1000
    assert nameless > 20


@each_mac
def test_an_address_outside_any_function_has_no_name(machine):
    path, uuid, _ = kiwisolver(machine)
    stubs = next(each for each in read(path).sections if each.name == "__stubs")
    found = symbols(path, uuid, [0, stubs.address, 2**31])
    assert [each.name for each in found.values()] == ["", "", ""]


@each_mac
def test_frames_have_readable_names(machine):
    path, uuid, expected = kiwisolver(machine)
    contents = recording(path, uuid, expected)
    LocalSymbols().add_to(contents)
    names = {FrameResolver(contents).frames_at(1, address)[0].name for address in expected}
    assert {"PyInit__cext", "kiwi::impl::SolverImpl::addConstraint"} <= names


@each_mac
def test_without_a_symbol_table_only_exports_have_names(tmp_path, machine):
    path, uuid, expected = kiwisolver(machine)
    data = bytearray(path.read_bytes())
    for kind, at in commands(data):
        if kind in (LC_SYMTAB, LC_DYSYMTAB):
            data[at + 8 : at + 24] = bytes(16)
    (tmp_path / "bare.so").write_bytes(data)
    listed = llvm_tools.run("llvm-objdump", "--macho", "--exports-trie", path)
    exports = {int(at, 16): name for at, name in re.findall(r"(?m)^0x(\w+)\s+_(\S+)", listed)}
    found = symbols(tmp_path / "bare.so", uuid, expected)
    assert "PyInit__cext" in exports.values()
    assert found == {at: (at, exports.get(at, "")) for at in expected}


@pytest.mark.parametrize(("magic", "row"), [(0xCAFEBABE, ">8xII4x"), (0xCAFEBABF, ">8xQQ8x")])
def test_the_uuid_picks_the_part_of_a_universal_file(tmp_path, magic, row):
    parts = [kiwisolver(machine) for machine in macos_wheels.MACHINES]
    header, body = struct.pack(">II", magic, len(parts)), b""
    for path, _, _ in parts:
        header += struct.pack(row, 4096 + len(body), path.stat().st_size)
        body += path.read_bytes()
    (tmp_path / "both.so").write_bytes(header.ljust(4096, b"\0") + body)
    for _, uuid, expected in parts:
        assert symbols(tmp_path / "both.so", uuid, expected) == expected
        assert symbols(tmp_path / "both.so", uuid[::-1], expected) == {}


def test_another_build_at_the_same_path_gives_no_names():
    path, _, expected = kiwisolver("aarch64")
    assert symbols(path, kiwisolver("x86_64")[1], expected) == {}


def test_a_library_without_a_uuid_is_known_by_its_headers(tmp_path):
    path, _, expected = kiwisolver("x86_64")
    data = bytearray(path.read_bytes())
    data[dict(commands(data))[LC_UUID]] = 0x7F  # no command that is known
    (tmp_path / "plain.so").write_bytes(data)
    for headers, names in ((data[:256], {1: expected}), (data[1:257], {})):
        contents = recording(tmp_path / "plain.so", bytes(headers), expected)
        contents.code[1] = contents.code[1]._replace(flags=0, seen_ns=2**63)
        assert NativeNames().find_missing(contents) == names


def test_a_library_in_dylds_cache_is_read_from_memory(monkeypatch):
    """The cache is made here, with the library far from its tables and at other addresses."""
    path, uuid, expected = kiwisolver("aarch64")
    unmoved, text_at, tables_at = 0x1_8000_0000, 0x4000, 0x20_0000
    file, data = read(path), bytearray(path.read_bytes())
    tables = data[file.segments["__LINKEDIT"].offset :]

    def move(at, by):
        struct.pack_into("<Q", data, at, struct.unpack_from("<Q", data, at)[0] + by)

    for kind, at in commands(data):
        if kind == LC_SEGMENT_64 and data[at + 8 :].startswith(b"__LINKEDIT"):
            struct.pack_into("<Q", data, at + 24, unmoved + tables_at)
        elif kind == LC_SEGMENT_64:
            move(at + 24, unmoved + text_at)
            for section in range(struct.unpack_from("<I", data, at + 64)[0]):
                move(at + 72 + 80 * section + 32, unmoved + text_at)
        elif kind == LC_SYMTAB:
            rows_at, count = struct.unpack_from("<II", data, at + 8)
            for row in range(count):
                move(rows_at + 16 * row + 8, unmoved + text_at)
    text, tables = data[: -len(tables)], data[-len(tables) :]
    header = struct.pack("<16sI116xQQ", b"dyld_v1  arm64e", 0x200, 0x300, 2).ljust(0x200, b"\0")
    header += struct.pack("<Q248x16sQ8x16sQ8x", unmoved, bytes(16), 0, uuid, unmoved + text_at)
    image = (header.ljust(text_at, b"\0") + text).ljust(tables_at, b"\0") + tables
    cache = ctypes.create_string_buffer(image)
    monkeypatch.setattr(shared_cache, "_start", lambda: ctypes.addressof(cache))

    def names(uuid):
        contents = recording("/usr/lib/libnone.dylib", uuid, expected, unmoved + text_at)
        LocalSymbols().add_to(contents)
        return {at: each.name for at, each in contents.symbols.get(1, {}).items()}

    assert names(uuid) == {at: each.name for at, each in expected.items()}
    assert names(uuid[::-1]) == {}
    struct.pack_into("<Q", cache, 0x300 + 32 + 16, 8)  # an address that is not mapped
    assert names(uuid) == {}


@each_mac
def test_a_damaged_library_gives_names_or_none(tmp_path, machine):
    path = macos_wheels.libraries(machine, "lz4")[0]
    whole, file, dice = path.read_bytes(), read(path), random.Random(machine)
    parts = (0, len(file.headers)), (file.segments["__LINKEDIT"].offset, len(whole))
    answered = 0
    for attempt in range(120):
        data = bytearray(whole)
        if attempt % 2:  # so that its exports are read
            at = dict(commands(data))[LC_DYSYMTAB]
            data[at + 8 : at + 24] = bytes(16)
        for _ in range(dice.choice([1, 4, 30])):
            data[dice.randrange(*dice.choice(parts))] = dice.choice([0, 0xFF, dice.randrange(256)])
        (tmp_path / "damaged.so").write_bytes(data[: dice.choice([None] * 9 + [attempt * 99])])
        answered += bool(symbols(tmp_path / "damaged.so", file.uuid, file.function_starts()[:9]))
    assert 20 < answered < 120
