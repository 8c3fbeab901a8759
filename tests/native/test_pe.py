"""Windows' DLLs: their unwind tables, and the names of their functions."""

import ctypes
import json
import subprocess
import sys
import time

import pytest

import jitprof
from jitprof.binary.demangle import readable_name
from jitprof.binary.pe import Pe
from jitprof.symbols.pe_functions import Functions
from support.compilers import NATIVE, NATIVE_TESTS, compile_c, shared_library
from support.programs import WATCHDOG_SECONDS
from support.stacks import assert_complete, samples, under

READER = [
    *sorted(NATIVE.glob("*/pe/*.c")),
    *(NATIVE / "arch/x86_64" / f"{name}.c" for name in ("decode", "encoding", "writes")),
]


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=WATCHDOG_SECONDS)


def test_damaged_tables_are_read_within_their_image(tmp_path):
    sanitizers = "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    compile_c(NATIVE_TESTS / "pe_fuzz.c", *READER, *sanitizers, "-o", tmp_path / "fuzz")
    result = run(tmp_path / "fuzz")
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


@pytest.fixture(scope="module")
def check_tables(tmp_path_factory):
    program = tmp_path_factory.mktemp("tables") / "check.exe"
    compile_c(NATIVE_TESTS / "pe_against_system.c", *READER, "-o", program)

    def check(library):
        result = run(program, library)
        assert result.returncode == 0, result.stderr
        counts = json.loads(result.stdout)
        # A jump table may be taken for code, and inline assembly may move the stack pointer unsaid.
        assert counts["unlike_system"] <= counts["compared"] / 200_000, result.stderr
        assert counts["unlike_code"] <= counts["steps"] / 5000, result.stderr
        return counts

    return check


@pytest.mark.only_on("windows")
def test_the_tables_of_msvcs_code_read_as_the_system_reads_them(check_tables):
    import _decimal

    from numpy._core import _multiarray_umath

    path = ctypes.create_unicode_buffer(1024)
    ctypes.windll.kernel32.GetModuleFileNameW(ctypes.c_void_p(sys.dllhandle), path, len(path))
    counts = check_tables(path.value)
    assert min(counts["compared"], counts["steps"]) > 100_000
    for kind in ("in_prologues", "in_epilogues", "chained", "in_leaves"):
        assert counts[kind] > 1000
    assert counts["without_rows"] < counts["in_leaves"] / 4
    for module in (_decimal, _multiarray_umath):
        assert check_tables(module.__file__)["compared"] > 10_000


@pytest.mark.only_on("windows")
def test_the_tables_of_our_own_core_read_as_the_system_reads_them(check_tables):
    assert check_tables(f"{jitprof.__path__[0]}\\jitprof.dll")["compared"] > 10_000


# Each function without a name comes straight after one that has a name.
LIBRARY = r"""
__asm__(".text; .p2align 4; .globl leaf; leaf: test %rcx, %rcx; jz 1f; ret; 1: inc %rcx; ret;"
        "hidden_leaf: inc %rcx; ret;"
        ".p2align 4; .globl forwards; forwards: test %rcx, %rcx; jz hidden_callee; ret;"
        ".fill 10, 1, 0x90; hidden_callee: inc %rcx; ret;"
        ".p2align 4, 0xcc; .globl jumps_on; jumps_on: dec %rcx; jnz jumps_on; rex.W jmp *%rdx;"
        ".p2align 4, 0xcc; .section .drectve;"
        ".ascii \" -export:leaf -export:forwards -export:jumps_on\"; .text");
extern char hidden_leaf[], hidden_callee[];

__declspec(dllexport) int framed(int (*call)(void)) { return call() + 1; }
static int hidden_framed(int (*call)(void)) { return call() + 2; }
__declspec(dllexport) void *hidden[] = {hidden_leaf, hidden_callee, hidden_framed};
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    return shared_library(folder, "names", LIBRARY, "-s", "-fno-toplevel-reorder")


@pytest.mark.only_on("windows")
def test_an_unexported_function_never_takes_the_name_of_the_export_before_it(library):
    loaded, file = ctypes.CDLL(str(library)), Pe(library.read_bytes())
    functions = Functions(file)

    def name_at(address):
        symbol = functions.find(address - loaded._handle, file)
        return symbol.name if symbol else ""

    for name, size in ("leaf", 10), ("forwards", 6), ("framed", 8):
        start = ctypes.cast(loaded[name], ctypes.c_void_p).value
        assert {name_at(start + offset) for offset in range(size)} == {name}
    for start in (ctypes.c_size_t * 3).in_dll(loaded, "hidden"):
        assert {name_at(start + offset) for offset in range(4)} == {""}


@pytest.mark.only_on("windows")
def test_a_leaf_that_ends_in_a_computed_jump_has_whole_stacks(library):
    loaded = ctypes.CDLL(str(library))
    with jitprof.Profiler() as profiler:
        end = time.thread_time() + 2
        while time.thread_time() < end:
            loaded.jumps_on(ctypes.c_int64(500_000_000), loaded.leaf)
    stacks = under(profiler.profile.stacks, "jumps_on")
    assert_complete(stacks)
    this_test = test_a_leaf_that_ends_in_a_computed_jump_has_whole_stacks.__name__
    assert samples(under(stacks, this_test)) == samples(stacks)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("?flush@ostream@std@@QEAAXXZ", "std::ostream::flush"),
        ("??0Manager@llvm@@QEAA@XZ", "llvm::Manager::Manager"),
        ("??1Manager@llvm@@UEAA@XZ", "llvm::Manager::~Manager"),
        ("?put@?$basic_ostream@D@std@@QEAAXD@Z", "?put@?$basic_ostream@D@std@@QEAAXD@Z"),
    ],
)
def test_a_symbol_of_msvcs_is_made_readable_or_left_whole(symbol, name):
    assert readable_name(symbol) == name
