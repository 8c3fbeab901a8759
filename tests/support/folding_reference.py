"""Folding as it is defined: on one whole stack at a time, looking back from the leaf.

The product carries the same rules down a call tree, and is compared with this. The two share only
their tests of single frames.
"""

from jitprof.analysis import folding
from jitprof.analysis.adapters import _does_own_work, is_adapter
from jitprof.analysis.owners import owners
from jitprof.model.call_tree import CallTree
from jitprof.model.stacks import WAITING_STATES
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.symbols.pools import PoolOverhead, is_blocking_call, is_pool_code, is_system_code

OWNERS = owners(CallTree())


def folded(frames, state=""):
    frames = fold_pool(frames, state)
    frames = [frame for frame in frames if not frame.plumbing] or frames[-1:]
    frames = frames[after_last(frames, folding._is_host) :] or frames[-1:]
    if state in WAITING_STATES:
        frames = frames[: after_last(frames, lambda frame: not is_system_code(frame))] or frames
    calls_compiler = any(has_role(frame, FrameRole.COMPILE_CALL) for frame in frames)
    is_compile = state == "compiler" or (state != "" and calls_compiler)
    if is_compile:
        frames = before_compile(frames)
    start = first(frames, _does_own_work, after_last(frames, OWNERS.is_users_python))
    if start is not None or (not is_compile and is_adapter(frames[-1])):
        frames = [*before_import(frames[:start]), folding.ADAPTING]
    elif is_compile:
        frames = [*before_import(frames), folding.COMPILING]
    elif len(callers := before_import(frames)) < len(frames):
        frames = [*callers, folding.IMPORTING]
    shown = [x for x in fold_builtins(fold_entry(frames)) if not folding._is_scaffolding(x)]
    return tuple(shown or frames[-1:])


def pool_overhead(frames, state=""):
    is_blocked = state in WAITING_STATES
    for frame in reversed(frames):
        if is_system_code(frame):
            is_blocked |= is_blocking_call(frame)
        elif has_role(frame, FrameRole.POOL_QUERY) or not is_pool_code(frame):
            return None
        elif is_blocked:
            return PoolOverhead.WAITING
        else:
            return (
                PoolOverhead.SPINNING
                if has_role(frame, FrameRole.POOL_SPIN)
                else PoolOverhead.SCHEDULING
            )
    return None


def fold_pool(frames, state):
    sleeps_in_native_code = state in WAITING_STATES and all(x.kind == "native" for x in frames)
    if sleeps_in_native_code and any(has_role(x, FrameRole.POOL_IDLE) for x in frames):
        return [folding.POOL_FRAMES[PoolOverhead.WAITING]]
    overhead = pool_overhead(frames, state)
    if overhead is None:
        return [frame for frame in frames if not is_pool_code(frame)] or frames
    end = first(frames, is_pool_code, after_last(frames, lambda frame: frame.kind != "native"))
    return [*(x for x in frames[:end] if not is_pool_code(x)), folding.POOL_FRAMES[overhead]]


def before_compile(frames):
    start = after_last(frames, lambda frame: frame.kind in ("jit", "virtual"))
    end = first(frames, lambda frame: has_role(frame, FrameRole.COMPILER_FRONT), start)
    return frames[: after_last(frames, OWNERS.is_users) if end is None else end]


def before_import(frames):
    return frames[: first(frames, folding._is_import, after_last(frames, OWNERS.is_users))]


def fold_entry(frames):
    end = after_last(frames, lambda frame: frame.kind == "jit")
    return [*(x for x in frames[:end] if not has_role(x, FrameRole.ENTRY)), *frames[end:]]


def fold_builtins(frames):
    shown, is_inside = [], False
    for frame in frames:
        is_from_text = frame.file == "<string>" and all(x.file != frame.file for x in shown)
        if has_role(frame, FrameRole.BUILTIN):
            is_inside = True
            if not shown or shown[-1].kind == "unknown":
                shown.append(frame)
        elif not (is_inside and (folding._is_library_code(frame) or is_from_text)):
            is_inside = False
            shown.append(frame)
    return shown


def first(frames, test, start=0):
    return next((at for at in range(start, len(frames)) if test(frames[at])), None)


def after_last(frames, test):
    return next((end for end in range(len(frames), 0, -1) if test(frames[end - 1])), 0)
