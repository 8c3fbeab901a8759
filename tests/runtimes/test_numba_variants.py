"""Kernels of one name and line are apart if they were made of other code or other values."""

import re

import pytest

from jitprof.reports.compile import compiles
from jitprof.reports.options import Options
from support.kernels import NUMBA, REPEAT, record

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

    kernels = {
        "text": [generate("text", 3.9), generate("text", 3.8)],
        "values": [generate("values", "K", K=3.9), generate("values", "K", K=3.8)],
        "closure": [close_over(1.0), close_over(2.0)],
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
'''


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    return record(tmp_path_factory.mktemp("variants"), NUMBA, REPEAT, KERNELS)


def called(name, rows):
    return {
        each.name for each in rows if re.fullmatch(rf"(.*\.)?{name}(#[0-9a-f]{{8}})?", each.name)
    }


@pytest.mark.parametrize("name", ["text", "values", "closure", "<lambda>"])
def test_different_kernels_have_a_row_each_under_the_same_names_in_every_view(profile, name):
    sampled = called(name, (each for each in profile.functions if each.kind == "jit"))
    assert len(sampled) == 2
    assert called(name, compiles(profile, Options()).functions) == sampled


def test_kernels_that_were_compiled_earlier_and_only_inlined_are_apart(profile):
    assert len(called("inlined", profile.functions)) == 2
    assert len(called("caller", profile.functions)) == 2


def test_only_a_kernel_that_was_made_twice_alike_is_one_and_is_called_out(profile):
    assert called("again", profile.functions) == {"again"}
    repeated = compiles(profile, Options()).repeated
    assert [(each.name, each.times) for each in repeated] == [("again", 2)]
