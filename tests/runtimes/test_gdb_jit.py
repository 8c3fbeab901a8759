"""A library that jitprof has never heard of, and that fills a GDB JIT list."""

import ctypes
import shutil

import pytest

import jitprof
from support.call_graphs import measured_stacks
from support.compilers import NATIVE_TESTS, compile_c
from support.kernels import program, record
from support.platforms import IS_ARM
from support.programs import command, python, write_program
from support.stacks import assert_share, under

ADDRESS = 0x2000_0000_0000
ALSO_ON_ARM = pytest.mark.also_on("aarch64")

GUEST = """
    #define LOOP(name) __attribute__((noipa)) static long name(long n) {          \\
        volatile long room[40];                                                   \\
        unsigned long x = room[0] = 1;                                            \\
        for (long i = 0; i < n; i++) x = (x + i) * (x + i);                       \\
        return x + room[0];                                                       \\
    }
    static long heavy(long n), light(long n);
    long DRIVER(long n) { return heavy(3 * n) + light(n); }
    LOOP(heavy)
    LOOP(light)
"""
LINKED = ["-nostdlib", f"-Wl,-Ttext={ADDRESS:#x}"]
GUESTS = {
    "relocatable": ["-c", "-DDRIVER=driver"],
    "without_cfi": ["-c", "-DDRIVER=driver", "-fno-asynchronous-unwind-tables"],
    "executable": [*LINKED, "-static", "-DDRIVER=driver", "-Wl,-e,driver"],
    "shared": [*LINKED, "-shared", "-DDRIVER=driver"],
    "first": ["-c", "-DDRIVER=first"],
    "second": ["-c", "-DDRIVER=second"],
}
PYTHON_EXPORTS_A_LIST = hasattr(ctypes.pythonapi, "__jit_debug_descriptor")
OWN_LIST = ["-Wl,-Bsymbolic"] if PYTHON_EXPORTS_A_LIST else []
PRODUCERS = {
    "preemptible": [],
    "hidden": ["-fvisibility=hidden"],
    "exported": ["-s", "-mbranch-protection=standard" if IS_ARM else "-fcf-protection", *OWN_LIST],
    "unoptimized": ["-O0", "-fvisibility=hidden"],
    "not_empty": ["-DNOT_EMPTY", *OWN_LIST],
}

HOST = f"""
    import ctypes, os, random, sys, threading, time
    from ctypes import c_char_p, c_long, c_size_t, c_void_p
    import jitprof
    from jitprof.binary.elf import ET_REL, Elf

    ADDRESS = {ADDRESS}
    driver = ctypes.CFUNCTYPE(c_long, c_long)(ADDRESS)

    def producer(kind):
        library = ctypes.CDLL(f"{{PARTS}}/{{kind}}.so")
        library.load.argtypes = c_char_p, c_size_t, c_char_p, c_size_t, c_void_p
        library.load.restype = c_void_p
        library.run_once.argtypes = *library.load.argtypes, c_long
        library.unload.argtypes = library.keeps_registers.argtypes = [c_void_p]
        return library

    def guest(kind, address=ADDRESS):
        with open(f"{{PARTS}}/{{kind}}", "rb") as file:
            data = file.read()
        elf = Elf(data)
        text = elf.section(".text")
        if elf.type == ET_REL:
            data = elf.with_addresses({{elf.sections.index(text): address}})
        return data, len(data), elf.contents(text), text.size, address

    def work(seconds=0.3):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            driver(400_000 + int(600_000 * random.random()))  # one length can match the clock
"""


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gdb_jit")
    (folder / "guest.c").write_text(GUEST)
    in_order = ["-g", "-fPIC", "-fno-toplevel-reorder", "-fno-reorder-functions"]
    for name, flags in GUESTS.items():
        compile_c(folder / "guest.c", "-o", folder / name, *in_order, *flags)
    for name, flags in PRODUCERS.items():
        source = NATIVE_TESTS / "gdb_producer.c"
        compile_c("-shared", "-fPIC", source, "-o", folder / f"{name}.so", *flags)
    return folder


@pytest.fixture
def host(parts):
    return program(f"PARTS = {str(parts)!r}\n", HOST)


def assert_three_to_one(profile):
    stacks = measured_stacks(profile, "work > driver > heavy", "work > driver > light")
    assert_share(under(stacks, "heavy"), stacks, 0.75)


