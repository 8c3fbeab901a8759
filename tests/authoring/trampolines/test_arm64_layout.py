"""Where arm64's stack arguments end, against the code that Clang emits for each system."""

import re
import shutil
import subprocess

import cffi
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from jitprof.authoring.trampolines import aarch64
from support.compilers import NATIVE
from support.signatures import Program, signatures

pytestmark = pytest.mark.skipif(not shutil.which("clang"), reason="it needs clang")

# One of nine bytes must be on the stack, and the first that is lies where the other arguments end.
PROBES = [f"probe{number}" for number in range(9)]


def ends_of_arguments(declarations, parameter_lists, target):
    probes = ", ".join(f"unsigned char {name}" for name in PROBES)
    uses = "".join(f"*sink = {name}; " for name in PROBES)
    source = f"{declarations} extern volatile char *const sink;" + "".join(
        f"void f{index}({parameters}, {probes}) {{ {uses} }}\n"
        for index, parameters in enumerate(parameter_lists)
    )
    command = [
        "clang",
        f"--target={target}",
        "-O1",
        "-fomit-frame-pointer",
        "-S",
        "-o-",
        "-xc",
        "-",
    ]
    assembly = subprocess.check_output(command, input=source, text=True)
    _, *functions = re.split(r"(?m)^_?f\d+:", assembly)
    loads = (re.findall(r"ldrb\s+w\d+, \[sp(?:, #(\d+))?\]", each) for each in functions)
    return [min(int(offset or 0) for offset in offsets) for offsets in loads]


@pytest.mark.parametrize("target", ["aarch64-linux-gnu", "arm64-apple-macos11"])
@settings(max_examples=5, phases=[Phase.generate])
@given(batch=st.lists(signatures, min_size=10, max_size=10))
def test_stack_arguments_end_where_clang_has_them(target, batch):
    is_apple = "apple" in target
    program = Program(batch)
    ffi = cffi.FFI()
    # Apple's long double is a double. This machine lays out all else as arm64 does.
    ffi.cdef(program.declarations.replace("long double", "double" if is_apple else "long double"))
    functions = (ffi.typeof(f"type_{index}") for index in range(len(batch)))
    ours = [aarch64.stack_arguments(each, is_apple=is_apple).size for each in functions]
    assert ours == ends_of_arguments(program.declarations, program.parameters, target)


@pytest.mark.parametrize("target", ["aarch64-linux-gnu", "arm64-apple-macos11"])
def test_the_core_knows_its_callers_stack_pointer_when_clang_builds_it(target):
    source = '#include "base/platform.h"\nuintptr_t leaf(void) { return JP_CALLERS_SP; }'
    flags = [f"--target={target}", "-ffreestanding", "-O2", f"-I{NATIVE}"]
    command = ["clang", *flags, "-S", "-o-", "-xc", "-"]
    assembly = subprocess.check_output(command, input=source, text=True)
    assert re.search(r"mov\s+x0, sp\s+ret", assembly), assembly
