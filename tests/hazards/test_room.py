"""Programs that are short of address space or of stack."""

import itertools
import subprocess

import pytest
from hazards.filters import under_filter

import jitprof
from support.programs import python, write_program
from support.stacks import assert_complete, under

MB = 1 << 20


def test_a_program_close_to_its_limit_of_address_space_runs_as_it_would(tmp_path, child_env, clock):
    source = """
        import resource, sys, time
        def size(): return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        def work():
            until = time.thread_time() + 0.3
            while time.thread_time() < until: sum(range(1000))
        work(), time.sleep(0.3)
        if len(sys.argv) == 1:
            print(size())
        else:
            resource.setrlimit(resource.RLIMIT_AS, [int(sys.argv[1])] * 2)
            block = bytearray(int(sys.argv[2]))
            work()
    """
    program = write_program(tmp_path, source)
    limit = int(python(program, cwd=tmp_path).stdout) + 330 * MB
    denied = ["perf_event_open"] * (clock != "perf_event")
    run = ["-m", "jitprof", "run", "-q", "-o", "out", program, limit, 300 * MB]
    result = python(*under_filter("refuse", denied), *run, cwd=tmp_path, env=child_env)
    assert (result.returncode, result.stderr) == (0, "")
    assert under(jitprof.load(tmp_path / "out").stacks, "work")


def test_the_core_frees_nothing_that_the_c_library_allocated_and_makes_it_no_arena():
    listing = subprocess.check_output(["nm", "-Du", jitprof.get_library()], text=True)
    imported = {line.split()[-1].split("@")[0].strip("_") for line in listing.splitlines()}
    assert "pthread_create" in imported
    allocating = """malloc calloc realloc free strdup strndup qsort asprintf asprintf_chk vasprintf
        getline getdelim opendir scandir fopen fopen64 aligned_alloc posix_memalign"""
    assert not imported & set(allocating.split())


def crowded(is_busy_first, steps_before_start):
    steps = [f"start_crowded(600, {int(is_busy_first)})", "fill_crowded()", "end_crowded(400)"]
    steps = [f"native.{step}" for step in steps]
    steps.insert(steps_before_start, "profiler().start()")
    return "\n".join(steps)


@pytest.mark.parametrize("case", [(False, 0), (True, 1)], ids=["new thread", "older thread"])
def test_a_thread_with_no_room_for_a_signals_frame_is_sampled(record, clock, case):
    _, profile = record(crowded(*case))
    assert_complete(under(profile.stacks, "stand_still"), at_least=1)


@pytest.mark.parametrize("steps", [1, 2], ids=["on waking", "before the start"])
def test_an_older_thread_that_fills_its_stack_unseen_is_left_unsampled(record, clock, steps):
    _, profile = record(crowded(False, steps))
    assert not under(profile.stacks, "stand_still")
    assert profile.unsampled_seconds > 0.1


@pytest.mark.parametrize("size", [2048, 4096, 65536])
def test_the_program_sees_its_own_alternate_stack_however_small(record, clock, size):
    seen, profile = record(f"""
        import struct
        def swap(*wanted):
            old = ctypes.create_string_buffer(24)
            new = struct.pack("PiN", *wanted) if wanted else None
            assert ctypes.CDLL(None).sigaltstack(new, old) == 0
            return struct.unpack("PiN", old)[1:]
        def work():
            block = ctypes.create_string_buffer({size})
            seen.extend([swap(ctypes.addressof(block), 0, {size}), swap()])
            busy(0.1)
            seen.extend([swap(0, 2, 0), swap()])
            busy(0.02)
        seen = []
        with profiler():
            work()
            started(work).join()
        tell(seen)
    """)
    disabled, own = [2, 0], [0, size]
    assert seen == [disabled, own, own, disabled] * 2
    assert len({stack.thread_id for stack in under(profile.stacks, "busy")}) == 2


@pytest.mark.parametrize("sizes", [(3000, 8192), (200_000, 0)])
def test_the_programs_handlers_have_the_room_that_they_had(record, clock, sizes):
    _, profile = record(f"with profiler(): native.handle_deeply{sizes}")
    assert under(profile.stacks, "work_deep_in_handler")


def test_coroutines_that_are_made_on_small_alternate_stacks_do_not_share_one(record):
    frames, _ = record("""
        make = native.frame_of_a_handler_on
        make.restype, make.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_size_t]
        stacks = [ctypes.create_string_buffer(12288) for _ in range(20)]
        with profiler():
            tell([make(stack, len(stack)) for stack in stacks * 2])
    """)
    assert frames[:20] == frames[20:]
    assert min(high - low for low, high in itertools.pairwise(sorted(frames[:20]))) >= 12288


def test_threads_that_have_ended_give_their_signal_stacks_to_others(record):
    growth, _ = record(
        """
        threading.stack_size(1 << 18)
        with profiler():
            started(busy, 0.01).join()
            before = kilobytes("VmSize")
            for _ in range(2000):
                started(int).join()
            tell(kilobytes("VmSize") - before)
    """,
        env={"MALLOC_ARENA_MAX": "1"},
    )
    assert growth < 2000 * 64 / 10


def test_another_librarys_fork_handlers_may_start_threads(record, clock):
    statuses, _ = record("""
        import warnings
        warnings.simplefilter("ignore")
        assert "jitprof._native" not in sys.modules  # so these handlers run inside ours
        native.run_threads_around_forks()
        def fork():
            busy(0.005)
            return os.waitpid(os.fork() or os._exit(0), 0)[1]
        with profiler():
            tell([fork() for _ in range(10)])
    """)
    assert statuses == [0] * 10
