"""The walk after every instruction of real code, against what is known to be on the stack."""

import json
import textwrap
from collections import defaultdict
from itertools import pairwise

import pytest

import jitprof
from support.compilers import NATIVE_TESTS, compile_c, link_to_core
from support.cpython import REMOVE_PERF_FILES, WITH_JIT, needs_jit, needs_stubs
from support.programs import run_program
from support.stacks import names, samples

STEPPED_THREAD = 2**31

HARNESS = f"""
import ctypes, json, sys
import jitprof

def stepped():
    stepper.stepper_start({STEPPED_THREAD})
    work()
    stepper.stepper_stop()

stepper = ctypes.CDLL(sys.argv[1])
stepper.stepper_stop()  # so that looking it up is not stepped
with jitprof.Profiler("stepped.jitprof", rate=1):
    stepped()           # the interpreter's generic instructions
    for _ in range(200):
        work()
    stepped()           # and the ones it specialises them to
print(json.dumps(list((ctypes.c_uint64 * 5).in_dll(stepper, "stepper_result"))))
"""


@pytest.fixture(scope="module")
def stepper(tmp_path_factory):
    library = tmp_path_factory.mktemp("stepper") / "libstepper.so"
    compile_c("-shared", "-fPIC", NATIVE_TESTS / "stepper.c", "-o", library, *link_to_core())
    return library


def step_through(source, folder, stepper, env=None):
    """The stacks of `work()`, whose native frames have been checked at every step.

    That check knows no interpreter, so it stops at any code that `env` makes CPython generate.
    """
    output = run_program(folder, textwrap.dedent(source).lstrip() + HARNESS, stepper, env=env)
    steps, unregistered, incomplete, wrong, last_fault = json.loads(output)
    assert env or unregistered <= 20  # the few instructions that libffi generates for a callback
    assert (0 if env else incomplete, wrong) == (0, 0), hex(last_fault)
    profile = jitprof.load(folder / "stepped.jitprof")
    stacks = [stack for stack in profile.stacks if stack.thread_id == STEPPED_THREAD]
    assert steps - profile.lost <= samples(stacks) <= steps
    assert samples(stacks) > 10_000
    return stacks


def assert_none_wrong(stacks, calls, least_complete):
    """Every function has one possible list of callers, so any missing or stale frame shows."""
    leaves = [("<module>", "stepped", "work", *path.split()) for path in calls]
    possible = {leaf[:depth] for leaf in leaves for depth in range(2, len(leaf) + 1)}
    complete = [stack for stack in stacks if stack.complete]
    assert {names(stack, "python", "jit") for stack in complete} == possible
    assert samples(complete) / samples(stacks) >= least_complete


PYTHON_CALLS = """
    import operator

    def a3(): return 1
    def a2(): return a3()
    def a1(): return a2() + a2()

    def b2(x): return x
    def b1(): return sum(map(b2, (1, 2)))

    def c3(x): return x
    def c2():
        yield c3(1)
        yield c3(2)
    def c1():
        for _ in c2():
            pass

    def d3(x): return x
    def d2():
        yield d3(1)
        yield d3(2)
    def d4(x): return x
    def d1(): return sum(map(d4, d2()))

    def e4(): return 1
    def e3():
        try:
            yield
        except KeyError:
            yield e4()
    def e2(): yield from e3()
    def e1():
        generator = e2()
        next(generator)
        generator.throw(KeyError)
        for _ in generator:
            pass

    class F:
        def __init__(self): f2()
        def __getitem__(self, key): return key
        @property
        def size(self): return 1
    def f2(): pass
    def f1():
        thing = F()
        return thing[0] + thing.size

    async def g3(): return 1
    async def g2(): return await g3()
    def g1():
        try:
            g2().send(None)
        except StopIteration:
            pass

    def h3(): raise ValueError
    def h2(cell=1):
        def unused(): return cell
        operator.call(h3)
    def h1():
        try:
            h2()
        except ValueError:
            pass

    def i3(x): return x
    def i2(x, padding=0, more=0): return operator.call(i3, x)
    def i4(x): return x
    def i1():
        operator.call(i2, 1)
        operator.call(i4, 1)

    def work():
        a1(); b1(); c1(); d1(); e1(); f1(); g1(); h1(); i1()
        d1(); a1(); i1(); g1(); b1(); h1(); c1(); f1(); e1()
"""
PYTHON_PATHS = [
    *("a1 a2 a3", "b1 b2", "c1 c2 c3", "d1 d2 d3", "d1 d4", "e1 e2 e3 e4", "g1 g2 g3"),
    *("f1 F.__init__ f2", "f1 F.__getitem__", "f1 F.size", "h1 h2 h3", "i1 i2 i3", "i1 i4"),
]


