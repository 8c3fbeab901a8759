"""The cost of calls between Python and compiled code, in either direction."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from jitprof.analysis.findings.evidence import Candidates, Diagnosis, Evidence
from jitprof.analysis.findings.finding import Found
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Profile
from jitprof.model.sampled_code import CodeSamples
from jitprof.model.stacks import Frame, FunctionKey, function_key
from jitprof.runtimes.lookup import advice, has_role, is_entry_wrapper, runtime_of
from jitprof.runtimes.table import FrameRole

# Code that has no Python objects calls nothing of CPython's but its allocator and the GIL.
_OBJECT_API = re.compile(r"_?Py(?!Mem_|GILState_|Eval_(Save|Restore)Thread)")
_REFLECTED = re.compile(r"\b(list|set)\[")


def boundary_findings(profile: Profile, evidence: Evidence) -> Iterator[Found]:
    """Those of the kinds "dispatch" and "object_mode"."""
    tree = profile._tree
    boundary = _Boundary(tree, evidence)
    dispatching = Candidates[tuple[Frame, str]](evidence)
    in_container = evidence.under(FrameRole.CONTAINER)
    for stack in evidence.stacks:
        entry = boundary.dispatch_entry(stack._node)
        if entry and (runtime := runtime_of(tree.frames[entry], FrameRole.DISPATCH)):
            caller = evidence.site(tree.parents[entry])
            if caller.kind == "python" and not in_container[stack._node]:
                dispatching.add((caller, runtime.name), caller, stack)
    for key, site, seconds in dispatching.significant():
        message = f"calls into {key[1]} spend this on dispatch, unboxing and boxing"
        change = "Make fewer, larger calls: compile the calling loop too, and pass arrays."
        diagnosis = Diagnosis(None, site, message, advice=change)
        if signature := _reflecting_signature(profile, dispatching.rows[key], seconds):
            shown = f"Most of it is in the entry for the signature {signature}."
            diagnosis = Diagnosis("typed_container", site, message, shown, advice("reflected"))
        yield evidence.finding("dispatch", dispatching.rows[key], diagnosis)

    with_objects = Candidates[FunctionKey](evidence)
    for each in evidence.running._code_samples:
        if line := boundary.object_mode_site(each):
            with_objects.add(function_key(line), line, each)
    for function, site, _ in with_objects.significant():
        message = "compiled code works on Python objects (object mode)"
        diagnosis = Diagnosis(None, site, message, advice=advice("object_mode"))
        yield evidence.finding("object_mode", with_objects.rows[function], diagnosis)


def _reflecting_signature(profile: Profile, stacks: Iterable[object], seconds: float) -> str | None:
    """The one with a Python list or set whose entry has most of this dispatching."""
    own, by_signature = set(map(id, stacks)), defaultdict[str, float](float)
    for each in profile._code_samples:
        if id(each.stack) in own and _REFLECTED.search(each.place.code.signature or ""):
            by_signature[each.place.code.signature or ""] += each.seconds
    return next((x for x, taken in by_signature.items() if taken > seconds / 2), None)


class _Boundary:
    """Where each stack of a tree passes between Python and compiled code."""

    def __init__(self, tree: CallTree[Frame], evidence: Evidence) -> None:
        self._tree, self._site = tree, evidence.site
        self._compiled = tree.innermost(lambda frame: frame.kind == "jit")
        self._callees = tree.outermost(lambda _: True, below=lambda frame: frame.kind == "jit")
        self._functions = tree.innermost(_is_compiled_function)
        self._kernels = tree.innermost(_is_kernel)
        self._object_blocks = tree.outermost(_is_object_block, below=_is_kernel)
        self._dispatchers = evidence.under(FrameRole.DISPATCH)
        self._entries = tree.outermost(_is_dispatcher, below=_is_caller)

    def dispatch_entry(self, node: int) -> int:
        """The dispatcher's first frame, if it has a caller and no kernel runs under it."""
        dispatcher = self._dispatchers[node]
        is_dispatching = dispatcher and dispatcher >= self._kernels[node]
        entry = self._entries[dispatcher] if is_dispatching else ROOT
        return entry if self._tree.parents[entry] else ROOT

    def object_mode_site(self, samples: CodeSamples) -> Frame | None:
        """The line of compiled code that the interpreter is working for, if there is one."""
        tree, node, code = self._tree, samples.stack._node, samples.place.code
        if not self._compiled[node] or code.signature is None:
            return None
        kernel = self._kernels[node]
        is_block = kernel and _is_object_block(tree.frames[kernel])
        if block := kernel if is_block else self._object_blocks[node]:
            return self._site(self._functions[tree.parents[block]] or block)
        if entry := self.dispatch_entry(node):
            caller = self._site(tree.parents[entry])
            return caller if caller.kind == "jit" else None
        # Without lines, a wrapper's boxing cannot be told from the function that it has inlined.
        is_ambiguous = not code.has_lines and is_entry_wrapper(code.symbol or "")
        callee = self._callees[node]
        if callee and _is_object_work(tree.frames[callee]) and not is_ambiguous:
            return self._site(self._compiled[node])
        return None


def _is_compiled_function(frame: Frame) -> bool:
    return frame.kind == "jit" and not frame.plumbing


def _is_kernel(frame: Frame) -> bool:
    """Whether it is compiled from the user's code."""
    return _is_compiled_function(frame) and not has_role(frame, FrameRole.BUILTIN)


def _is_object_block(frame: Frame) -> bool:
    return _is_compiled_function(frame) and has_role(frame, FrameRole.OBJECT_MODE)


def _is_dispatcher(frame: Frame) -> bool:
    return has_role(frame, FrameRole.DISPATCH)


def _is_caller(frame: Frame) -> bool:
    return frame.kind in ("python", "jit") and not frame.plumbing and not _is_dispatcher(frame)


def _is_object_work(frame: Frame) -> bool:
    return bool(_OBJECT_API.match(frame.name)) or has_role(frame, FrameRole.OBJECT_WORK)
