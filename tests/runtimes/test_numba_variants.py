"""Kernels of one name and line are apart if they were made of other code, values or options."""

import json
import re

import pytest

from jitprof.analysis.options import Options
from jitprof.reports.views.compile import compiles
from support.kernels import NUMBA, REPEAT, record
from support.programs import command

pytestmark = pytest.mark.xdist_group("numba_variants")

KERNELS = '''
    TEXT = """
    def {}(n):
        x = 0.5
        for _ in range(n):
            x = {} * x * (1.0 - x)
        return x
    """

    def generate(name, factor, **space):
        exec(TEXT.format(name, factor), space)
        return njit(space[name])

    def close_over(value):
        @njit
        def closure(n):
            return spin(n) * value
        return closure

    def caller_of(callee):
        @njit
        def caller(n):
            return callee(n) + 1
        return caller

    def options(n):
        return spin(n)

    def attribute(n):
        return spin(n) * settings.SCALE

    def twice(n):
        return spin(n)

    def reading(last):
        values = np.zeros(200_000)
        values[-1] = last

        @njit
        def table(n):
            return spin(n) * values[-1]
        return table

    def calling(function):
        @njit
        def foreign(n):
            return spin(n) * function(2.0)
        return foreign

    def from_libm(name):
        return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)((name, ctypes.CDLL("libm.so.6")))

    import ctypes, numpy as np
    settings = type(sys)("settings")
    looped = []
    for SCALE in (1, 8):
        @njit
        def before_the_start(n):
            return spin(n) * SCALE

        before_the_start(1)
        looped.append(before_the_start)

    kernels = {
        "options": [njit(options), njit(fastmath={"reassoc"})(options)],
        "before_the_start": looped,
        "twice": [njit(twice), numba.jit(nopython=True)(twice)],
        "text": [generate("text", 3.9), generate("text", 3.8)],
        "values": [generate("values", "K", K=3.9), generate("values", "K", K=3.8)],
        "closure": [close_over(1.0), close_over(2.0)],
        "table": [reading(1), reading(3)],
        "foreign": [calling(from_libm("fabs")), calling(from_libm("tgamma"))],
        "<lambda>": [njit(lambda n: spin(n)), njit(lambda n: -spin(n))],
        "again": [generate("again", 3.9), generate("again", 3.9)],
    }
    jitprof.enable_lines()
    callers = [caller_of(generate("inlined", factor)) for factor in (3.9, 3.8)]
    for each in callers:
        each(1)
    with jitprof.Profiler(sys.argv[1]):
        for kernel in [*callers, *(each for pair in kernels.values() for each in pair)]:
            kernel(1)
            repeat(0.1, kernel, 300_000)
        for SCALE in (1, 8):
            settings.SCALE = SCALE

            @njit
            def in_a_loop(n):
                return spin(n) * SCALE

            for kernel in in_a_loop, njit(attribute):
                kernel(1)
                repeat(0.1, kernel, 300_000)
'''


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return record(tmp_path_factory.mktemp("variants"), NUMBA, REPEAT, KERNELS)


def called(name, rows):
    return {
        each.name for each in rows if re.fullmatch(rf"(.*\.)?{name}(#[0-9a-f]{{8}})?", each.name)
    }


@pytest.mark.parametrize(
    "name",
    [
        "text",
        "values",
        "closure",
        "<lambda>",
        "options",
        "in_a_loop",
        "attribute",
        "table",
        "foreign",
    ],
)
def test_different_kernels_have_a_row_each_under_the_same_names_in_every_view(profile, name):
    sampled = called(name, (each for each in profile.functions if each.kind == "jit"))
    assert len(sampled) == 2
    assert called(name, compiles(profile, Options()).functions) == sampled


def test_kernels_that_were_compiled_earlier_and_only_inlined_are_apart(profile):
    assert len(called("inlined", profile.functions)) == 2
    assert len(called("caller", profile.functions)) == 2


def test_kernels_that_were_compiled_before_the_start_are_apart_by_their_globals_then(profile):
    assert len(called("before_the_start", profile.functions)) == 2


def test_only_a_kernel_that_was_made_twice_alike_is_one_and_is_called_out(profile):
    assert called("again", profile.functions) == {"again"}
    repeated = compiles(profile, Options()).repeated
    assert sorted((each.name, each.times) for each in repeated) == [("again", 2), ("twice", 2)]


def test_diff_pairs_a_kernel_whose_options_and_constants_were_changed(tmp_path):
    source = """
        SCALE = {}

        @njit(fastmath={})
        def kernel(n):
            x = 0.5
            for _ in range(n):
                x = 3.9 * x * (1.0 - x)
            return x * SCALE

        kernel(1)
        with jitprof.Profiler(sys.argv[1]):
            repeat(0.1, kernel, 300_000)
    """
    files = []
    for name, *values in ("old", 1, False), ("new", 8, True):
        (tmp_path / name).mkdir()
        record(tmp_path / name, NUMBA, REPEAT, source.format(*values))
        files += (tmp_path / name).glob("*.jitprof")
    rows = json.loads(command("diff", "--json", *files, cwd=tmp_path).stdout)["functions"]
    (row,) = (each for each in rows if re.match("kernel", each["name"]))
    assert row["name"] == "kernel"
    assert row["old_seconds"] > 0 < row["new_seconds"]
