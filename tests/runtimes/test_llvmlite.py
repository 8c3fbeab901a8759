"""Code that a program compiles with llvmlite itself."""

import pytest

from support.call_graphs import measured_stacks
from support.kernels import LLVMLITE, REPEAT, program, record
from support.platforms import STRETCH
from support.programs import profile_program, run_program
from support.stacks import assert_complete, assert_share, names, under

# Calls of one length can fall in step with the perf event, or with Wine's CPU clock.
WORK = f"""
    import random
    LENGTHS = random.sample(range(1_000_000, 3_000_000), {60 * STRETCH})

    def work():
        for iterations in LENGTHS:
            driver(iterations)
"""


@pytest.mark.parametrize(
    "compile_ir",
    [
        pytest.param("with_mcjit", marks=[pytest.mark.short, pytest.mark.portable]),
        pytest.param("with_orc", marks=pytest.mark.also_on("aarch64")),
        pytest.param("with_object_file", marks=pytest.mark.also_on("windows")),
        "with_jitlink",
    ],
)
def test_functions_without_unwind_records_have_whole_stacks(tmp_path, compile_ir):
    build = f"owner, driver = {compile_ir}(driver_ir(), 'driver'); work()"
    profile = profile_program(tmp_path, program(LLVMLITE, WORK, build))
    stacks = measured_stacks(profile, "work > driver > heavy", "work > driver > light")
    assert_share(under(stacks, "heavy"), stacks, 0.75)


@pytest.mark.parametrize("compile_ir", ["with_mcjit", "with_orc", "with_jitlink"])
def test_private_functions_are_told_apart_and_take_no_other_name(tmp_path, compile_ir):
    build = f"owner, driver = {compile_ir}(driver_ir('private'), 'driver'); work()"
    profile = profile_program(tmp_path, program(LLVMLITE, WORK, build))
    heavy, light = (function.name for function in profile.functions if "unnamed" in function.name)
    stacks = measured_stacks(profile, f"work > driver > {heavy}", f"work > driver > {light}")
    assert_share(under(stacks, heavy), stacks, 0.75)


@pytest.mark.also_on("windows", "aarch64")
def test_a_frame_of_many_pages_is_stepped_over(tmp_path):
    """On Windows, its prologue spends its time in a call of __chkstk."""
    source = '''
        owner, driver = with_mcjit("""
            define void @large() noinline nounwind {
              %room = alloca i64, i32 20000
              store volatile i64 0, i64* %room
              ret void
            }
            define i64 @driver(i64 %n) nounwind {
            entry:
              br label %loop
            loop:
              %i = phi i64 [ %n, %entry ], [ %next, %loop ]
              call void @large()
              %next = sub i64 %i, 1
              %more = icmp ne i64 %next, 0
              br i1 %more, label %loop, label %done
            done:
              ret i64 0
            }""", "driver")

        def work():
            repeat(0.5, driver, 1_000_000)

        with jitprof.Profiler(sys.argv[1]):
            work()
    '''
    profile = record(tmp_path, LLVMLITE, REPEAT, source)
    assert measured_stacks(profile, "work > repeat > driver > large")


@pytest.mark.only_on("aarch64")
def test_the_stub_that_leads_to_a_far_function_is_stepped_over(tmp_path):
    source = '''
        owner, driver = with_mcjit("""
            declare i32 @toascii(i32) nobuiltin
            define i64 @driver(i64 %n) nounwind {
            entry:
              br label %loop
            loop:
              %i = phi i64 [ %n, %entry ], [ %next, %loop ]
              call i32 @toascii(i32 0)
              %next = sub i64 %i, 1
              %more = icmp ne i64 %next, 0
              br i1 %more, label %loop, label %done
            done:
              ret i64 0
            }""", "driver")

        with jitprof.Profiler(sys.argv[1]):
            repeat(0.6, driver, 1_000_000)
    '''
    stacks = measured_stacks(record(tmp_path, LLVMLITE, REPEAT, source), "repeat > driver")
    assert under(stacks, "<call stub>")


@pytest.mark.only_on("windows")
def test_a_list_that_llvmlite_does_not_export_is_found(tmp_path):
    source = """
        from jitprof.runtimes.llvm.loaded_library import LoadedLibrary
        LoadedLibrary.find = lambda library, name: None  # as with llvmlite 0.43
        with jitprof.Profiler(sys.argv[1]):
            owner, driver = with_mcjit(driver_ir(), "driver")
            work()
    """
    profile = record(tmp_path, LLVMLITE, WORK, source)
    assert measured_stacks(profile, "work > driver > heavy", "work > driver > light")


CHURN = program(
    REPEAT,
    """
    addresses, spent = [], []

    def run_and_free(name, iterations):
        owner, function = with_mcjit(loop_ir(name), name)
        addresses.append(ctypes.cast(function, ctypes.c_void_p).value)
        began = time.thread_time()
        globals()["call_" + name](function, iterations)
        spent.append(time.thread_time() - began)
        owner.close()

    def call_first(function, iterations):
        function(iterations)

    def call_second(function, iterations):
        function(iterations)
""",
)