@pytest.mark.parametrize(
    ("producer", "guest"),
    [
        pytest.param("hidden", "relocatable", marks=[pytest.mark.short, ALSO_ON_ARM]),
        ("hidden", "without_cfi"),
        pytest.param("exported", "executable", marks=ALSO_ON_ARM),
        ("unoptimized", "shared"),
    ],
)
def test_announced_functions_have_names_lines_and_whole_stacks(tmp_path, host, producer, guest):
    source = f"""
        jit = producer({producer!r})
        with jitprof.Profiler(sys.argv[1]):
            entry = jit.load(*guest({guest!r}))
            assert jit.keeps_registers(entry)
            work({0.8 if IS_ARM else 0.3})
    """
    profile = record(tmp_path, host, source)
    assert_three_to_one(profile)
    leaves = [stack.frames[-1] for stack in under(profile.stacks, "heavy")]
    assert {(leaf.file.rpartition("/")[2], leaf.line) for leaf in leaves} == {("guest.c", 10)}
    listing = command("annotate", "out.jitprof", "heavy", "--asm", cwd=tmp_path)
    assert ("mul" if IS_ARM else "imul") in listing.stdout


def test_a_library_that_is_loaded_under_the_profiler_is_found(tmp_path, host):
    source = """
        find_region = ctypes.CDLL(jitprof.get_library()).jp_registry_find
        with jitprof.Profiler(sys.argv[1]):
            producer("hidden").load(*guest("relocatable"))
            while not find_region(c_void_p(ADDRESS)):
                time.sleep(0.005)
            work()
    """
    assert_three_to_one(record(tmp_path, host, source))


def test_a_reused_address_takes_the_name_alive_at_sample_time(tmp_path, host):
    source = """
        jit, objects = producer("hidden"), [guest("first"), guest("second")]

        def call_first():
            jit.run_once(*objects[0], 300_000)

        def call_second():
            jit.run_once(*objects[1], 300_000)

        with jitprof.Profiler(sys.argv[1]):
            end = time.thread_time() + 0.6
            while time.thread_time() < end:
                call_first()
                call_second()
    """
    profile = record(tmp_path, host, source)
    for name in ("first", "second"):
        measured_stacks(profile, f"call_{name} > {name} > heavy", f"call_{name} > {name} > light")


@pytest.mark.parametrize("kind", ["hidden", "unoptimized"])
def test_a_list_is_met_safely_while_other_threads_change_it(tmp_path, host, kind):
    source = f"""
        jit, is_done, turns = producer({kind!r}), threading.Event(), threading.Semaphore(0)

        def churn(base):
            objects = [guest("first", base + 4096 * number) for number in range(50)]
            while not is_done.is_set():
                for entry in [jit.load(*each) for each in objects]:
                    jit.unload(entry)
                turns.release()

        jit.load(*guest("relocatable"))
        threads = [threading.Thread(target=churn, args=[ADDRESS + (n << 20)]) for n in (1, 2)]
        for thread in threads:
            thread.start()
        turns.acquire()
        with jitprof.Profiler(sys.argv[1]):
            work()
        is_done.set()
    """
    assert_three_to_one(record(tmp_path, host, source))


@pytest.mark.parametrize("kind", ["hidden", "unoptimized"])
def test_a_library_that_is_loaded_again_is_followed_again(tmp_path, host, kind):
    source = f"""
        import _ctypes
        jit = producer({kind!r})
        with jitprof.Profiler():
            jit.unload(jit.load(*guest("first")))
        _ctypes.dlclose(jit._handle)
        jit = producer({kind!r})
        with jitprof.Profiler(sys.argv[1]):
            jit.load(*guest("relocatable"))
            work()
    """
    assert_three_to_one(record(tmp_path, host, source))


def test_a_library_that_is_rebuilt_with_a_list_is_searched_again(tmp_path, parts, host):
    shutil.copy(parts / "hidden.so", tmp_path / "with_list.so")
    flags = ["-shared", "-fPIC", "-Wl,--build-id", "-D__jit_debug_descriptor=no_list"]
    # Nearly the same size, so that the loader gives both the same place.
    compile_c(NATIVE_TESTS / "gdb_producer.c", "-o", tmp_path / "jit.so", *flags)
    source = """
        import _ctypes
        code = guest("relocatable")
        PARTS = "."
        jit = producer("jit")
        with jitprof.Profiler():
            pass
        _ctypes.dlclose(jit._handle)
        os.replace("with_list.so", "jit.so")
        jit = producer("jit")
        with jitprof.Profiler(sys.argv[1]):
            jit.load(*code)
            work()
    """
    assert_three_to_one(record(tmp_path, host, source))


def test_a_forked_child_goes_on_following_the_list(tmp_path, host):
    source = """
        jit = producer("hidden")
        with jitprof.Profiler():
            entry = jit.load(*guest("first"))
        if os.fork() == 0:
            with jitprof.Profiler(sys.argv[1]):
                jit.unload(entry)
                jit.load(*guest("relocatable"))
                work()
            os._exit(0)
        assert os.wait()[1] == 0
    """
    assert_three_to_one(record(tmp_path, host, source))


