"""Timing each compile.

Numba compiles under one lock, so time is counted only while a thread holds that. Meanwhile, each
look-up in a cache starts a compile, and so does a run of passes that had no look-up before it.
"""

import functools
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from jitprof import runtimes
from jitprof.base.labels import Label
from jitprof.core.hooks import After, Before, observe, replace, require_functions
from jitprof.errors import warn_on_failure
from jitprof.recording.compiles import Trait
from jitprof.runtimes.numba.cacheability import cache_obstacle
from jitprof.runtimes.numba.catalog import Catalog, label_of
from jitprof.runtimes.numba.internals import MISMATCH, core, is_numba_file, python_stack
from jitprof.runtimes.numba.requests import current_request
from jitprof.runtimes.numba.signatures import signature_text
from jitprof.runtimes.numba.timeline import SET_UP, Phase, Span, timeline


def install(catalog: Catalog) -> None:
    """Record each compile from now on. Raises, with nothing patched, if Numba differs."""
    hooks: tuple[tuple[str, str, str, Before], ...] = (
        ("caching", "NullCache", "load_overload", _on_look_up),
        ("caching", "Cache", "_load_overload", _on_look_up),
        ("compiler", "CompilerBase", "_compile_core", functools.partial(_on_pipeline, catalog)),
        ("compiler_machinery", "PassManager", "run", _on_passes),
        ("compiler_machinery", "PassManager", "_runPass", _on_pass),
        ("codegen", "CPUCodeLibrary", "add_llvm_module", _on_llvm),
        ("codegen", "CPUCodeLibrary", "finalize", functools.partial(_on_finalize, catalog)),
        ("base", "BaseContext", "refresh", _on_set_up),
        ("typing.context", "BaseContext", "refresh", _on_set_up),
    )
    # Some of the hooks without the rest would give wrong times, so find them all first.
    lock = core("compiler_lock")._CompilerLock
    require_functions(lock, "acquire", "release")
    for module, owner, name, _ in hooks:
        require_functions(getattr(core(module), owner), name)
    replace(lock, "acquire", _acquire)
    replace(lock, "release", _release)
    for module, owner, name, before in hooks:
        observe(getattr(core(module), owner), name, before, MISMATCH)


def _acquire(acquire: Callable[[Any], None], lock: Any) -> None:
    acquire(lock)
    if timeline.spans:
        timeline.lock_depth += 1
    elif runtimes.is_recording():
        timeline.lock_depth = 1
        timeline.open(SET_UP, Trait.SET_UP)


def _release(release: Callable[[Any], None], lock: Any) -> None:
    release(lock)
    if spans := timeline.spans:
        depth = timeline.lock_depth = timeline.lock_depth - 1
        while spans and spans[-1].lock_depth > depth:
            with warn_on_failure(MISMATCH):
                timeline.close(spans[-1])


def _on_set_up(context: object) -> After | None:
    if not timeline.spans or Trait.SET_UP in timeline.spans[-1].traits:
        return None
    span = timeline.open(SET_UP, Trait.SET_UP)
    return lambda result, error: timeline.close(span)


def _on_look_up(cache: Any, *_: object, **__: object) -> After | None:
    if not timeline.spans or not (request := current_request()):
        return None
    label = request.label()
    traits = _origin(request.function, label)
    if getattr(cache, "_enabled", False):
        traits |= Trait.CACHE_MISS
    obstacle = cache_obstacle(request.function, request.argument_types)
    if not obstacle:
        traits |= Trait.CACHEABLE
    # A function counts as failed until it is loaded or its passes have run.
    span = timeline.open(label, traits | (Trait.PART if request.kernel else Trait.FAILED))
    span.awaits_pipeline, span.cache_obstacle = not request.kernel, obstacle
    if request.kernel:
        _note_result(span, request.kernel)
        timeline.enter_phase(span, Phase.LOWERING)

    def after(loaded: Any, error: BaseException | None) -> None:
        if loaded is not None:
            span.traits = span.traits & ~(Trait.CACHE_MISS | Trait.FAILED) | Trait.CACHE_HIT
            span.awaits_pipeline = False
            if getattr(loaded, "objectmode", False):
                span.traits |= Trait.OBJECT_MODE

    return after


