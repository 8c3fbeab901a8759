import ctypes
import json
import os
import textwrap
from pathlib import Path

import pytest

import jitprof
from support.compilers import compile_c
from support.programs import run_program

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def work_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("hazards") / "libhazards.so"
    sources = [HERE / "native" / f"{name}.c" for name in ("work", "stacks", "loader", "calls")]
    compile_c("-shared", "-fPIC", "-fno-optimize-sibling-calls", "-Wl,-z,now", *sources, "-ldl",
              "-o", library)  # fmt: skip
    return library


@pytest.fixture
def has_perf_events(work_library):
    return bool(ctypes.CDLL(str(work_library)).has_perf_events())


@pytest.fixture
def perf_events(has_perf_events):
    if not has_perf_events:
        pytest.skip("this kernel or sandbox denies perf_event_open")


@pytest.fixture(params=["perf_event", "sampler_thread"])
def clock(request):
    if request.param == "perf_event":
        request.getfixturevalue("perf_events")
    return request.param


@pytest.fixture(params=["cpu", "wall"])
def mode(request):
    return request.param


@pytest.fixture
def child_env(request, work_library):
    """What hazards/child.py needs. A test that takes `mode` or `clock` runs with each."""
    paths = [str(HERE.parent), *filter(None, [os.environ.get("PYTHONPATH")])]

    def chosen(name, default):
        return request.getfixturevalue(name) if name in request.fixturenames else default

    return {
        "PYTHONPATH": os.pathsep.join(paths),
        "HAZARDS_LIBRARY": str(work_library),
        "HAZARDS_MODE": chosen("mode", "cpu"),
        "HAZARDS_CLOCK": chosen("clock", ""),
    }


@pytest.fixture
def record(tmp_path, child_env):
    """Runs a program that uses `profiler()`; gives what it told, and the profile."""

    def run(source, *arguments, env=None):
        source = "from hazards.child import *\n" + textwrap.dedent(source)
        output = run_program(tmp_path, source, *arguments, env={**child_env, **(env or {})})
        return json.loads(output or "null"), jitprof.load(tmp_path / "out.jitprof")

    return run