def assert_each_sample_has_the_name_alive_at_its_time(profile):
    first = measured_stacks(profile, "call_first > first")
    second = measured_stacks(profile, "call_second > second")
    assert_share(first, first + second, 0.75)


def test_a_reused_address_takes_the_name_alive_at_sample_time(tmp_path):
    source = """
        with jitprof.Profiler(sys.argv[1]):
            while sum(spent) < 0.8:
                run_and_free("first", 15_000_000)
                run_and_free("second", 5_000_000)
        assert set(addresses[::2]) & set(addresses[1::2]), "no address was reused"
    """
    assert_each_sample_has_the_name_alive_at_its_time(record(tmp_path, LLVMLITE, CHURN, source))


def test_code_replaced_between_two_profiles_takes_its_new_name(tmp_path):
    source = """
        with jitprof.Profiler():
            owner, _ = with_mcjit(loop_ir("first"), "first")
        owner.close()
        owner, second = with_mcjit(loop_ir("second"), "second")
        with jitprof.Profiler(sys.argv[1]):
            repeat(0.3, call_second, second, 5_000_000)
    """
    assert measured_stacks(record(tmp_path, LLVMLITE, CHURN, source), "call_second > second")


def test_engines_that_the_collector_frees_on_several_threads_leave_names_right(tmp_path):
    source = """
        def churn(name):
            for _ in range(60):
                cycle = [*with_mcjit(loop_ir(name), name)]
                cycle.append(cycle)
                globals()["call_" + name](cycle[1], 7_500_000 if name == "first" else 2_500_000)

        gc.set_threshold(20, 1, 1)
        with jitprof.Profiler(sys.argv[1]):
            threads = [threading.Thread(target=churn, args=[name]) for name in ("first", "second")]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
    """
    assert_each_sample_has_the_name_alive_at_its_time(record(tmp_path, LLVMLITE, CHURN, source))


def test_engines_freed_while_their_list_is_being_read_do_no_harm(tmp_path):
    source = """
        doomed = [with_mcjit(loop_ir("first"), "first")[0] for _ in range(50)]
        owner, second = with_mcjit(loop_ir("second"), "second")

        def free_one(frame, event, argument):
            if doomed and event == "call" and frame.f_code.co_name in ("_copy", "register"):
                doomed.pop(0).close()

        profiler = jitprof.Profiler(sys.argv[1])
        sys.setprofile(free_one)
        profiler.start()
        sys.setprofile(None)
        assert not doomed
        repeat(0.3, call_second, second, 5_000_000)
        profiler.stop()
    """
    assert measured_stacks(record(tmp_path, LLVMLITE, CHURN, source), "call_second > second")


def test_a_forked_child_compiles_and_profiles_its_own_code(tmp_path):
    source = """
        import os
        with jitprof.Profiler():
            inherited, first = with_mcjit(loop_ir("first"), "first")
        if os.fork() == 0:
            with jitprof.Profiler(sys.argv[1]):
                repeat(0.3, call_first, first, 5_000_000)
                inherited.close()
                while sum(spent) < 0.3:
                    run_and_free("second", 100_000_000)
            os._exit(0)
        assert os.wait()[1] == 0
    """
    profile = record(tmp_path, LLVMLITE, CHURN, source, env={"PYTHONWARNINGS": "ignore"})
    assert measured_stacks(profile, "call_first > first")
    assert measured_stacks(profile, "call_second > second")


def test_code_that_the_program_registered_itself_keeps_that_name(tmp_path):
    source = """
        owner, driver = with_mcjit(driver_ir(), "driver")
        start = owner.get_function_address("heavy")
        jitprof.register_code(start, owner.get_function_address("light") - start, "mine")
        with jitprof.Profiler(sys.argv[1]):
            work()
    """
    profile = record(tmp_path, LLVMLITE, WORK, source)
    assert measured_stacks(profile, "work > driver > mine", "work > driver > light")


def test_a_cpp_symbol_is_not_mistaken_for_one_of_numbas(tmp_path):
    source = """
        import numba
        owner, function = with_mcjit(loop_ir("_ZN7cpython4spinEl"), "_ZN7cpython4spinEl")
        with jitprof.Profiler(sys.argv[1]):
            repeat(0.3, call_first, function, 5_000_000)
    """
    stacks = under(record(tmp_path, LLVMLITE, CHURN, source).stacks, "call_first")
    assert_complete(stacks)
    (name,) = {name for stack in stacks for name in names(stack, "jit")}
    assert name.startswith("cpython::spin")


def test_no_runtime_is_imported_for_a_program_that_uses_none(tmp_path):
    source = """
        import sys, jitprof
        with jitprof.Profiler():
            import json
        print([name for name in sys.modules if "llvmlite" in name or "numba" in name])
    """
    assert run_program(tmp_path, source) == "[]\n"
