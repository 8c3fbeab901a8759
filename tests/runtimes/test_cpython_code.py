"""CPython's own generated code, its perf stubs and its JIT, against a known call graph."""

import json
import sys
from itertools import pairwise

import pytest

import jitprof
from support.cpython import REMOVE_PERF_FILES, WITH_JIT, needs_jit, needs_stubs
from support.programs import python, run_program, write_program
from support.stacks import assert_complete, assert_share, names, samples, under

GRAPH = """
import json, time
import jitprof

def with_closure(factor):
    global heavy_step
    def heavy_step(x): return (x * factor + 1) % 7
with_closure(3)
def heavy(count):
    total = 0
    for i in range(count):
        total += heavy_step(i) if i & 3 else 1
    return total

def called_back(x): return x + 1
def numbers():
    yield 1
    yield 2
def light(count):
    total = 0
    for i in range(count):
        total += max(i, 5, key=called_back)
        for number in numbers():
            total += number
    return total

def main(seconds):
    spent = {"heavy": 0, "light": 0}
    while spent["heavy"] + spent["light"] < seconds:
        began = time.thread_time()
        if spent["heavy"] < 3 * spent["light"]:
            heavy(50_000)
            spent["heavy"] += time.thread_time() - began
        else:
            light(10_000)
            spent["light"] += time.thread_time() - began
    return spent

with jitprof.Profiler("out.jitprof", rate=10_000):
    spent = main(0.6)
print(json.dumps(spent))
"""
CALLS = ["heavy heavy_step", "light called_back", "light numbers"]


def check_graph(folder, *flags, head="", env=None):
    """Runs GRAPH, checks its stacks, and returns those under `main`."""
    program = write_program(folder, head + GRAPH)
    result = python(*flags, program, cwd=folder, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    stacks = under(jitprof.load(folder / "out.jitprof").stacks, "main")
    stacks = [stack for stack in stacks if names(stack)[:2] == ("<module>", "main")]
    assert_complete(stacks, at_least=0.99)

    leaves = [("<module>", "main", *path.split()) for path in CALLS]
    possible = {leaf[:depth] for leaf in leaves for depth in (2, 3, 4)}
    complete = [stack for stack in stacks if stack.complete]
    seen = {names(stack, "python", "jit", "virtual") for stack in complete}
    assert {leaves[0], leaves[1][:3]} <= seen <= possible

    source = program.read_text().splitlines()
    for stack in complete:
        frames = [frame for frame in stack.frames if frame.kind == "python"]
        for caller, callee in pairwise(frames):
            assert callee.name in source[caller.line - 1]
        loops = [frame for frame in stack.frames if frame.name == "_PyEval_EvalFrameDefault"]
        assert len(loops) >= 1 + (frames[-1].name == "called_back")

    spent = json.loads(result.stdout)
    heavy, light = under(stacks, "heavy"), under(stacks, "light")
    assert_share(heavy, heavy + light, spent["heavy"] / sum(spent.values()))
    return stacks


@needs_stubs
@pytest.mark.parametrize(
    ("flags", "head", "env"),
    [
        pytest.param(["-X", "perf"], "", None, id="-X perf", marks=pytest.mark.short),
        pytest.param([], "", {"PYTHONPERFSUPPORT": "1"}, id="PYTHONPERFSUPPORT"),
        pytest.param([], "import sys; sys.activate_stack_trampoline('perf')", None, id="activated"),
        pytest.param(
            ["-X", "perf_jit"],
            "",
            None,
            id="-X perf_jit",
            marks=pytest.mark.skipif(sys.version_info < (3, 13), reason="new in 3.13"),
        ),
    ],
)
def test_perf_stubs_fold_away_without_their_map(tmp_path, flags, head, env):
    head += REMOVE_PERF_FILES + "import sys; assert sys.is_stack_trampoline_active()"
    stacks = check_graph(tmp_path, *flags, head=head, env={"PYTHON_JIT": "0", **(env or {})})
    assert not any(stack.state == "jit" for stack in stacks)


@needs_stubs
def test_perf_stubs_fold_away_with_their_map_too(tmp_path):
    head = f"import atexit; atexit.register(exec, {REMOVE_PERF_FILES!r}, {{}})"
    check_graph(tmp_path, "-X", "perf", head=head, env={"PYTHON_JIT": "0"})


@needs_jit
@pytest.mark.short
def test_time_in_traces_is_jit_time_of_the_python_function(tmp_path):
    stacks = check_graph(tmp_path, env=WITH_JIT)
    in_traces = [stack for stack in stacks if stack.state == "jit"]
    assert samples(in_traces) > 0.1 * samples(stacks)
    assert {"heavy", "heavy_step"} <= {names(stack)[-1] for stack in in_traces}
    assert all(stack.frames[-1].name == "<CPython JIT>" for stack in in_traces)
    running = [[each for each in stack.frames if each.kind == "python"][-1] for stack in in_traces]
    assert {frame.line for frame in running} == {None}


UNREGISTERED_UNDER_A_TRACE = """
    import ctypes, mmap, time
    import jitprof

    # mov ecx, 2000; dec ecx; jnz back; inc qword [rsi]; mov rax, rsi; ret
    memory = mmap.mmap(-1, 4096, prot=7)
    memory.write(bytes.fromhex("b9d0070000 ffc9 75fc 48ff06 4889f0 c3"))
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    name = ctypes.create_string_buffer(b"same")
    METH_O = 8
    method = (ctypes.c_size_t * 4)(ctypes.addressof(name), address, METH_O, 0)
    ctypes.pythonapi.PyCFunction_NewEx.restype = ctypes.py_object
    same = ctypes.pythonapi.PyCFunction_NewEx(method, None, None)

    def loop(thing):
        for _ in range(20_000):
            same(thing)

    with jitprof.Profiler("out.jitprof", rate=5000):
        end = time.thread_time() + 0.4
        while time.thread_time() < end:
            loop([])
"""


@needs_jit
def test_unregistered_code_that_a_trace_calls_is_not_taken_for_the_trace(tmp_path):
    run_program(tmp_path, UNREGISTERED_UNDER_A_TRACE, env=WITH_JIT)
    stacks = under(jitprof.load(tmp_path / "out.jitprof").stacks, "loop")
    unknown = [stack for stack in stacks if stack.state == "unknown" and not stack.complete]
    assert samples(unknown) > 0.8 * samples(stacks)


ASLEEP_UNDER_A_TRACE = """
    import time
    import jitprof

    def loop(waits):
        for wait in waits:
            time.sleep(wait)

    with jitprof.Profiler("out.jitprof", mode="wall"):
        loop([0] * 5000 + [0.3])
"""


@needs_jit
def test_a_thread_that_sleeps_under_a_trace_has_a_whole_stack(tmp_path):
    run_program(tmp_path, ASLEEP_UNDER_A_TRACE, env=WITH_JIT)
    stacks = under(jitprof.load(tmp_path / "out.jitprof").stacks, "<CPython JIT>")
    asleep = [stack for stack in stacks if stack.state == "idle" and stack.complete]
    assert sum(stack.seconds for stack in asleep) > 0.2