def _on_pipeline(catalog: Catalog, compiler: Any) -> After | None:
    if not timeline.spans:
        return None
    span, function = timeline.spans[-1], compiler.state.func_id.func
    is_requested, span.awaits_pipeline = span.awaits_pipeline, False
    if not is_requested:
        label = label_of(function)._replace(signature=signature_text(compiler.state.args))
        span = timeline.open(label, _origin(function, label) | Trait.FAILED)

    def after(result: Any, error: BaseException | None) -> None:
        # `ForceLiteralArg` only asks for another try, with an argument's value as its type.
        if error is None or type(error).__name__ == "ForceLiteralArg":
            span.traits &= ~Trait.FAILED
        # A pipeline of the user's own may stop short of a result.
        if descriptor := getattr(result, "fndesc", None):
            _note_result(span, result)
            source = catalog.source_of(descriptor.mangled_name)
            if source and source.name != span.label.name:
                span.label = source._replace(signature=span.label.signature)
                span.traits = span.traits & ~(Trait.INTERNAL | Trait.CACHEABLE) | Trait.PART
                if is_numba_file(source.file):
                    span.traits |= Trait.INTERNAL
        if not is_requested:
            timeline.close(span)

    return after


def _on_passes(*_: object, **__: object) -> After | None:
    return _during(timeline.spans[-1].phase) if timeline.spans else None


def _on_pass(manager: object, index: object, compiler_pass: Any, state: Any) -> None:
    if spans := timeline.spans:
        phase = _phase_of(compiler_pass.__class__)
        if phase is None:
            phase = Phase.TYPING if state.get("typemap") is None else Phase.OTHER
        timeline.enter_phase(spans[-1], phase)


@functools.cache
def _phase_of(kind: type) -> Phase | None:
    if issubclass(kind, core("compiler_machinery").LoweringPass):
        return Phase.LOWERING
    return Phase.TYPING if issubclass(kind, core("typed_passes").BaseTypeInference) else None


def _on_llvm(*_: object, **__: object) -> After | None:
    return _during(Phase.LLVM) if timeline.spans else None


def _on_finalize(catalog: Catalog, library: object) -> After | None:
    """Outside any compile, Numba is either setting up or finishing the loop of a ufunc."""
    if len(timeline.spans) != 1 or not (kernel := _current_ufunc_kernel()):
        return _on_llvm()
    span = timeline.spans[0]
    label = catalog.source_of(kernel.fndesc.mangled_name) or Label(kernel.fndesc.qualname)
    span.label = label._replace(signature=signature_text(kernel.signature.args))
    span.traits = Trait.PART | (Trait.INTERNAL if is_numba_file(label.file) else 0)
    timeline.enter_phase(span, Phase.LLVM)

    def after(result: object, error: BaseException | None) -> None:
        span.cpu_ns[Phase.LOWERING] += span.cpu_ns[Phase.OTHER]
        span.cpu_ns[Phase.OTHER] = 0
        timeline.close(span)
        timeline.open(SET_UP, Trait.SET_UP).lock_depth = span.lock_depth

    return after


def _during(phase: Phase) -> After:
    span = timeline.spans[-1]
    earlier = span.phase
    timeline.enter_phase(span, phase)
    return lambda result, error: timeline.enter_phase(span, earlier)


def _current_ufunc_kernel() -> Any:
    frames = (frame for module, frame in python_stack() if module.startswith("numba.np.ufunc."))
    return next(filter(None, (frame.f_locals.get("cres") for frame in frames)), None)


def _note_result(span: Span, result: Any) -> None:
    if result.objectmode:
        span.traits |= Trait.OBJECT_MODE
    # Not `has_dynamic_globals`, which would finalize a library that is still open.
    has_addresses = getattr(result.library, "_dynamic_globals", None)
    if has_addresses or not all(block.can_cache for block in result.lifted or ()):
        span.traits &= ~Trait.CACHEABLE
        span.cache_obstacle = "address" if has_addresses else "lifted_block"


def _origin(function: FunctionType, label: Label) -> Trait:
    module = function.__module__
    # Numba makes some of its implementations from text, in no module.
    is_generated = module not in sys.modules and (label.file or "").startswith("<")
    is_nested = any(Trait.SET_UP not in span.traits for span in timeline.spans)
    is_internal = str(module).startswith("numba.") or (is_generated and is_nested)
    return Trait.INTERNAL if is_internal or is_numba_file(label.file) else Trait(0)
