"""Folding a call tree gives what folding each of its stacks alone would."""

import random

import pytest

import jitprof
from jitprof.analysis.folding import fold, folding
from jitprof.model.call_tree import CallTree
from jitprof.model.stacks import Frame
from support import folding_reference
from support.profiles import (
    EVAL,
    GAP,
    IMPORT,
    SITE_PACKAGES,
    jit_frame,
    library_frame,
    python_frame,
    virtual_frame,
)
from support.recordings import VERSION_1

STATES = ["", "jit", "compiler", "idle", "allocating"]


def native(name, library):
    return Frame(name, "native", library=f"{SITE_PACKAGES}/{library}")


# One or more for each rule.
FRAMES = [
    *(EVAL, GAP, IMPORT, python_frame("main"), jit_frame("solve"), virtual_frame("zone")),
    python_frame("text", file="<string>"),
    python_frame("nowhere", file=None),
    python_frame("_run_code", file="<frozen runpy>"),
    library_frame("sum", "numpy/_core/fromnumeric.py"),
    library_frame("pytest_pyfunc_call", "_pytest/python.py"),
    library_frame("Dispatcher.compile", "numba/core/dispatcher.py"),
    library_frame("typeof", "numba/core/typing/typeof.py"),
    library_frame("Profiler.stop", "jitprof/profiler.py"),
    library_frame("_time_calls", "jitprof/harness.py"),
    library_frame("surrounded.<locals>.method", "jitprof/runtimes/hooks.py"),
    library_frame("register", "jitprof/runtimes/llvmlite.py"),
    library_frame("label_of", "jitprof/runtimes/numba/catalog.py"),
    Frame("impl", "jit", "<string>", 1, 2),
    Frame("<numba decref>", "jit"),
    Frame("[unknown code]", "unknown", library="/lib/libgomp.so.1"),
    native("numba_xxgemm", "numba/_helperlib.cpython-312.so"),
    native("dgemm", "libblas.so.3"),
    native("call", "wasmtime/_libwasmtime.so"),
    native("rayon_core::sleep::Sleep::sleep", "wasmtime/_libwasmtime.so"),
    native("gomp_barrier_wait", "libgomp.so.1"),
    native("omp_get_thread_num", "libgomp.so.1"),
    native("parallel_for", "numba/np/ufunc/omppool.cpython-312.so"),
    native("futex_wait", "libc.so.6"),
    native("malloc", "libc.so.6"),
]


def random_tree(chance, size=60):
    """Few kinds of frame in each tree, so that the rarer rules meet each other."""
    tree, frames = CallTree(), chance.sample(FRAMES, chance.randint(2, 9))
    for _ in range(size):
        nodes = range(len(tree.parents))
        tree.child(
            chance.choice(nodes[-3:] if chance.random() < 0.6 else nodes), chance.choice(frames)
        )
    return tree


@pytest.mark.parametrize("seed", range(4))
def test_every_node_of_random_trees_folds_as_its_stack_does_in_any_order(seed):
    chance = random.Random(seed)
    for _ in range(60):
        tree = random_tree(chance)
        questions = [(node, state) for node in range(1, len(tree.parents)) for state in STATES]
        chance.shuffle(questions)
        for node, state in questions:
            expected = folding_reference.folded(tree.path(node), state)
            assert tree.path(folding(tree).node(node, state)) == expected, (tree.path(node), state)


@pytest.mark.parametrize("path", sorted(VERSION_1.parent.glob("*.jitprof")), ids=lambda x: x.stem)
def test_each_fixture_folds_row_for_row_as_its_stacks_do(path):
    profile = jitprof.load(path)
    expected = [(folding_reference.folded(x.frames, x.state), x.seconds) for x in profile.stacks]
    assert [(x.frames, x.seconds) for x in fold(profile).stacks] == expected != []
