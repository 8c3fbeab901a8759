"""Reading object files, and registering them by hand."""

import ctypes
import io
import mmap
import struct

import llvmlite.binding as llvm
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

import jitprof
from jitprof.authoring.unwind.objects import read_functions
from jitprof.binary.elf import Elf
from jitprof.errors import UsageError
from support.call_graphs import measured_stacks
from support.kernels import LLVMLITE, record
from support.stacks import assert_share, under

IR = """
    define private i64 @hidden(i64 %n) noinline nounwind { ret i64 %n }
    define private i64 @hidden_too(i64 %n) noinline nounwind { ret i64 1 }
    define private i64 @described(i64 %n) noinline uwtable { ret i64 2 }
    define internal i64 @local(i64 %n) noinline nounwind { ret i64 3 }
    define i64 @exported(i64 %n) uwtable {
      %a = call i64 @hidden(i64 %n)
      %b = call i64 @hidden_too(i64 %a)
      %c = call i64 @described(i64 %b)
      %d = call i64 @local(i64 %c)
      ret i64 %d
    }
"""


def compile_object(code_model="large"):
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine(codemodel=code_model)
    return machine.emit_object(llvm.parse_assembly(IR))


def placed_at(address, data):
    """`data` with the address of its code filled in."""
    file = ELFFile(io.BytesIO(data))
    placed = bytearray(data)
    for index, section in enumerate(file.iter_sections()):
        if section.name in (".text", ".ltext") and section.data_size:
            struct.pack_into("<Q", placed, file["e_shoff"] + 64 * index + 16, address)
    return bytes(placed)


@pytest.fixture(scope="module")
def unloaded():
    return compile_object()


@pytest.fixture
def address():
    with mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) as memory:
        memory.write(b"\xc3" * 4096)
        yield ctypes.addressof(ctypes.c_char.from_buffer(memory))


def test_the_reader_agrees_with_pyelftools(unloaded):
    ours, theirs = Elf(unloaded), ELFFile(io.BytesIO(unloaded))
    assert [(each.name, ours.contents(each)) for each in ours.sections] == [
        (each.name, each.data()) for each in theirs.iter_sections()
    ]
    assert [(each.name, each.value, each.size) for each in ours.symbols()] == [
        (each.name, each["st_value"], each["st_size"])
        for each in theirs.get_section_by_name(".symtab").iter_symbols()
    ]


def test_one_symbol_is_found_by_its_whole_name(unloaded):
    file = Elf(unloaded)
    assert file.find_symbol("local") == next(
        each for each in file.symbols() if each.name == "local"
    )
    assert file.find_symbol("ported") is None


@pytest.mark.parametrize("code_model", ["small", "large"])
def test_every_function_is_found_with_or_without_a_symbol_or_an_fde(code_model):
    functions = read_functions(placed_at(0x1000, compile_object(code_model)))
    assert [(each.symbol, each.address, each.fde is not None) for each in functions] == [
        (None, 0x1000, False),
        (None, 0x1010, False),
        (None, 0x1020, True),
        ("local", 0x1030, False),
        ("exported", 0x1040, True),
    ]


@given(data=st.data())
def test_a_damaged_object_is_read_or_refused(unloaded, data):
    damaged = bytearray(placed_at(0x1000, unloaded))
    places = st.integers(0, len(damaged) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=20)):
        damaged[place] = value
    try:
        functions = read_functions(bytes(damaged))
    except UsageError:
        return
    assert all(0 < function.size < len(damaged) for function in functions)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda data: "kernel.o", "must be bytes"),
        (lambda data: b"", "not an ELF file"),
        (lambda data: data[:200], "cut short"),
        (lambda data: data[:18] + struct.pack("<H", 183) + data[20:], "machine 183"),
        (lambda data: data[:16] + struct.pack("<H", 3) + data[18:], "not a relocatable"),
        (lambda data: data, "not loaded"),
    ],
)
def test_a_refusal_names_its_cause(unloaded, spoil, complaint):
    with pytest.raises(jitprof.JitprofError, match=complaint):
        jitprof.register_object(spoil(unloaded))


def test_closing_an_object_frees_its_addresses(unloaded, address):
    with (
        jitprof.register_object(placed_at(address, unloaded)) as registered,
        pytest.raises(jitprof.JitprofError, match="overlap"),
    ):
        jitprof.register_code(address, 1, "intruder")
    registered.close()
    jitprof.register_code(address, 4096, "successor").close()


def test_an_object_that_fails_halfway_leaves_nothing_registered(unloaded, address):
    with (
        jitprof.register_code(address + 0x40, 1, "in the way"),
        pytest.raises(jitprof.JitprofError, match="overlap"),
    ):
        jitprof.register_object(placed_at(address, unloaded))
    jitprof.register_code(address, 4096, "successor").close()


def test_an_object_that_the_program_loads_itself_has_whole_stacks(tmp_path):
    source = """
        import mmap, struct, time
        from jitprof.binary.elf import Elf

        # Calls between local functions of the small code model need no relocation.
        machine = llvm.Target.from_default_triple().create_target_machine(codemodel="small")
        data = bytearray(machine.emit_object(llvm.parse_assembly(driver_ir("internal"))))
        file = Elf(bytes(data))
        text = file.section(".text")
        memory = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        memory.write(file.contents(text))
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        (headers,) = struct.unpack_from("<Q", data, 40)
        struct.pack_into("<Q", data, headers + 64 * file.sections.index(text) + 16, address)
        driver = as_function(address + file.find_symbol("driver").value)

        def work():
            end = time.thread_time() + 0.4
            while time.thread_time() < end:
                driver(1_000_000 + time.perf_counter_ns() % 2_000_000)

        with jitprof.register_object(data), jitprof.Profiler(sys.argv[1]):
            work()
    """
    profile = record(tmp_path, LLVMLITE, source)
    stacks = measured_stacks(profile, "work > driver > heavy", "work > driver > light")
    assert_share(under(stacks, "heavy"), stacks, 0.75)
