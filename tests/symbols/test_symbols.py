"""Native frames and Python lines: the right name or none."""

import _ctypes
import ctypes
import subprocess
import sys
import types
from pathlib import Path

import pytest

import jitprof
from jitprof.binary.demangle import readable_name
from jitprof.binary.line_table import LineTable
from support.compilers import shared_library
from support.executable import keep_calling
from support.stacks import assert_complete, names, samples, under

SOURCE = """
void decoy(void) {{}}
__attribute__((noinline)) static void {hidden}(int count) {{
    for (volatile int i = 0; i < count; i++) {{}}
}}
void entry(int count) {{ {hidden}(count); decoy(); decoy(); }}
"""


def build(folder, name="work", hidden="hidden", *flags):
    return shared_library(
        folder, name, SOURCE.format(hidden=hidden), "-fno-toplevel-reorder", *flags
    )


def profile_library(library, path=None):
    with jitprof.Profiler(path, rate=4000) as profiler:
        keep_calling(ctypes.CDLL(str(library)).entry, 0.15)
    return under(profiler.profile.stacks, "entry")


def leaves(stacks):
    return {names(stack)[-1] for stack in stacks} - {"entry", "decoy"}


def test_a_library_loaded_after_the_start_has_whole_named_stacks(tmp_path):
    stacks = profile_library(build(tmp_path))
    assert_complete(stacks)
    assert leaves(stacks) == {"hidden"}
    assert {stack.state for stack in stacks} == {"native"}


def test_a_stripped_function_is_its_library_and_offset_not_its_neighbour(tmp_path):
    library = build(tmp_path)
    listing = subprocess.run(["nm", library], capture_output=True, text=True, check=True).stdout
    address = next(int(line[:16], 16) for line in listing.splitlines() if " hidden" in line)
    subprocess.run(["strip", library], check=True)
    assert leaves(profile_library(library)) == {f"libwork.so+{address:#x}"}


def test_a_library_without_unwind_records_still_has_whole_stacks(tmp_path):
    stacks = profile_library(build(tmp_path, "bare", "hidden", "-fno-asynchronous-unwind-tables"))
    assert_complete(stacks)
    assert {names(stack)[-3:] for stack in under(stacks, "hidden")} == {
        ("keep_calling", "entry", "hidden")
    }


def test_libraries_that_take_turns_at_one_address_keep_their_own_names(tmp_path):
    def use_a():
        use(libraries[0])

    def use_b():
        use(libraries[1])

    def use(path):
        library = ctypes.CDLL(str(path))
        addresses.add(ctypes.cast(library.entry, ctypes.c_void_p).value)
        keep_calling(library.entry, 0.003, count=100_000)
        _ctypes.dlclose(library._handle)

    libraries = [build(tmp_path, name, f"only_{name}") for name in "ab"]
    addresses = set()
    with jitprof.Profiler(rate=4000) as profiler:
        for _ in range(100):
            use_a()
            use_b()
    assert len(addresses) < 20
    for own, other in ("ab", "ba"):
        stacks = under(profiler.profile.stacks, f"only_{own}")
        assert samples(stacks) > 20
        assert all(stack.complete for stack in stacks)
        assert not any(name.endswith(f"use_{other}") for stack in stacks for name in names(stack))


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("parse.constprop.0.cold", "parse"),
        ("_ZNK4llvm5Value7getNameEv", "llvm::Value::getName"),
        ("_ZN3Foo3runEPFviE.isra.0", "Foo::run"),
        ("_ZN3FooclEv", "Foo::operator()"),
        ("_ZN12_GLOBAL__N_13runEv", "(anonymous namespace)::run"),
        ("_ZL3runPv._omp_fn.0", "run"),
        ("_Znonsense", "_Znonsense"),
    ],
)
def test_symbols_read_as_their_source_names_them(symbol, name):
    assert readable_name(symbol) == name


def code_objects(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


@pytest.mark.short
def test_line_tables_decode_as_python_decodes_them():
    source = Path(sys.modules["argparse"].__file__).read_text() + "\n" * 5000 + "far = (\n1 + x)"
    for code in code_objects(compile(source, "argparse.py", "exec")):
        table = LineTable(code.co_linetable, code.co_firstlineno)
        for start, end, line in code.co_lines():
            for offset in range(start, end, 2):
                assert table.line_at(offset // 2) == (line or None)
