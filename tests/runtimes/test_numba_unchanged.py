"""Numba does the same with the adapters as without them."""

import pytest

from support.kernels import NUMBA, program
from support.programs import python, run_program, write_program

MAYBE_PROFILED = """
    import sys, jitprof
    if "profiled" in sys.argv:
        jitprof.Profiler().start()
"""


def test_imports_and_the_traceback_of_a_failed_compile_are_the_same(tmp_path):
    source = """
        import numba
        from numba.extending import intrinsic

        for name in "numba", "numba.core.dispatcher", "llvmlite.binding.ffi":
            module = sys.modules[name]
            print(type(module.__loader__), type(module.__spec__.loader))

        @intrinsic
        def broken(typing_context):
            return numba.void(), lambda *arguments: 1 / 0

        numba.njit(lambda: broken())()
    """
    script = write_program(tmp_path, program(MAYBE_PROFILED, source))
    plain, profiled = (python(script, mode, cwd=tmp_path) for mode in ("plain", "profiled"))
    assert "lowering.py" in plain.stderr
    assert (profiled.stdout, profiled.stderr) == (plain.stdout, plain.stderr)


def test_a_numba_with_other_insides_gives_one_warning_and_still_has_names(tmp_path):
    source = """
        import functools
        from numba.core import caching, lowering

        lowering.BaseLower.lower = functools.partialmethod(lowering.BaseLower.lower)
        caching.Cache.load_overload = functools.partialmethod(caching.Cache.load_overload)

        with jitprof.Profiler() as profiler:
            @njit
            def kernel(n):
                return spin(n)
            kernel(50_000_000)
        print([function.name for function in profiler.profile.functions if function.kind == "jit"])
    """
    result = python(write_program(tmp_path, program(NUMBA, source)), cwd=tmp_path)
    assert result.stdout == "['spin', 'kernel']\n"
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("jitprof: this Numba is not as expected")


FAULTS = {
    "no hook": """
        lowering.BaseLower.pre_lower = functools.partialmethod(lowering.BaseLower.pre_lower)
    """,
    "fails while lowering": """
        class Builder(ir.IRBuilder):
            __setattr__ = lambda self, name, value: (
                1 / 0 if name == "_insert" else object.__setattr__(self, name, value)
            )
        lowering.IRBuilder = Builder
    """,
    "fails halfway through a module": """
        describe = ir.Block.descr
        def with_a_comment(block, text):
            describe(block, text)
            text += ["; a loop\\n"] * block.name.startswith("B")
        ir.Block.descr = with_a_comment
    """,
    "LLVM rejects the tables": """
        parse = llvm.parse_assembly
        llvm.parse_assembly = lambda text, *rest: parse(text.replace("spFlags", "other"), *rest)
    """,
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_to_write_lines_gives_one_warning_and_breaks_no_compile(tmp_path, fault):
    imports = """
        import functools
        from llvmlite import binding as llvm, ir
        from numba.core import lowering
    """
    source = """
        with jitprof.Profiler() as profiler:
            @njit
            def kernel(n):
                return spin(n)
            assert kernel(20_000_000) > 0 and njit(lambda x: x + 1)(2) == 3
        print([function.name for function in profiler.profile.functions if function.kind == "jit"])
        print("!dbg" in kernel.inspect_llvm(kernel.signatures[0]))
    """
    script = write_program(tmp_path, program(NUMBA, imports, FAULTS[fault], source))
    result = python(script, cwd=tmp_path)
    assert result.stdout == "['kernel']\nFalse\n", result.stderr
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("jitprof: this Numba is not as expected")


def test_invalid_ir_from_an_intrinsic_is_the_same_exception_and_no_abort(tmp_path):
    source = """
        import numba
        from numba.extending import intrinsic

        @intrinsic
        def uses_too_soon(typing_context, x):
            def generate(context, builder, signature, arguments):
                later = builder.add(arguments[0], arguments[0])
                builder.position_before(later)
                sooner = builder.mul(later, later)
                builder.position_at_end(builder.block)
                return sooner
            return x(x), generate

        numba.njit(lambda x: uses_too_soon(x))(1)
    """
    script = write_program(tmp_path, program(MAYBE_PROFILED, source))
    plain, profiled = (python(script, mode, cwd=tmp_path) for mode in ("plain", "profiled"))
    assert "does not dominate" in plain.stderr
    assert (profiled.returncode, profiled.stderr) == (plain.returncode, plain.stderr)


def test_code_compiled_ahead_of_time_is_the_same_even_if_it_calls_code_with_lines(tmp_path):
    pytest.importorskip("setuptools", reason="numba.pycc needs it")
    source = """
        import hashlib
        from elftools.elf.elffile import ELFFile
        from numba.pycc.compiler import ExportEntry, ModuleCompiler

        @njit("float64(int64)")
        def callee(n):
            never_inline()
            return spin(n)

        def exported(n):
            return callee(n) + math.sqrt(n)

        entry = ExportEntry("exported", numba.float64(numba.int64), exported)
        ModuleCompiler([entry], "module", use_nrt=True).write_native_object("module.o")
        sections = ELFFile(open("module.o", "rb")).iter_sections("SHT_PROGBITS")
        print(hashlib.sha256(b"".join(section.data() for section in sections)).hexdigest())
        print("!dbg" in callee.inspect_llvm(callee.signatures[0]))
    """
    options = {"env": {"PYTHONHASHSEED": "0", "PYTHONWARNINGS": "ignore"}}
    plain, profiled = (
        run_program(tmp_path, program(MAYBE_PROFILED, NUMBA, source), mode, **options).split()
        for mode in ("plain", "profiled")
    )
    assert (plain[1], profiled[1]) == ("False", "True")
    assert profiled[0] == plain[0]
