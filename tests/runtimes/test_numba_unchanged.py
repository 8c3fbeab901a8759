"""Numba does the same with the adapters as without them."""

from support.kernels import NUMBA, program, record
from support.programs import python, run_program, write_program
from support.stacks import assert_complete, under

MAYBE_PROFILED = """
    import sys, jitprof
    if "profiled" in sys.argv:
        jitprof.Profiler().start()
"""


def test_machine_code_and_cached_objects_are_identical(tmp_path):
    kernels = """
        @njit(cache=True)
        def callee(a):
            return np.sort(a).sum()

        @njit(cache=True)
        def caller(a):
            return callee(a) + spin(len(a))
    """
    (tmp_path / "kernels.py").write_text(program(NUMBA, kernels))
    source = """
        import hashlib, pathlib, pickle, shutil
        import kernels
        kernels.caller(kernels.np.ones(3))
        for path in sorted(pathlib.Path("__pycache__").glob("*.nbc")):
            (_, _, (machine_code, _)), descriptor, *_ = pickle.loads(path.read_bytes())
            print(path.name, descriptor.mangled_name, hashlib.sha256(machine_code).hexdigest())
        shutil.rmtree("__pycache__")
    """
    plain, profiled = (
        run_program(tmp_path, program(MAYBE_PROFILED, source), mode, env={"PYTHONHASHSEED": "0"})
        for mode in ("plain", "profiled")
    )
    assert len(plain.splitlines()) == 2
    assert profiled == plain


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


def test_typed_containers_raise_no_warning(tmp_path):
    source = """
        from numba.typed import Dict, List

        @njit
        def fill(n):
            words, lengths = List(), Dict()
            for i in range(n):
                words.append(i % 1000)
                lengths[i % 1000] = len(words)
            return len(lengths)

        def work():
            for _ in range(10):
                fill(1_000_000)

        with jitprof.Profiler(sys.argv[1]):
            fill(1)
            work()
    """
    profile = record(tmp_path, NUMBA, source, env={"PYTHONWARNINGS": "error"})
    assert_complete(under(profile.stacks, "work"))
    assert under(profile.stacks, "fill")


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
    assert result.stdout == "['kernel']\n"
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("jitprof: this Numba is not as expected")
