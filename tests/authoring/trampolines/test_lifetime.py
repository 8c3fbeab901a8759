"""Making, refusing and closing trampolines."""

import ctypes
import gc

import cffi
import pytest

import jitprof
from support.compilers import IS_WINDOWS
from support.platforms import C_LIBRARY, IS_ARM
from support.programs import run_program

pytestmark = pytest.mark.portable

IS_SYSV = not (IS_WINDOWS or IS_ARM)
FUNCTION = jitprof.virtual_function("entry")
LABS = ctypes.CDLL(C_LIBRARY).labs
Unary = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)


def test_closing_twice_does_nothing_more():
    with jitprof.trampoline(FUNCTION, LABS, "long(long)") as entry:
        assert repr(entry) == f"<Trampoline 'entry' at {entry.address:#x}>"
        entry.release()
    entry.close()
    assert repr(entry).endswith(", closed>")


def test_dropping_the_handle_frees_neither_the_trampoline_nor_its_callback():
    address = jitprof.trampoline(FUNCTION, Unary(lambda value: value + 1), "long(long)").address
    gc.collect()
    later = [Unary(lambda value: 0) for _ in range(100)]  # these would take its place
    assert (Unary(address)(1), later[0](1)) == (2, 0)


def test_a_call_returns_through_a_trampoline_that_was_closed_under_it():
    @Unary
    def close_and_replace(value):
        entry.close()
        with jitprof.trampoline(FUNCTION, LABS, "long(long)") as other:
            return value if other.address != entry.address else 0

    entry = jitprof.trampoline(FUNCTION, close_and_replace, "long(long)")
    assert Unary(entry.address)(7) == 7


@pytest.mark.only_on("linux-x86_64")
def test_100_000_can_be_alive_with_no_page_both_writable_and_executable(tmp_path):
    source = """
        import ctypes

        def writable_code():
            with open("/proc/self/maps") as maps:
                return {line for line in maps if "wx" in line.split()[1]}

        of_ctypes = writable_code()  # some builds have such a page for their callbacks
        import jitprof

        function, labs = jitprof.virtual_function("many"), ctypes.CDLL(None).labs
        entries = [jitprof.trampoline(function, labs, "long(long)") for _ in range(100_000)]
        unary = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long)
        assert all(unary(entry.address)(-5) == 5 for entry in entries)
        print(len({entry.address for entry in entries}))
        print(list(writable_code() - of_ctypes))
    """
    assert run_program(tmp_path, source) == "100000\n[]\n"


@pytest.mark.only_on("windows")
def test_the_pool_that_windows_needs_written_is_no_longer_writable():
    information = (ctypes.c_uint32 * 12)()  # MEMORY_BASIC_INFORMATION
    with jitprof.trampoline(FUNCTION, LABS, "long(long)") as entry:
        address, size = ctypes.c_void_p(entry.address), ctypes.c_size_t(ctypes.sizeof(information))
        assert ctypes.windll.kernel32.VirtualQuery(address, information, size)
    protection, execute_and_read = information[9], 0x20
    assert protection == execute_and_read


def declared(declarations, signature):
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    return ffi.typeof(signature)


@pytest.mark.parametrize(
    ("signature", "cause"),
    [
        ("int(const char *, ...)", "is variadic"),
        ("int(struct unknown)", "incomplete type"),
        ("struct unknown(int)", "result type 'struct unknown'"),
        ("int(int, void)", "incomplete type"),
        ("int(widget)", "a type that cffi does not know"),
        ("int(__m256 vector)", "a type that cffi does not know"),
        ("int(int", "it is not C such as"),
        ("int(int,\n\n$)", "it is not C such as"),
        ("int(int), int(int)", "it is not C such as"),
        ("double", "it is not C such as"),
        ("", "it is not C such as"),
        (None, "a signature is C such as"),
        (Unary, "a signature is C such as"),
        (declared("union u { int n; };", "int (*)(union u, struct s)"), "incomplete type"),
        *(
            (declared(declarations, signature), cause)
            for declarations, signature, cause, is_refused_here in [
                ("union u { long double x; int n; };", "int (*)(union u)", "long double", IS_SYSV),
                (
                    "struct s { float x; int :32; };",
                    "int (*)(struct s)",
                    "not name",
                    not IS_WINDOWS,
                ),
                ("struct s { char bytes[2000000]; };", "int (*)(struct s)", "not 2000000", IS_SYSV),
            ]
            if is_refused_here
        ),
    ],
    ids=str,
)
def test_a_signature_that_cannot_be_forwarded_is_refused_in_one_line(signature, cause):
    with pytest.raises(jitprof.JitprofError, match=cause) as refusal:
        jitprof.trampoline(FUNCTION, LABS, signature)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("target", [0, 4096, 2**63, 2**64 - 1, Unary()])
def test_an_unmapped_target_is_refused(target):
    with pytest.raises(jitprof.JitprofError, match="not mapped"):
        jitprof.trampoline(FUNCTION, target, "long(long)")


def test_a_closed_trampoline_is_refused_as_a_target():
    entry = jitprof.trampoline(FUNCTION, LABS, "long(long)")
    entry.close()
    with pytest.raises(jitprof.JitprofError, match="a trampoline that is closed"):
        jitprof.trampoline(FUNCTION, entry.address, "long(long)")


def test_python_objects_are_refused_as_the_function_and_as_the_target():
    with pytest.raises(jitprof.JitprofError, match="virtual_function"):
        jitprof.trampoline("entry", LABS, "long(long)")
    with pytest.raises(jitprof.JitprofError, match="the target's address"):
        jitprof.trampoline(FUNCTION, abs, "long(long)")
