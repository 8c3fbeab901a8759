"""Numba's functions take Python's names, however their code reached the process."""

import ast

import pytest

from jitprof.base.variants import plain_name
from jitprof.recording import contents
from jitprof.runtimes.numba import mangling
from support.call_graphs import places
from support.kernels import NUMBA, program, record
from support.programs import run_program
from support.stacks import names

KERNELS = """
    from numba.experimental import jitclass

    @njit
    def uncached_callee(n):
        never_inline()
        return spin(n)

    @njit("float64(int64)", cache=True)
    def eager(n):
        return spin(n) + uncached_callee(n)

    def outer():
        @njit(cache=True)
        def inner(n):
            return spin(n)
        return inner

    @njit(cache=True)
    def größe_20(n):
        return spin(n)

    @njit(cache=True)
    def redefined(n):
        return spin(n)

    first_definition = redefined

    @njit(cache=True)
    def redefined(n):
        return spin(n) + 1

    @jitclass([("x", numba.float64)])
    class Grid:
        def __init__(self, n):
            self.x = spin(n)

        def step(self, n):
            return spin(n)

        @property
        def energy(self):
            return spin(TURNS + int(self.x))

        @staticmethod
        def relax(n):
            return spin(n)

    @numba.cfunc("float64(int64)", cache=True)
    def callback(n):
        return spin(n)

    @numba.vectorize(["float64(int64)"], cache=True)
    def eager_ufunc(n):
        return spin(n)

    @numba.vectorize(cache=True)
    def lazy_ufunc(n):
        return spin(n)

    @numba.guvectorize(["void(int64, float64[:])"], "()->()", cache=True)
    def gufunc(n, out):
        out[0] = spin(n)

    @njit(cache=True)
    def generator(n):
        yield spin(n)

    @njit(cache=True)
    def with_objmode(n):
        with numba.objmode(x="float64"):
            x = eager(n)
        return x

    @numba.jit(forceobj=True)
    def with_lifted_loop(n):
        x = float(len([object()])) / 2
        for _ in range(n):
            x = 3.9 * x * (1.0 - x)
        return x

    @njit(parallel=True, cache=True)
    def parallel(n):
        total = 0.0
        for i in numba.prange(2):
            total += spin(n + i)
        return total

    TURNS = 10_000_000
    inner = outer()

    def run_all(n):
        for function in (
            eager, inner, größe_20, first_definition, redefined, Grid, Grid(1).step, Grid(1).relax,
            callback.ctypes, eager_ufunc, lazy_ufunc, gufunc, with_objmode, with_lifted_loop,
            parallel,
        ):
            function(n)
        list(generator(n))
        Grid(1).energy
"""
PARTS = {
    "with_objmode": "with_objmode.<objmode block>",
    "with_lifted_loop": "with_lifted_loop.<lifted loop>",
    "parallel": "parallel.<parallel loop>",
}
NOT_COMPILED = {"never_inline", "never_inline.<locals>.generate", "spin", "outer", "run_all"}

UNDER_THE_PROFILER = """
    import sys, jitprof
    with jitprof.Profiler(sys.argv[1]):
        import kernels
        kernels.run_all(kernels.TURNS)
"""
BEFORE_THE_PROFILER = """
    import sys, jitprof, kernels
    kernels.run_all(1)
    with jitprof.Profiler(sys.argv[1]):
        kernels.run_all(kernels.TURNS)
"""


def definitions(node, prefix=""):
    """The qualified name and first line of each function, as Python counts them."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef):
            yield from definitions(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.FunctionDef):
            yield prefix + child.name, min(each.lineno for each in [child, *child.decorator_list])
            yield from definitions(child, f"{prefix}{child.name}.<locals>.")


def signatures_in(recording):
    found = {}
    for region in contents.parse(recording.read_bytes(), str(recording)).code.values():
        if isinstance(region, contents.GeneratedCode):
            found.setdefault(plain_name(region.label.name), set()).add(region.label.signature)
    return found


@pytest.mark.parametrize(
    "source", [UNDER_THE_PROFILER, BEFORE_THE_PROFILER], ids=["under", "before"]
)
def test_every_kind_of_function_has_its_name_file_and_line_cold_and_warm(tmp_path, source):
    module = tmp_path / "kernels.py"
    module.write_text(program(NUMBA, KERNELS))
    expected = set()
    for name, line in definitions(ast.parse(module.read_text())):
        if name not in NOT_COMPILED:
            expected |= {(name, str(module), line), (PARTS.get(name, name), str(module), line)}
    for cache in "cold", "warm":
        profile = record(tmp_path, source)
        found = {place for place in places(profile) if place[1] == str(module)}
        assert {place for place in found if place[0] != "spin"} == expected, cache
        signatures = signatures_in(tmp_path / "out.jitprof")
        assert signatures["Grid.step"] == {"(Grid, int64)"}
        for name in "eager", "callback", "eager_ufunc", "parallel.<parallel loop>":
            assert signatures[name] == {"(int64)"}, (cache, name)
        for stack in profile.stacks:
            calls = names(stack, "jit")
            assert len(set(calls)) == len(calls), calls
            assert not any("_Z" in frame.name for frame in stack.frames if frame.kind == "jit")


def test_a_callee_inside_a_cached_caller_gets_no_line_rather_than_that_of_another_with_its_name(
    tmp_path,
):
    kernels = """
        from numba.extending import register_jitable

        @njit
        def twin(n):
            never_inline()
            return spin(n)

        first_twin = twin

        @njit
        def twin(n):
            return 0.0

        @register_jitable
        def helper(n):
            never_inline()
            return spin(n)

        @njit(cache=True)
        def caller(n):
            return first_twin(n) + helper(n)
    """
    module = tmp_path / "kernels.py"
    module.write_text(program(NUMBA, kernels))
    run_program(tmp_path, "import kernels; kernels.caller(1)")
    source = """
        import sys, jitprof
        with jitprof.Profiler(sys.argv[1]):
            import kernels
            kernels.caller(20_000_000)
    """
    found = places(record(tmp_path, source))
    assert {("twin", str(module), None), ("helper", str(module), None)} <= found


def test_an_array_expression_is_named_after_the_function_that_holds_it(tmp_path):
    source = """
        @njit
        def expression(a):
            return np.sin(a) * np.cos(a) + np.tan(a) ** a / np.exp(a) - np.log(a) * np.arctan(a)

        with jitprof.Profiler(sys.argv[1]):
            expression(np.full(2_000_000, 0.5 + 0.5j))
    """
    found = {name for name, _, _ in places(record(tmp_path, NUMBA, source))}
    assert "expression.<array expression>" in found


@pytest.mark.parametrize(
    ("symbol", "path"),
    [
        ("_ZN3pkg4Grid4stepB2v1B4c8tJEx", ("pkg", "Grid", "step")),
        ("_ZN3pkg3gen4nextE26int64_20generator_28func_29", ("pkg", "gen")),
        ("_ZN3pkg3gen4nextEv", None),
        ("_ZN3std6vector4sizeB5cxx11Ev", None),
        ("_ZN99shortB2v1E", None),
        ("main", None),
    ],
)
def test_only_numbas_symbols_give_a_path(symbol, path):
    assert mangling.path_in(symbol) == path


@pytest.mark.parametrize("name", ["<locals>", "<lambda>", "größe", "step_20", "add_3e", "a_fe_80"])
def test_a_name_survives_escaping(name):
    _, escaped = mangling.path_of("module", name)
    assert mangling.unescape(escaped) == name
