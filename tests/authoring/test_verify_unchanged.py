"""A program behaves the same while it is being stepped. A mistake here kills the process."""

import os
import subprocess
import textwrap

import pytest

from support.compilers import NATIVE, NATIVE_TESTS, compile_c, link_to_core
from support.programs import WATCHDOG_SECONDS, run_program, write_program

PRELUDE = """
import ctypes, os, signal, sys, threading
import jitprof
sys.path.insert(0, sys.argv[1])
from support.executable import FRAME_OF_32, Memory

memory = Memory(FRAME_OF_32)
spin = memory.function()
region = jitprof.register_code(memory.address, len(FRAME_OF_32), "spin", 32)

def stepped(action):
    return jitprof.verify(region, lambda: (action(), spin(1)))[0]

def mask():
    return signal.pthread_sigmask(signal.SIG_BLOCK, [])
"""


@pytest.fixture
def output_of(tmp_path):
    def run(source):
        return run_program(tmp_path, PRELUDE + textwrap.dedent(source), NATIVE_TESTS.parent).split()

    return run


def test_capstone_is_not_imported_while_the_rules_are_right(output_of):
    assert output_of("stepped(int); print('capstone' in sys.modules)") == ["False"]


def test_threads_and_processes_that_the_call_starts_run_freely(output_of):
    assert output_of("""
        def start_thread():
            thread = threading.Thread(target=print, args=["thread"])
            thread.start()
            thread.join()

        print(stepped(lambda: os.system("exit 3")) >> 8)
        if (child := stepped(os.fork)) == 0:
            os._exit(4)
        print(os.waitpid(child, 0)[1] >> 8)
        stepped(start_thread)
    """) == ["3", "4", "thread"]


def test_the_programs_own_handler_gets_its_traps_and_no_others(output_of):
    assert (
        output_of("""
        signal.signal(signal.SIGTRAP, lambda *_: print("trap"))
        trap = Memory(bytes.fromhex("cc c3"))
        breakpoint = trap.function()
        stepped(lambda: signal.raise_signal(signal.SIGTRAP))
        stepped(lambda: breakpoint(0))
        signal.raise_signal(signal.SIGTRAP)
    """)
        == ["trap"] * 3
    )


def test_a_handler_that_the_call_installs_stays(output_of):
    assert output_of("""
        stepped(lambda: signal.signal(signal.SIGTRAP, lambda *_: print("trap")))
        signal.raise_signal(signal.SIGTRAP)
    """) == ["trap"]


def test_the_signal_mask_is_the_programs_before_during_and_after(output_of):
    assert output_of("""
        signal.signal(signal.SIGTRAP, lambda *_: print("trap"))
        both = {signal.SIGTRAP, signal.SIGUSR1}
        stepped(lambda: signal.pthread_sigmask(signal.SIG_BLOCK, both))
        signal.raise_signal(signal.SIGTRAP)
        print(stepped(mask) == mask() == both, signal.SIGTRAP in signal.sigpending())
        stepped(lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, both))
        print(mask() == set())
    """) == ["True", "True", "trap", "True"]


def test_two_threads_verify_at_once_under_a_profiler(output_of):
    assert output_of("""
        from concurrent.futures import ThreadPoolExecutor

        both_are_stepping = threading.Barrier(2)

        def work():
            arrival = both_are_stepping.wait()
            spin(20_000)
            return arrival

        with jitprof.Profiler("out.jitprof") as profiler, ThreadPoolExecutor(2) as pool:
            print(*sorted(pool.map(stepped, [work, work])))
        print(profiler.profile.samples > 0)
    """) == ["0", "1", "True"]


def test_c_programs_can_verify_through_longjmp_and_signals(tmp_path):
    compile_c(NATIVE_TESTS / "verify_from_c.c", "-o", tmp_path / "program", *link_to_core())
    result = subprocess.run(
        [tmp_path / "program"], capture_output=True, text=True, timeout=WATCHDOG_SECONDS
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_a_cpp_exception_is_followed_into_a_landing_pad(tmp_path):
    source = """
        #include "include/jitprof.h"

        extern const char __start_guest[], __stop_guest[];

        [[gnu::noinline]] void fail() { throw 7; }

        // Unoptimized, it keeps a frame pointer and has its landing pad inside it.
        [[gnu::section("guest")]] void recover(void *caught) {
            try { fail(); } catch (int value) { *(int *)caught = value; }
        }

        int main() {
            jitprof_code code = {__start_guest, size_t(__stop_guest - __start_guest), "recover"};
            code.frame_pointer = 1;
            int caught = 0;
            return jitprof_verify(jitprof_register_code(&code), recover, &caught, 0) ?: caught;
        }
    """
    write_program(tmp_path, source, "program.cpp")
    compiler = [os.environ.get("CXX", "c++"), "-O0", f"-I{NATIVE}"]
    subprocess.run([*compiler, "program.cpp", *link_to_core()], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], timeout=WATCHDOG_SECONDS).returncode == 7
