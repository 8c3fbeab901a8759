"""The native functions of V8 under which a thread is compiling, or collecting garbage."""

import re

from jitprof.model.profile import Frame

_STATES = {
    "gc": re.compile(
        r"v8::internal::(Heap::(CollectGarbage|PerformGarbageCollection|StartIncrementalMarking)"
        r"|IncrementalMarking::(Advance|Step)|ConcurrentMarking::|(Minor|Major)?Sweeper::"
        r"|Scavenger(Collector|JobTask)?::|MarkCompactCollector::)"
    ),
    "compiler": re.compile(
        r"v8::internal::(Compiler::(Compile|Get|Finalize)|RegExpImpl::(Ensure)?Compile"
        r"|(Optimized|Unoptimized)CompilationJob::|baseline::Baseline(Batch)?Compiler"
        r"|maglev::Maglev(Compiler|ConcurrentDispatcher)|OptimizingCompile|wasm::WasmCompilationUnit)"
    ),
}


def state_under(frame: Frame) -> str | None:
    if frame.kind != "native" or not frame.name.startswith("v8::"):
        return None
    return next((state for state, entry in _STATES.items() if entry.match(frame.name)), None)
