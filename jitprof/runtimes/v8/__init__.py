"""V8, as mini-racer embeds it."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

_COLLECTOR = (
    "v8::internal::(Heap::(CollectGarbage|PerformGarbageCollection|StartIncrementalMarking)"
    "|IncrementalMarking::(Advance|Step)|ConcurrentMarking::|(Minor|Major)?Sweeper::"
    "|Scavenger(Collector|JobTask)?::|MarkCompactCollector::)"
)
_COMPILER = (
    "v8::internal::(Compiler::(Compile|Get|Finalize)|RegExpImpl::(Ensure)?Compile"
    "|(Optimized|Unoptimized)CompilationJob::|baseline::Baseline(Batch)?Compiler"
    "|maglev::Maglev(Compiler|ConcurrentDispatcher)|OptimizingCompile|wasm::WasmCompilationUnit)"
)

RUNTIME = Runtime(
    "V8",
    {
        FrameRole.ENTRY: [Frames(library=r"_?(lib)?mini_racer\.(so|dylib|dll)$")],
        FrameRole.COMPILER: [Frames(_COMPILER, kind="native")],
        FrameRole.COLLECTOR: [Frames(_COLLECTOR, kind="native")],
        FrameRole.ADAPTER_WRAPPER: [
            Frames(
                r"_Engine\.(start|open_context|close_context)$",
                file=r"(^|/)jitprof/runtimes/v8(/adapter)?\.py$",
            )
        ],
    },
    platform="Linux x86-64",
)
