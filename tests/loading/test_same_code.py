"""Copies of one region of generated code, from several processes or runs, are summed."""

from dataclasses import replace

import pytest

import jitprof
from jitprof.analysis.findings.collect import find_all
from jitprof.analysis.options import Options
from jitprof.loading.same_code import with_same_code_merged
from jitprof.model.call_tree import CallTree
from jitprof.model.sampled_code import Code, CodeSamples, Place
from jitprof.reports.annotate.asm import annotate_asm
from support.profiles import jit_frame, profile_of, stack
from support.programs import profile_program

POOL = """
    import multiprocessing, time
    import numpy as np
    from numba import njit

    @njit
    def other(): return 1

    @njit
    def total(a):
        s = 0.0
        for i in range(a.size):
            s += a[i] * a[i]
        return s

    def work(number):
        if number:
            other()  # so that the symbols differ
        total(a := np.ones(100_000))
        end = time.thread_time() + 0.3
        while time.thread_time() < end:
            total(a)

    if __name__ == "__main__":
        worker = multiprocessing.get_context("spawn").Process(target=work, args=(1,))
        worker.start()
        work(0)
        worker.join()
"""


def at_line(line):
    return lambda offset: (jit_frame("f", line=line),)


CODE = Code("f", "f.py", 10, "f_1", "()", "x86_64", 0x1000, b"\x90\xc3", {}, True, at_line(11))


def merged(*codes):
    """The code that each one's samples end up in."""
    tree, row = CallTree(), stack(1, jit_frame("f"))
    sampled = (CodeSamples(row, tree, tree.add([Place(x, 0)]), True, 1, 0.001) for x in codes)
    profile = with_same_code_merged(replace(profile_of(row), _code_samples=tuple(sampled)))
    return [each.place.code for each in profile._code_samples]


@pytest.mark.portable
def test_copies_join_the_one_with_most_registers_whatever_their_symbols_and_addresses():
    cold = replace(CODE, references={1: ".const.pickledata.140000000001"})
    hot = replace(
        CODE,
        symbol="f_2",
        address=0x2000,
        references={1: ".const.pickledata.140000000002"},
        registers=[None],
    )
    assert merged(cold, hot) == [hot, hot]


@pytest.mark.portable
@pytest.mark.parametrize(
    "change",
    [
        {"name": "g"},
        {"file": "g.py"},
        {"first_line": 20},
        {"signature": "(int64)"},
        {"instructions": b"\xc3\x90"},
        {"references": {1: "cos"}},
        {"frames_at": at_line(12)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_code_that_differs_stays_apart(change):
    other = replace(CODE, **change)
    assert merged(CODE, other) == [CODE, other]


def test_the_machine_code_and_the_finding_of_two_processes_are_summed(tmp_path):
    pytest.importorskip("numba")
    profile = profile_program(tmp_path, POOL, "--subprocesses")
    pids = {each.stack.pid for each in profile._code_samples}
    parts = [jitprof.load(tmp_path / "out.jitprof", pids=[pid]) for pid in pids]
    assert len(parts) == 2

    def seconds(profile):
        functions = annotate_asm(profile, Options(abridged=False)).functions
        assert len(functions) == len({(each.name, each.signature) for each in functions})
        (code,) = (each for each in functions if each.name == "total")
        (finding,) = (each for each in find_all(profile) if each.kind == "scalar_loop")
        assert finding.cause == "reduction_order"
        return [code.total_seconds, finding.seconds, *(x.self_seconds for x in code.instructions)]

    assert seconds(profile) == pytest.approx(list(map(sum, zip(*map(seconds, parts), strict=True))))
    in_timelines = {
        position.place_node
        for thread in profile._thread_samples
        for position in thread.position_of_node.values()
    }
    assert in_timelines == {each.place_node for each in profile._code_samples}
