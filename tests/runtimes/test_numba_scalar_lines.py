"""Each NumPy and `math` function of scalars keeps its line, although LLVM moves its code."""

import json
import re

import pytest

from support.kernels import NUMBA, REPEAT, program, record
from support.programs import run_program
from support.stacks import samples

pytestmark = pytest.mark.xdist_group("numba_scalar_lines")

# Each call is alone on its line, between a load and a store of its own.
KERNELS = r"""
    import inspect, json
    from numba.np import ufunc_db
    jitprof.enable_lines()

    def calls_of_ufuncs(kind):
        for ufunc in sorted(ufunc_db.get_ufuncs(), key=lambda each: each.__name__):
            for loop in ufunc_db.get_ufunc_info(ufunc):
                if loop[0] == kind and hasattr(np, ufunc.__name__):
                    yield f"np.{ufunc.__name__}", loop.partition("->")[0], ufunc.nout
                    break

    def calls_of_math():
        context = numba.core.registry.cpu_target.typing_context
        context.refresh()
        for name, function in inspect.getmembers(math, inspect.isbuiltin):
            for kinds in "ll" if name == "gcd" else "dl" if name == "ldexp" else "d", "dd":
                types = tuple(numba.from_dtype(np.dtype(kind)) for kind in kinds)
                try:
                    signature = context.resolve_function_type(function, types, {})
                except (KeyError, numba.core.errors.TypingError):
                    continue
                if signature:
                    yield f"math.{name}", kinds, getattr(signature.return_type, "count", 1)
                    break

    def compiled(calls):
        text, lines = ["def kernel(d, f, l, D, out):"], {}
        for at, (name, kinds, results) in enumerate(calls):
            kinds = kinds.replace("i", "l")
            text += [f" x{n} = {kind}[{2 * at + n}]" for n, kind in enumerate(kinds)]
            arguments = ", ".join(f"x{n}" for n in range(len(kinds)))
            text += [f" {', '.join(f'y{n}' for n in range(results))} = {name}({arguments})"]
            lines[len(text)] = name
            text += [f" out[{2 * at + n}] = y{n}" for n in range(results)]
        space = {"np": np, "math": math}
        exec(compile("\n".join(text), "<kernel>", "exec"), space)
        arrays = "f8[::1], f4[::1], i8[::1], c16[::1], c16[::1]"
        options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        (result,) = njit(f"void({arrays})", **options)(space["kernel"]).overloads.values()
        return lines, result.library.get_llvm_str()

    groups = {kind: calls_of_ufuncs(kind) for kind in "dflD"} | {"math": calls_of_math()}
    print(json.dumps({name: compiled(calls) for name, calls in groups.items()}))
"""
# These need no instruction of their own: they give their argument, a constant or a bit of the load.
FREE = {
    "d": {"conjugate", "positive"},
    "f": {"conjugate", "positive", "signbit"},
    "l": {"conjugate", "positive", "ceil", "floor", "trunc", "isfinite", "isinf", "isnan"},
    "D": {"positive"},
    "math": set(),
}


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    return json.loads(run_program(folder, program(NUMBA, KERNELS)))


@pytest.mark.parametrize("group", FREE)
def test_every_function_of_scalars_has_code_on_its_line_and_no_call_lacks_one(kernels, group):
    calls, ir = kernels[group]
    assert len(calls) >= 35
    rows = re.findall(r"(!\d+) = .*DILocation\(line: (\d+),.*?(?:inlinedAt: (!\d+))?\)", ir)
    locations = {node: (line, caller) for node, line, caller in rows}

    def line_in_kernel(instruction):
        node = re.search(r"!dbg (!\d+)", instruction)
        line, caller = "0", node and node[1]
        while caller:
            line, caller = locations[caller]
        return line

    body = re.search(r"(?ms)^define [^\n]*kernel.*?^}", ir)[0].splitlines()[1:]
    lines = set(map(line_in_kernel, body))
    assert {name.partition(".")[2] for line, name in calls.items() if line not in lines} <= (
        FREE[group]
    )
    assert [each for each in body if " call " in each and line_in_kernel(each) == "0"] == []


def test_the_time_of_a_ufunc_on_a_scalar_is_on_its_line_in_a_helper_and_a_prange_too(tmp_path):
    source = """
        jitprof.enable_lines()

        @njit
        def helper(v):
            w = v + 1
            x = np.cos(w)  # hot
            return x * 3

        @njit(parallel=True)
        def kernel(a, out):
            for i in numba.prange(a.size):
                v = helper(a[i])
                w = np.exp(v)  # hot
                out[i] = w

        a = np.random.rand(200_000)
        numba.set_num_threads(1)
        kernel(a, a.copy())
        with jitprof.Profiler(sys.argv[1]):
            repeat(0.6, kernel, a, a.copy(), clock=time.process_time)
    """
    profile = record(tmp_path, NUMBA, REPEAT, source)
    text = (tmp_path / "program.py").read_text().splitlines()
    by_line = {}
    for stack in profile.stacks:
        compiled = [each for each in stack.frames if each.kind == "jit"]
        if compiled and re.search(r"libm[-.]|ucrtbase|libsystem_m", stack.frames[-1].library or ""):
            caller = compiled[-1]
            by_line.setdefault(text[caller.line - 1].strip(), []).append(stack)
    assert set(by_line) == {"x = np.cos(w)  # hot", "w = np.exp(v)  # hot"}
    assert sum(map(samples, by_line.values())) >= 30