def test_damaged_objects_do_no_harm(tmp_path, host):
    source = """
        import random
        jit, chance = producer("hidden"), random.Random(1)
        with jitprof.Profiler():
            pass
        for kind in ("relocatable", "shared"):
            data, _, *code = guest(kind)
            filled = [at for at, byte in enumerate(data) if byte]
            for _ in range(1500):
                damaged = bytearray(data)
                for at in chance.sample(filled, 8):
                    damaged[at - chance.randrange(4)] = chance.choice([0, 1, 127, 255])
                size = chance.choice([len(data)] * 9 + [chance.randrange(1, len(data))])
                jit.unload(jit.load(bytes(damaged), size, *code))
        with jitprof.Profiler(sys.argv[1]):
            jit.load(*guest("relocatable"))
            work()
    """
    assert_three_to_one(record(tmp_path, host, source))


def test_a_function_that_is_not_empty_is_left_alone_with_one_warning(tmp_path, host):
    source = """
        jit = producer("not_empty")
        code = ctypes.string_at(jit.__jit_debug_register_code, 16)
        for _ in range(2):
            with jitprof.Profiler(sys.argv[1]):
                jit.run_once(*guest("relocatable"), 20_000_000)
        assert ctypes.string_at(jit.__jit_debug_register_code, 16) == code
    """
    write_program(tmp_path, program(host, source))
    result = python("program.py", "out.jitprof", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (warning,) = result.stderr.splitlines()
    assert "not_empty.so" in warning
    assert "it is not empty" in warning
    assert "unknown" in {each.kind for each in jitprof.load(tmp_path / "out.jitprof").functions}


@pytest.mark.skipif(not PYTHON_EXPORTS_A_LIST, reason="this Python exports no GDB JIT list")
def test_a_library_that_is_bound_to_pythons_list_gets_one_warning(tmp_path, host):
    source = """
        jit, other = producer("preemptible"), producer("hidden")
        for turns in (0, 20_000_000, 20_000_000):
            with jitprof.Profiler(sys.argv[1]):
                if turns:
                    jit.run_once(*guest("relocatable"), turns)
            print("stopped", file=sys.stderr)
    """
    write_program(tmp_path, program(host, source))
    result = python("program.py", "out.jitprof", cwd=tmp_path, env={"PYTHON_JIT": "0"})
    assert result.returncode == 0, result.stderr
    first, warning, *rest = result.stderr.splitlines()
    assert [first, *rest] == ["stopped"] * 3
    assert "preemptible.so" in warning
    assert "Python's own takes its place" in warning
    assert "unknown" in {each.kind for each in jitprof.load(tmp_path / "out.jitprof").functions}


def test_code_that_was_there_before_its_list_was_met_is_exported_to_perf(tmp_path, host):
    source = """
        producer("hidden").load(*guest("relocatable"))
        core = ctypes.CDLL(jitprof.get_library())
        assert core.jitprof_start_perf_export(0, b".") == 0
        with jitprof.Profiler(sys.argv[1]):
            pass
        assert core.jitprof_stop_perf_export() == 0
    """
    record(tmp_path, host, source)
    (dump,) = tmp_path.glob("jit-*.dump")
    assert dump.read_bytes().count(b"heavy\0") == 1


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
@pytest.mark.parametrize("kind", ["hidden", "unoptimized"])
def test_a_debugger_and_the_profiler_both_see_new_code(tmp_path, host, kind):
    source = f"""
        import subprocess
        jit = producer({kind!r})
        with jitprof.Profiler():
            pass
        PR_SET_PTRACER = 0x59616D61
        ctypes.CDLL(None).prctl(PR_SET_PTRACER, c_long(os.getpid()))
        steps = "set breakpoint pending on", "break heavy", "shell echo ready", "continue"
        options = [f"-ex={{step}}" for step in steps]
        gdb = subprocess.Popen(
            ["gdb", "-nx", "-batch", "-readnever", "-p", str(os.getpid()), *options],
            stdout=open("gdb.out", "w"),
            stderr=subprocess.STDOUT,
        )
        while "ready" not in open("gdb.out").read():
            time.sleep(0.01)
        jit.load(*guest("relocatable"))
        driver(1)
        gdb.wait()
        with jitprof.Profiler(sys.argv[1]):
            work()
    """
    profile = record(tmp_path, host, source)
    said = (tmp_path / "gdb.out").read_text()
    if "ptrace:" in said:
        pytest.skip("this system lets no debugger attach")
    assert "in heavy ()" in said
    assert_three_to_one(profile)
