"""llvmlite's ORC with JITLink. Its plain cases are in test_llvmlite.py."""

import llvmlite
import pytest

from support.call_graphs import measured_stacks
from support.kernels import LLVMLITE, record
from support.stacks import assert_share, under

CALLS = """
    import time

    def call_first(function):
        function(4_000_000 + time.perf_counter_ns() % 4_000_000)

    def call_second(function):
        function(2_000_000)

    def rounds(seconds=0.6):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            yield
"""


def assert_first_and_second_at_three_to_one(profile):
    first = measured_stacks(profile, "call_first > first")
    second = measured_stacks(profile, "call_second > second")
    assert_share(first, first + second, 0.75)


@pytest.mark.skipif(llvmlite.__version__.startswith("0.43."), reason="it never frees linked code")
def test_a_reused_address_takes_the_name_alive_at_sample_time(tmp_path):
    source = """
        jit, addresses = llvm.create_lljit_compiler(use_jit_link=True), []
        with jitprof.Profiler(sys.argv[1]):
            for _ in rounds(1.2):
                for name in ("first", "second"):
                    builder = llvm.JITLibraryBuilder().add_ir(loop_ir(name)).export_symbol(name)
                    library = builder.link(jit, f"library {len(addresses)}")
                    addresses.append(library[name])
                    for _ in range(3):
                        globals()["call_" + name](as_function(library[name]))
                    library.close()
        assert set(addresses[::2]) & set(addresses[1::2]), "no address was reused"
    """
    assert_first_and_second_at_three_to_one(record(tmp_path, LLVMLITE, CALLS, source))


def test_modules_with_the_same_code_keep_their_own_names_when_linked_late(tmp_path):
    source = """
        with jitprof.Profiler(sys.argv[1]):
            jit = llvm.create_lljit_compiler(use_jit_link=True)
            caller = '''
                declare i64 @first(i64)
                define i64 @caller(i64 %n) {
                  %result = call i64 @first(i64 %n)
                  ret i64 %result
                }'''
            builder = llvm.JITLibraryBuilder().add_ir(caller).add_ir(loop_ir("first"))
            library = builder.add_ir(loop_ir("second")).export_symbol("caller").link(jit, "all")
            late = jit.lookup("all", "second")
            for _ in rounds():
                call_first(as_function(library["caller"]))
                call_second(as_function(late["second"]))
    """
    profile = record(tmp_path, LLVMLITE, CALLS, source)
    first = measured_stacks(profile, "call_first > caller > first")
    second = measured_stacks(profile, "call_second > second")
    assert_share(first, first + second, 0.75)


def test_a_module_with_debug_information_has_lines(tmp_path):
    source = """
        ir = loop_ir("first").replace("nounwind {", "!dbg !3 {")
        for instruction in ("%x, %i", "%sum, %sum", "%i, 1", "%next, %n", "label %done"):
            ir = ir.replace(instruction + "\\n", instruction + ", !dbg !5\\n")
        ir += '''
            !llvm.dbg.cu = !{!0}
            !llvm.module.flags = !{!2}
            !0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: FullDebug)
            !1 = !DIFile(filename: "guest.toy", directory: "/toys")
            !2 = !{i32 2, !"Debug Info Version", i32 3}
            !3 = distinct !DISubprogram(name: "first", file: !1, line: 4, type: !4, unit: !0)
            !4 = !DISubroutineType(types: !{})
            !5 = !DILocation(line: 7, scope: !3)
        '''
        with jitprof.Profiler(sys.argv[1]):
            owner, function = with_jitlink(ir, "first")
            for _ in rounds(0.25):
                call_first(function)
    """
    stacks = measured_stacks(record(tmp_path, LLVMLITE, CALLS, source), "call_first > first")
    hottest = max(under(stacks, "first"), key=lambda stack: stack.samples).frames[-1]
    assert (hottest.file, hottest.first_line, hottest.line) == ("/toys/guest.toy", 4, 7)
