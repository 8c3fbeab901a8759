"""A call through a trampoline is the call that was made."""

import ctypes
import subprocess

import cffi
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jitprof
from jitprof.authoring.trampolines.handles import stack_arguments
from jitprof.authoring.trampolines.layout import WORD, round_up
from support.compilers import (
    COMPILER,
    IS_WINDOWS,
    NATIVE,
    NATIVE_TESTS,
    link_to_core,
    run_executable,
    shared_library,
)
from support.platforms import C_LIBRARY, IS_EMULATED, MATH_LIBRARY
from support.programs import run_program
from support.signatures import Program, signatures

pytestmark = pytest.mark.portable

FUNCTION = jitprof.virtual_function("forwarded")
LIBM = ctypes.CDLL(MATH_LIBRARY)


@pytest.mark.short
@pytest.mark.parametrize(
    "signature",
    [
        "double(double, int)",
        "double (*)(double, int)",
        "double ldexp(double fraction, const int32_t exponent)",
        cffi.FFI().typeof("double (*)(double, int)"),
    ],
    ids=str,
)
def test_a_signature_may_be_written_in_any_of_the_usual_ways(signature):
    ldexp = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_int)
    with jitprof.trampoline(FUNCTION, LIBM.ldexp, signature) as entry:
        assert ldexp(entry.address)(1.5, 4) == 24


def test_a_target_may_be_a_number_a_cffi_pointer_or_another_trampoline():
    ffi = cffi.FFI()
    ffi.cdef("long double fmal(long double, long double, long double);")
    fmal = ffi.dlopen(MATH_LIBRARY).fmal
    with (
        jitprof.trampoline(FUNCTION, fmal, ffi.typeof(fmal)) as inner,
        jitprof.trampoline(FUNCTION, inner.address, ffi.typeof(fmal)) as outer,
    ):
        assert float(ffi.cast(ffi.typeof(fmal), outer.address)(2, 3, 4)) == 10


@pytest.mark.short_emulated
@pytest.mark.also_on("windows", "aarch64")
def test_a_variadic_target_gets_the_arguments_that_the_signature_lists():
    ffi = cffi.FFI()
    text = ffi.new("char[]", 100)
    signature = "int(char *, const char *" + ", double" * 10 + ")"
    with jitprof.trampoline(
        FUNCTION, ctypes.CDLL("msvcrt" if IS_WINDOWS else None).sprintf, signature
    ) as entry:
        sprintf = ffi.cast("int (*)(char *, const char *, ...)", entry.address)
        sprintf(text, b"%g " * 10, *(ffi.cast("double", number) for number in range(10)))
    assert ffi.string(text) == b"0 1 2 3 4 5 6 7 8 9 "


def test_a_pointer_to_a_variadic_function_is_an_ordinary_argument():
    with jitprof.trampoline(
        FUNCTION, ctypes.CDLL(C_LIBRARY).labs, "long(int (*)(int, ...))"
    ) as entry:
        assert ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(entry.address)(-3) == 3


@pytest.mark.also_on("macos")
def test_a_packed_struct_with_a_misaligned_member_goes_on_the_stack(tmp_path):
    members = "{ char tag; int value; }"
    source = f"""
        struct __attribute__((packed)) s {members};
        int target(struct s given) {{ return given.tag + given.value; }}
        int call(int (*function)(struct s)) {{ return function((struct s){{1, 1000}}); }}
    """
    library = ctypes.CDLL(shared_library(tmp_path, "packed", source))
    ffi = cffi.FFI()
    ffi.cdef(f"struct s {members};", packed=True)
    with jitprof.trampoline(FUNCTION, library.target, ffi.typeof("int (*)(struct s)")) as entry:
        assert library.call(ctypes.c_void_p(entry.address)) == 1001


# Each example is a run of the compiler, so shrinking would take minutes.
@pytest.mark.short_emulated
@settings(max_examples=4 if IS_EMULATED else 12, phases=[Phase.generate])
@given(batch=st.lists(signatures, min_size=10, max_size=10))
def test_any_signature_gives_what_a_direct_call_gives(batch, tmp_path_factory):
    program = Program(batch)
    flags = ["-O0", "-w", *["-mlong-double-64"] * IS_WINDOWS]  # as it is to MSVC and cffi
    path = shared_library(tmp_path_factory.mktemp("calls"), "calls", program.source, *flags)
    library = ctypes.CDLL(str(path))
    ffi = cffi.FFI()
    ffi.cdef(program.declarations)
    for index in range(len(batch)):
        signature, target = ffi.typeof(f"type_{index}"), library[f"target_{index}"]
        # Copying too much would go unnoticed by the call.
        size = round_up(stack_arguments(signature).size, WORD)
        assert size == library[f"stack_bytes_{index}"](), batch[index]
        call = library[f"call_{index}"]
        call.restype = ctypes.c_uint64
        with jitprof.trampoline(FUNCTION, target, signature) as entry:
            assert call(ctypes.c_void_p(entry.address)) == call(target), batch[index]


@pytest.mark.short_emulated
def test_cpp_exceptions_pass_through(tmp_path):
    flags = ["-std=gnu++17", "-O2", "-Wall", "-Wextra", "-Werror", f"-I{NATIVE}", *link_to_core()]
    flags.append("-Wno-attributes")  # Clang has no `optimize`, but a Mac keeps frame pointers
    flags += ["-static-libgcc", "-l:libstdc++.a"] if IS_WINDOWS else ["-lstdc++"]
    source, program = NATIVE_TESTS / "throw_through_trampolines.cpp", tmp_path / "throw.exe"
    subprocess.run([*COMPILER, source, *flags, "-o", program], check=True)
    result = run_executable(program)
    assert (result.returncode, result.stdout) == (0, "caught 1, 45 and 1; destroyed 3; kept 3\n")


@pytest.mark.short_emulated
@pytest.mark.only_on("windows")
def test_a_fault_in_the_target_reaches_the_handler_that_ctypes_has_set(tmp_path):
    source = """
        import ctypes
        import jitprof

        function, strlen = jitprof.virtual_function("faulty"), ctypes.CDLL("ucrtbase").strlen
        for count in (1, 7):
            entry = jitprof.trampoline(function, strlen, f"int({', '.join(['void *'] * count)})")
            call = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * count)(entry.address)
            try:
                call(*[8] * count)
            except OSError as error:
                print("access violation" in str(error))
    """
    assert run_program(tmp_path, source) == "True\nTrue\n"
