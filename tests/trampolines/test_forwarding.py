"""A call through a trampoline is the call that was made."""

import ctypes
import subprocess

import cffi
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jitprof
from jitprof.trampolines.x86_64_sysv import stack_arguments
from support.compilers import NATIVE, NATIVE_TESTS, link_to_core, shared_library
from support.programs import WATCHDOG_SECONDS
from support.signatures import Program, signatures

FUNCTION = jitprof.virtual_function("forwarded")
LIBM = ctypes.CDLL("libm.so.6")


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
    fmal = ffi.dlopen("libm.so.6").fmal
    with (
        jitprof.trampoline(FUNCTION, fmal, ffi.typeof(fmal)) as inner,
        jitprof.trampoline(FUNCTION, inner.address, ffi.typeof(fmal)) as outer,
    ):
        assert float(ffi.cast(ffi.typeof(fmal), outer.address)(2, 3, 4)) == 10


def test_a_variadic_target_gets_the_arguments_that_the_signature_lists():
    ffi = cffi.FFI()
    text = ffi.new("char[]", 100)
    signature = "int(char *, const char *" + ", double" * 10 + ")"
    with jitprof.trampoline(FUNCTION, ctypes.CDLL(None).sprintf, signature) as entry:
        sprintf = ffi.cast("int (*)(char *, const char *, ...)", entry.address)
        sprintf(text, b"%g " * 10, *(ffi.cast("double", number) for number in range(10)))
    assert ffi.string(text) == b"0 1 2 3 4 5 6 7 8 9 "


def test_a_pointer_to_a_variadic_function_is_an_ordinary_argument():
    with jitprof.trampoline(FUNCTION, ctypes.CDLL(None).labs, "long(int (*)(int, ...))") as entry:
        assert ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)(entry.address)(-3) == 3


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
@settings(max_examples=12, phases=[Phase.generate])
@given(batch=st.lists(signatures, min_size=10, max_size=10))
def test_any_signature_gives_what_a_direct_call_gives(batch, tmp_path_factory):
    program = Program(batch)
    path = shared_library(tmp_path_factory.mktemp("calls"), "calls", program.source, "-O0", "-w")
    library = ctypes.CDLL(path)
    ffi = cffi.FFI()
    ffi.cdef(program.declarations)
    for index in range(len(batch)):
        signature, target = ffi.typeof(f"type_{index}"), library[f"target_{index}"]
        # Copying too much would go unnoticed by the call.
        assert stack_arguments(signature).size == library[f"stack_bytes_{index}"](), batch[index]
        call = library[f"call_{index}"]
        call.restype = ctypes.c_ulong
        with jitprof.trampoline(FUNCTION, target, signature) as entry:
            assert call(ctypes.c_void_p(entry.address)) == call(target), batch[index]


def test_cpp_exceptions_pass_through(tmp_path):
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{NATIVE}", *link_to_core()]
    source = NATIVE_TESTS / "throw_through_trampolines.cpp"
    subprocess.run(["c++", source, *flags, "-o", tmp_path / "throw"], check=True)
    result = subprocess.run(
        [tmp_path / "throw"], capture_output=True, text=True, timeout=WATCHDOG_SECONDS, check=False
    )
    assert (result.returncode, result.stdout) == (0, "caught 1, 28 and 1; destroyed 3; kept 3\n")
