"""The object files that LLVM makes for arm64 Linux and for both kinds of Mac."""

import functools
import io
import random
import struct
from contextlib import suppress

import llvmlite.binding as llvm
import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

from jitprof.authoring.unwind.objects import read_functions
from jitprof.binary.elf import SHF_EXECINSTR, Elf
from jitprof.binary.macho.as_elf import as_elf
from jitprof.binary.macho.file import MachO, reader_of
from jitprof.errors import UsageError
from jitprof.recording.contents import Contents, GeneratedCode
from jitprof.runtimes.numba.fingerprint import is_same_program
from jitprof.symbols.frames import FrameResolver
from support import llvm_tools
from support.object_files import read_as_a_report_does

ARM_LINUX, ARM_MAC, X86_MAC = "aarch64-linux-gnu", "arm64-apple-darwin23", "x86_64-apple-darwin23"
ADDRESS = 0x7F00_0000_0000

IR = """
@table = internal constant [2 x i64] [i64 3, i64 4]
declare i64 @outside(i64)
define private i64 @hidden(i64 %n) noinline nounwind {
  %place = getelementptr i64, ptr @table, i64 %n
  %value = load i64, ptr %place
  ret i64 %value
}
define internal i64 @body_only(i64 %n) noinline {
  %a = call i64 @outside(i64 %n)
  %b = add i64 %a, 1
  ret i64 %b
}
define i64 @exact(i64 %n) uwtable !dbg !10 {
  %a = call i64 @hidden(i64 %n), !dbg !20
  %b = mul i64 %a, %a, !dbg !22
  %c = call i64 @body_only(i64 %b), !dbg !21
  %d = xor i64 %c, 12345, !dbg !23
  %e = call i64 @outside(i64 %d), !dbg !22
  %f = add i64 %e, %n, !dbg !23
  ret i64 %f, !dbg !23
}
define i64 @_second(i64 %n) uwtable !dbg !13 {
  %a = mul i64 %n, %n, !dbg !24
  ret i64 %a, !dbg !24
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!1, !2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !3, emissionKind: LineTablesOnly,
                             debugInfoForProfiling: true)
!1 = !{i32 2, !"Dwarf Version", i32 VERSION}
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DIFile(filename: "outer.py", directory: "/src")
!4 = !DIFile(filename: "inner.py", directory: "/src")
!5 = !DISubroutineType(types: !{})
!10 = distinct !DISubprogram(name: "exact", file: !3, line: 10, scopeLine: 10, DEFINED)
!11 = distinct !DISubprogram(name: "middle", file: !3, line: 20, DEFINED)
!12 = distinct !DISubprogram(name: "inner", file: !4, line: 30, DEFINED)
!13 = distinct !DISubprogram(name: "_second", file: !3, line: 40, scopeLine: 40, DEFINED)
!20 = !DILocation(line: 11, scope: !10)
!21 = !DILocation(line: 21, scope: !11, inlinedAt: !DILocation(line: 12, scope: !10))
!22 = !DILocation(line: 31, scope: !12, inlinedAt: !21)
!23 = !DILocation(line: 13, scope: !10)
!24 = !DILocation(line: 41, scope: !13)
""".replace("DEFINED", "type: !5, spFlags: DISPFlagDefinition, unit: !0")

each_target = pytest.mark.parametrize("triple", [ARM_LINUX, ARM_MAC, X86_MAC])
each_mac = pytest.mark.parametrize("triple", [ARM_MAC, X86_MAC])


