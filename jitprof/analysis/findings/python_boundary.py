"""The cost of crossing between Python and compiled code, in either direction."""

import re
from collections.abc import Iterator, Sequence

from jitprof.analysis.findings.evidence import Finding, RunTime, Sums, site_of
from jitprof.analysis.places import is_numbas
from jitprof.model.profile import Frame, FunctionKey, Profile, function_key
from jitprof.model.sampled_code import CodeSamples

_DISPATCHER = re.compile(r"[/\\]numba[/\\]_dispatcher\.")
_PYTHON_ENTRY = "<Python entry of "
_OBJMODE_BLOCK = ".<objmode block>"
_WRAPPER_SYMBOL = "_ZN7cpython"
# What code in nopython mode does not call: CPython, but for its allocator and its lock.
_OBJECT_WORK = re.compile(r"_?Py(?!Mem_|GILState_|Eval_(Save|Restore)Thread)|_?numba_unpickle")


def crossing_findings(profile: Profile, run_time: RunTime) -> Iterator[Finding]:
    dispatching: Sums[Frame] = Sums()
    for stack in run_time:
        if (caller := _dispatching_caller(stack.frames)) and caller.kind == "python":
            dispatching.add(caller, caller, stack.seconds, stack.samples)
    for _, site, seconds in dispatching.that_matter(run_time):
        yield run_time.finding(
            "dispatch",
            seconds,
            site,
            "calls into Numba spend this on dispatch, unboxing and boxing",
            "Make fewer, larger calls: compile the calling loop too, and pass arrays.",
        )

    with_objects: Sums[FunctionKey] = Sums()
    for each in profile._code_samples:
        if each.stack.state != "compiler" and (line := _object_mode_site(each)):
            with_objects.add(function_key(line), line, each.seconds, each.samples)
    for _, site, seconds in with_objects.that_matter(run_time):
        yield run_time.finding(
            "object_mode",
            seconds,
            site,
            "compiled code works on Python objects (object mode)",
            "Compile it with @njit alone, and keep objmode blocks out of hot loops.",
        )


def _dispatching_caller(frames: Sequence[Frame]) -> Frame | None:
    """Who made the call, if the stack is on its way into or out of a compiled function."""
    entry = None
    for at in reversed(range(len(frames))):
        frame = frames[at]
        if _DISPATCHER.search(frame.library or "") or frame.name.startswith(_PYTHON_ENTRY):
            entry = at
        elif entry is not None and frame.kind in ("python", "jit") and not frame.plumbing:
            break
        elif frame.kind == "jit" and not frame.plumbing and not is_numbas(frame):
            return None
    return site_of(frames[:entry]) if entry else None


def _object_mode_site(samples: CodeSamples) -> Frame | None:
    """The line of compiled code on whose behalf the interpreter is working, if it is."""
    frames = samples.stack.frames
    code = samples.places[-1].code
    # Without lines, a wrapper's boxing cannot be told from the function that it has inlined.
    is_in_doubt = not code.has_lines and (code.symbol or "").startswith(_WRAPPER_SYMBOL)
    compiled = [at for at, frame in enumerate(frames) if frame.kind == "jit"]
    if not compiled or code.signature is None:
        return None
    for at in compiled:
        if frames[at].name.endswith(_OBJMODE_BLOCK) and not frames[at].plumbing:
            callees = (frame for frame in frames[at + 1 :] if frame.kind == "jit")
            if all(frame.plumbing or is_numbas(frame) for frame in callees):
                return site_of(frames[: _last_compiled(frames[:at]) + 1])
    caller = _dispatching_caller(frames)
    if caller is not None:
        return caller if caller.kind == "jit" else None
    callee = frames[compiled[-1] + 1 : compiled[-1] + 2]
    if callee and _OBJECT_WORK.match(callee[0].name) and not is_in_doubt:
        return site_of(frames[: compiled[-1] + 1])
    return None


def _last_compiled(frames: Sequence[Frame]) -> int:
    own = (at for at, frame in enumerate(frames) if frame.kind == "jit" and not frame.plumbing)
    return max(own, default=len(frames))
