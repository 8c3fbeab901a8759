"""The adapter for macOS. LLVM loads Mach-O objects on any system, so here it runs for real."""

import pytest

import jitprof
from support.call_graphs import measured_stacks
from support.kernels import LLVMLITE, NUMBA, program, record
from support.platforms import IS_EMULATED
from support.programs import python, write_program
from support.stacks import assert_share, under

pytestmark = pytest.mark.also_on("aarch64", "macos")

ADAPTER = """
    import sys, jitprof
    from jitprof.runtimes.llvmlite import adapter

    adapter.LINKS_MACH_O = True
"""
MACH_O = """
    import llvmlite.binding as llvm

    if sys.platform != "darwin":
        triple = llvm.get_process_triple().partition("-")[0] + "-apple-darwin23"
        llvm.get_process_triple = lambda: triple
        llvm.Target.from_default_triple = lambda: llvm.Target.from_triple(triple)
"""
# Only on macOS does LLVM take the underscore off a name that it looks for.
WITH_UNDERSCORES = """
    if sys.platform != "darwin":
        add_module, parse_bitcode = llvm.ExecutionEngine.add_module, llvm.parse_bitcode

        def with_symbols(module):
            declared = [each.name for each in (*module.functions, *module.global_variables)]
            for name in (*declared, "memcpy", "memmove", "memset"):
                if address := llvm.address_of_symbol(name):
                    llvm.add_symbol("_" + name, address)
            return module

        llvm.ExecutionEngine.add_module = lambda self, code: add_module(self, with_symbols(code))
        llvm.parse_bitcode = lambda data: with_symbols(parse_bitcode(data))
"""
# By CPU time, which gives enough samples on a fast machine and on a busy one.
REPEAT = f"""
    import time

    SECONDS = {1.2 if IS_EMULATED else 0.25}

    def work(function, share=1):
        end = time.thread_time() + share * SECONDS
        while time.thread_time() < end:
            function(500_000 + time.perf_counter_ns() % 1_000_000)

    def call_first(function, share=1):
        end = time.thread_time() + share * SECONDS
        while time.thread_time() < end:
            function(1_000_000)

    def call_second(function, share=1):
        end = time.thread_time() + share * SECONDS
        while time.thread_time() < end:
            function(1_000_000)
"""


def run(folder, source):
    return record(folder, ADAPTER, MACH_O, LLVMLITE, REPEAT, source)


def assert_whole_stacks(profile):
    stacks = measured_stacks(profile, "work > driver > heavy", "work > driver > light")
    assert_share(under(stacks, "heavy"), stacks, 0.75)


@pytest.mark.parametrize(
    ("compile_ir", "attribute"), [("with_mcjit", "uwtable"), ("with_object_file", "nounwind")]
)
def test_code_loaded_during_a_profile_has_whole_stacks(tmp_path, compile_ir, attribute):
    source = f"""
        assert new_machine().emit_object(llvm.parse_assembly(""))[:2] == b"\\xcf\\xfa"
        with jitprof.Profiler(sys.argv[1]):
            ir = driver_ir("private").replace("nounwind", "{attribute}")
            owner, driver = {compile_ir}(ir, "driver")
            work(driver)
    """
    assert_whole_stacks(run(tmp_path, source))


def test_code_from_before_the_first_profile_has_whole_stacks(tmp_path):
    source = """
        owner, driver = with_mcjit(driver_ir("internal"), "driver")
        for name in "abcd":  # they have the same local names
            ir = driver_ir("internal").replace("@driver", "@" + name)
            owner.add_module(llvm.parse_assembly(ir))
            owner.finalize_object()
        with jitprof.Profiler(sys.argv[1]):
            work(driver)
    """
    assert_whole_stacks(run(tmp_path, source))


def test_a_reused_address_takes_the_name_alive_at_sample_time(tmp_path):
    source = f"""
        addresses = dict(first=set(), second=set())
        with jitprof.Profiler(sys.argv[1]):
            for name in ["first", "second"] * 10:
                owner, function = with_mcjit(loop_ir(name), name)
                addresses[name].add(owner.get_function_address(name))
                globals()["call_" + name](function, 0.1)
                owner.close()
        # An emulator hands out new addresses.
        assert addresses["first"] & addresses["second"] or {IS_EMULATED}
    """
    profile = run(tmp_path, source)
    assert measured_stacks(profile, "call_first > first")
    assert measured_stacks(profile, "call_second > second")


def test_an_engine_that_still_lacks_a_symbol_is_not_finalized(tmp_path):
    source = """
        def add(engine, ir):
            code = new_machine().emit_object(llvm.parse_assembly(ir))
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))

        callees = loop_ir("heavy") + loop_ir("light")
        declarations = "declare i64 @heavy(i64) declare i64 @light(i64)"
        caller = driver_ir().replace(callees, declarations)
        early, _ = with_mcjit(loop_ir("first"), "first")
        add(early, caller)
        with jitprof.Profiler():
            pass
        late, _ = with_mcjit(loop_ir("first"), "first")
        add(late, caller)
        with jitprof.Profiler(sys.argv[1]):
            assert not late.get_function_address("absent")
            for engine in early, late:
                add(engine, callees)
                work(as_function(engine.get_function_address("driver")), 0.5)
    """
    assert_whole_stacks(run(tmp_path, source))


@pytest.mark.also_on("macos")
def test_llvmlite_is_met_as_it_is_imported_and_orc_gets_one_warning(tmp_path):
    early = """
        profiler = jitprof.Profiler(sys.argv[1])
        profiler.start()
    """
    source = """
        owner, function = with_mcjit(loop_ir("first"), "first")
        call_first(function)
        with_orc(loop_ir("second"), "second")
        with_orc(loop_ir("second"), "second")
        profiler.stop()
    """
    script = write_program(tmp_path, program(ADAPTER, early, MACH_O, LLVMLITE, REPEAT, source))
    result = python(script, "out.jitprof", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("ORC shows as unknown")) == (0, 1), result.stderr
    assert measured_stacks(jitprof.load(tmp_path / "out.jitprof"), "call_first > first")


KERNELS = """
    @njit(cache=True)
    def heavy(n):
        never_inline()
        return spin(3 * n)

    @njit(cache=True)
    def light(n):
        never_inline()
        return spin(n)

    @njit(cache=True)
    def driver(n):
        return heavy(n) + light(n)

    @njit
    def fresh(n):
        return spin(n)
"""


@pytest.mark.also_on("macos")
def test_numbas_kernels_are_named_from_its_cache_and_have_lines_when_compiled(tmp_path):
    pieces = ADAPTER, MACH_O, WITH_UNDERSCORES, NUMBA, REPEAT, KERNELS
    source = """
        driver(1)
        if len(sys.argv) > 1:
            assert driver.stats.cache_hits
            with jitprof.Profiler(sys.argv[1]):
                work(driver)
                fresh(1)
                call_first(fresh)
    """
    # Written once: older versions of Numba tell a changed file by its time.
    script = write_program(tmp_path, program(*pieces, source))
    for arguments in ((), ("out.jitprof",)):
        result = python(script, *arguments, cwd=tmp_path)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
    profile = jitprof.load(tmp_path / "out.jitprof")
    assert_whole_stacks(profile)
    assert measured_stacks(profile, "call_first > fresh > spin")
    lines = (tmp_path / "program.py").read_text().splitlines()
    leaves = [stack.frames[-1] for stack in under(profile.stacks, "spin")]
    assert "x = 3.9 * x * (1.0 - x)" in {lines[frame.line - 1].strip() for frame in leaves}