@functools.cache
def compiled(triple, ir=IR, version=4, model="jitdefault"):
    """With "jitdefault", as for Numba. Otherwise compact unwind entries may replace FDEs."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple)
    module = llvm.parse_assembly(ir.replace("VERSION", str(version)))
    module.triple = triple
    machine = target.create_target_machine(codemodel=model, jit=model == "jitdefault")
    return machine.emit_object(module)


def loaded(data):
    if not data.startswith(b"\x7fELF"):
        return as_elf(data, {1: ADDRESS})
    file = Elf(data)
    code = [index for index, each in enumerate(file.sections) if each.flags & SHF_EXECINSTR]
    return file.with_addresses(dict.fromkeys(code, ADDRESS))


def codes(data):
    contents = Contents()
    contents.images[1] = data
    for number, each in enumerate(read_functions(data), 100):
        contents.code[number] = GeneratedCode(
            1, each.address, each.size, each.plain_label(), [], []
        )
    return {code.symbol: code for code in map(FrameResolver(contents).code, contents.code)}


@each_target
@pytest.mark.parametrize("model", ["jitdefault", "small"])
def test_functions_are_where_llvm_nm_says_and_end_with_their_return(tmp_path, triple, model):
    data = compiled(triple, model=model)
    (tmp_path / "code.o").write_bytes(data)
    theirs = {name: at for at, name in llvm_tools.code_symbols(tmp_path / "code.o")}
    if triple == ARM_LINUX:  # where a private function has no symbol
        expected = {None: 0} | {name: theirs[name] for name in ("body_only", "exact", "_second")}
    else:
        expected = {name: theirs[f"_{name}"] for name in ("body_only", "exact", "_second")}
        expected["hidden"] = theirs["l_hidden"]
    found = codes(loaded(data))
    assert {name: code.address - ADDRESS for name, code in found.items()} == expected
    ret = b"\xc3" if triple == X86_MAC else bytes.fromhex("c0035fd6")
    assert all(found[name].instructions.endswith(ret) for name in ("body_only", "exact", "_second"))


@each_target
@pytest.mark.parametrize("model", ["jitdefault", "small"])
def test_a_function_knows_what_it_calls(triple, model):
    data = loaded(compiled(triple, model=model))
    references = {each.symbol: each.references for each in read_functions(data)}
    assert references["exact"] - {"hidden"} == {"body_only", "outside"}
    assert references["_second"] == set()
    assert set(codes(data)["body_only"].references.values()) == {"outside"}


@each_target
@pytest.mark.parametrize("version", [4, 5])
def test_every_byte_has_the_frames_that_llvm_symbolizer_gives(tmp_path, triple, version):
    data = compiled(triple, version=version)
    (tmp_path / "code.o").write_bytes(data)
    seen = set()
    for code in map(codes(loaded(data)).get, ("exact", "_second")):
        offsets = range(len(code.instructions))
        ours = [[(f.name, f.file, f.line) for f in code.frames_at(at)] for at in offsets]
        addresses = [code.address - ADDRESS + at for at in offsets]
        assert ours == llvm_tools.source_frames(tmp_path / "code.o", addresses)
        seen |= {tuple(line for _, _, line in frames) for frames in ours}
    assert seen >= {(11,), (12, 21), (12, 21, 31), (13,), (41,)}


@pytest.mark.parametrize(
    ("triple", "trusted"),
    [(ARM_LINUX, {None, "exact", "_second"}), (ARM_MAC, {"exact"}), (X86_MAC, set())],
)
def test_only_an_fde_that_describes_epilogues_gives_rules(triple, trusted):
    functions = read_functions(loaded(compiled(triple)))
    assert {each.symbol for each in functions if each.fde} == trusted
    for each in functions:
        if each.fde:
            (cie_size,) = struct.unpack_from("<I", each.fde.data)
            assert struct.unpack_from("<Q", each.fde.data, 4 + cie_size + 16) == (each.size,)


def test_pyelftools_finds_the_same_fdes_in_a_translated_object():
    data = loaded(compiled(ARM_MAC))
    file = ELFFile(io.BytesIO(data))
    entries = file.get_dwarf_info(relocate_dwarf_sections=False).EH_CFI_entries()
    sizes = [each["address_range"] for each in entries if isinstance(each, FDE)]
    assert sizes == [len(codes(data)[name].instructions) for name in ("body_only", "exact")]


def test_a_jump_table_amid_the_code_is_no_function():
    cases = range(8)
    ir = f"""
        declare i64 @outside(i64)
        define i64 @choose(i64 %n) nounwind {{
          switch i64 %n, label %c0 [{" ".join(f"i64 {n}, label %c{n}" for n in cases)}]
          {" ".join(f"c{n}: %v{n} = call i64 @outside(i64 {n * n}) ret i64 {n}" for n in cases)}
        }}
        define i64 @next() nounwind {{ ret i64 1 }}
    """
    data = compiled(X86_MAC, ir, model="small")
    (table,) = MachO(reader_of(data)).data_in_code()
    choose, following = read_functions(loaded(data))
    assert (choose.symbol, choose.size, following.symbol) == ("choose", table, "next")


@each_mac
def test_two_objects_are_one_program_if_only_lines_and_names_differ(triple):
    renamed = IR.replace("body_only", "another_name").replace("line: 31", "line: 77")
    assert is_same_program(compiled(triple), compiled(triple, renamed))
    for old, new in (("12345", "12346"), ("i64 4]", "i64 5]"), ("@outside", "@elsewhere")):
        assert not is_same_program(compiled(triple), compiled(triple, IR.replace(old, new)))


@each_mac
def test_a_damaged_object_is_read_or_refused(triple):
    whole, dice, read = compiled(triple), random.Random(triple), 0
    for attempt in range(400):
        data = bytearray(whole)
        for _ in range(dice.choice([1, 2, 8])):
            data[dice.randrange(len(data))] = dice.choice([0, 0x7F, 0xFF, dice.randrange(256)])
        with suppress(UsageError):
            translated = as_elf(
                bytes(data[: dice.choice([None] * 9 + [attempt * 5])]), {1: ADDRESS}
            )
            functions = read_functions(translated)
            read += 1
            if attempt % 20 == 0:
                read_as_a_report_does(translated, [(each.address, each.size) for each in functions])
    assert 100 < read < 400
