"""Profiles built by hand, so that what is made of them can be checked exactly."""

from dataclasses import replace

from jitprof.model.call_tree import CallTree
from jitprof.model.profile import Profile, Run
from jitprof.model.stacks import Allocations, Frame, Stack

TREE = CallTree()
"""That of all hand-built rows, so that any of them can be put in one profile."""

RATE = 1000
SITE_PACKAGES = "/env/lib/python3.12/site-packages"

EVAL = Frame("_PyEval_EvalFrameDefault", "native", library="/env/bin/python", plumbing=True)
IMPORT = Frame("_find_and_load", "python", "<frozen importlib._bootstrap>", 1165, 1176)
GAP = Frame("[unknown code]", "unknown")


def python_frame(name, line=2, file="/home/ada/solve.py"):
    return Frame(name, "python", file, 1, line)


def library_frame(name, file):
    return python_frame(name, file=f"{SITE_PACKAGES}/{file}")


def jit_frame(name, **fields):
    return Frame(name, "jit", "/home/ada/solve.py", 10, **fields)


def virtual_frame(name, **fields):
    return Frame(name, "virtual", "/home/ada/game.lua", 3, **fields)


def stack(samples, *frames, state="jit", **fields):
    complete = all(frame.kind != "unknown" for frame in frames)
    usual = Stack._at(
        TREE, TREE.add(frames), samples, samples / RATE, 7, 7, "MainThread", state, complete
    )
    return usual._with(**fields)


def allocations(frames, *fields, **more):
    return Allocations._at(TREE, TREE.add(frames), *fields, **more)


def with_frames(row, frames):
    return row._moved(row._tree, row._tree.add(frames))


def profile_of(*stacks, **run_fields):
    seconds = sum(each.seconds for each in stacks)
    info = {"command": "solve.py --fast"}
    run = Run("solve.jitprof", 7, RATE, "perf_event", 0.0, 2.0, seconds, 0, True, info)
    return Profile(stacks, (replace(run, **run_fields),))


def numba_script(**run_fields):
    """One second of a typical script, most of it spent before the kernels run."""
    main, driver = python_frame("main", line=5), jit_frame("driver")
    dgemm = Frame("dgemm", "native", library="/env/lib/libblas.so.3")
    compiler = library_frame("Dispatcher.compile", "numba/core/dispatcher.py")
    numpy = library_frame("<module>", "numpy/__init__.py")
    return profile_of(
        stack(400, EVAL, main, EVAL, compiler, EVAL, state="compiler"),
        stack(200, EVAL, python_frame("main", line=2), IMPORT, numpy, state="interpreter"),
        stack(250, EVAL, main, driver, jit_frame("Grid.step")),
        stack(100, EVAL, main, driver, dgemm, state="native"),
        stack(40, EVAL, python_frame("main", line=6), jit_frame("Grid.step")),
        stack(10, EVAL, main, GAP, dgemm, state="native", thread_id=8, thread_name="worker"),
        **run_fields,
    )
