"""What the default views make of Numba's own implementations."""

import pytest

from jitprof.analysis.folding import COMPILING
from jitprof.analysis.options import Options
from jitprof.model.stacks import Frame
from jitprof.reports.views.lines import lines
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from support.profiles import (
    EVAL,
    GAP,
    SITE_PACKAGES,
    jit_frame,
    library_frame,
    profile_of,
    python_frame,
    stack,
)
from support.stacks import user_frames

MAIN, SOLVE, KEY = python_frame("main"), jit_frame("solve", line=12), jit_frame("key", line=11)
DOT = Frame("dot.<locals>.impl", "jit", f"{SITE_PACKAGES}/numba/np/linalg.py", 5, 6, inlined=True)
HELPER = Frame("numba_xxgemm", "native", library=f"{SITE_PACKAGES}/numba/_helperlib.cpython-312.so")
BLAS = Frame("dgemm", "native", library="/env/lib/libblas.so.3")
DECREF = Frame("<numba decref>", "jit")
FROM_TEXT = Frame("impl", "jit", "<string>", 1, 2)
THIRD_PARTY = Frame("distance", "jit", f"{SITE_PACKAGES}/umap/distances.py", 5, 6)
TYPEOF = library_frame("typeof", "numba/core/typing/typeof.py")


@pytest.mark.parametrize(
    ("frames", "shown"),
    [
        ([SOLVE, DOT, HELPER, BLAS], [SOLVE]),
        ([SOLVE, DECREF], [SOLVE]),
        ([SOLVE, HELPER, EVAL, TYPEOF], [SOLVE]),
        ([SOLVE, DOT, FROM_TEXT], [SOLVE]),
        ([FROM_TEXT, DOT, FROM_TEXT], [FROM_TEXT, FROM_TEXT]),
        ([SOLVE, BLAS], [SOLVE, BLAS]),
        ([SOLVE, DOT, KEY, BLAS], [SOLVE, KEY, BLAS]),
        ([SOLVE, HELPER, EVAL, MAIN], [SOLVE, MAIN]),
        ([SOLVE, THIRD_PARTY, DOT], [SOLVE, THIRD_PARTY]),
        ([SOLVE, DOT, GAP, BLAS], [SOLVE, GAP, BLAS]),
        ([GAP, DOT, HELPER, BLAS], [GAP, DOT]),
    ],
)
def test_numbas_frames_and_what_they_call_fold_into_their_caller(frames, shown):
    assert user_frames([EVAL, MAIN, *frames]) == (MAIN, *shown)


def test_a_stack_of_nothing_but_numba_keeps_its_outermost_frame():
    assert user_frames([EVAL, DOT, HELPER]) == (DOT,)


def test_a_compile_under_numbas_frames_is_still_shown():
    assert user_frames([MAIN, SOLVE, DOT, TYPEOF], "compiler") == (MAIN, SOLVE, COMPILING)


def test_a_users_folder_named_numba_is_not_numba():
    assert not has_role(Frame("solve", "jit", "/home/ada/numba/solve.py"), FrameRole.BUILTIN)
    assert has_role(Frame("impl", "jit", "/home/ada/numba/numba/np/arrayobj.py"), FrameRole.BUILTIN)


def test_the_calling_line_gets_the_time_unless_everything_is_shown():
    profile = profile_of(stack(100, MAIN, SOLVE, DOT, HELPER, BLAS, state="native"))
    folded, whole = (lines(profile, Options(folded=fold)).lines[0] for fold in (True, False))
    assert (folded.name, folded.line, folded.self_seconds) == ("solve", 12, 0.1)
    assert (whole.name, whole.self_seconds) == ("dgemm", 0.1)
    assert Options().apply(profile).stacks[0].state == "native"


def test_a_pool_that_is_blocked_waits_and_one_that_runs_spins():
    frames = [Frame("libgomp.so.1+0x1f780", "native", library="/usr/lib/libgomp.so.1")]
    shown = {state: user_frames(frames, state)[-1].name for state in ("spin", "idle")}
    assert shown == {"spin": "[thread pool spinning]", "idle": "[thread pool waiting]"}


def test_stopping_the_profiler_is_not_the_programs_time():
    main, stop = python_frame("main"), python_frame("Profiler.stop", file="/x/jitprof/profiler.py")
    inside = python_frame("Session.stop", file="/x/jitprof/session.py")
    assert [x.name for x in user_frames([main, stop, inside])] == ["main", "[jitprof]"]