@pytest.mark.short
def test_python_frames_are_right_or_marked_at_every_instruction(tmp_path, stepper):
    stacks = step_through(PYTHON_CALLS, tmp_path, stepper)
    assert_none_wrong(stacks, PYTHON_PATHS, least_complete=0.99)

    source = (tmp_path / "program.py").read_text().splitlines()
    for stack in filter(lambda stack: stack.complete, stacks):
        python_frames = [frame for frame in stack.frames if frame.kind == "python"]
        for caller, callee in pairwise(python_frames[1:]):
            if callee.name in ("work", "a2", "a3", "c3", "d3", "f2", "h2", "e4"):
                assert f"{callee.name}(" in source[caller.line - 1]
        through_c = {"b2": "sum", "i3": "call"}.get(python_frames[-1].name)
        if through_c:  # it runs in an evaluation loop of its own
            between = stack.frames[stack.frames.index(python_frames[-2]) + 1 :]
            assert between[0].kind == "native"


@needs_stubs
def test_perf_stubs_are_right_at_every_instruction(tmp_path, stepper):
    source = REMOVE_PERF_FILES + textwrap.dedent(PYTHON_CALLS)
    stacks = step_through(source, tmp_path, stepper, {"PYTHONPERFSUPPORT": "1", "PYTHON_JIT": "0"})
    assert_none_wrong(stacks, PYTHON_PATHS, least_complete=0.98)
    gaps = {frame.name for stack in stacks for frame in stack.frames if frame.kind == "unknown"}
    assert gaps <= {"[Python frames in doubt]"}


TRACES = """
    def a3(x): return x + 1
    def a2(x): return a3(x) * 2
    def a1():
        for i in range(12):
            a2(i) if i % 3 else a2(-i)

    def b3(x): return x
    def b2(x):
        for i in range(3):
            b3(i)
        return x
    def b1():
        for i in range(4):
            max(i, 1, key=b2)

    def c3(x): return x
    def c2():
        for i in range(6):
            yield c3(i)
    def c1():
        for _ in c2():
            pass

    def d2(x): return 1 // x
    def d1():
        for i in range(6):
            try:
                d2(i - 4)
            except ZeroDivisionError:
                pass

    def work():
        a1(); b1(); c1(); d1()

    for _ in range(10_000):
        work()
"""


@needs_jit
def test_the_traces_of_cpythons_jit_are_right_at_every_instruction(tmp_path, stepper):
    stacks = step_through(TRACES, tmp_path, stepper, WITH_JIT)
    assert_none_wrong(stacks, ["a1 a2 a3", "b1 b2 b3", "c1 c2 c3", "d1 d2"], least_complete=0.98)
    in_traces = [stack for stack in stacks if stack.state == "jit"]
    assert {"a1", "b2", "d1"} <= {names(stack)[-1] for stack in in_traces}
    # No native frame is skipped: those above a Python function are the same in and out of traces.
    callers = defaultdict(set)
    for stack in filter(lambda stack: stack.complete and "b2" in names(stack), stacks):
        frames = [frame.name for frame in stack.frames if frame.kind != "jit"]
        callers[stack.state == "jit"].add(tuple(frames[: frames.index("b2")]))
    assert callers[True] <= callers[False]


GENERATED_CODE = """
    import ctypes, math
    import llvmlite.binding as llvm
    import numba

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly('''
            declare double @cbrt(double)
            define double @leaf(double %x) nounwind noinline {
              %room = alloca [9000 x double], align 64
              store volatile double %x, ptr %room
              %root = call double @cbrt(double %x)
              ret double %root
            }
            define double @raw(ptr %callback, i32 %which) nounwind noinline {
              switch i32 %which, label %other [i32 0, label %zero  i32 1, label %one
                                               i32 2, label %two   i32 3, label %three]
            zero:  %a = call double @leaf(double 1.0)      ret double %a
            one:   %b = call double %callback(double 2.0)  ret double %b
            two:   %c = call double @leaf(double 3.0)      ret double %c
            three: ret double 4.0
            other: ret double 5.0
            }
        '''),
        llvm.Target.from_default_triple().create_target_machine(),
    )
    engine.finalize_object()
    Callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    raw = ctypes.CFUNCTYPE(ctypes.c_double, Callback, ctypes.c_int)(
        engine.get_function_address("raw")
    )

    @numba.njit("float64(float64, int64)")
    def kernel(x, turns):
        return math.sin(x) if turns == 0 else math.exp(kernel(x, turns - 1))

    @Callback
    def back_in_python(x):
        return kernel(x, 1)

    def work():
        for which in range(5):
            raw(back_in_python, which)
"""


@pytest.mark.short
def test_generated_code_and_libc_are_right_at_every_instruction(tmp_path, stepper):
    stacks = step_through(GENERATED_CODE, tmp_path, stepper)
    calls = ["raw leaf", "raw back_in_python kernel kernel"]
    assert_none_wrong(stacks, calls, least_complete=0.995)
    libraries = {frame.library for stack in stacks for frame in stack.frames if frame.library}
    assert any("libm.so" in library for library in libraries)
