"""The OpenMP libraries of GCC, LLVM, Intel and Microsoft."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

RUNTIME = Runtime(
    "OpenMP",
    {
        FrameRole.POOL_SPIN: [
            Frames(library=r"lib(gomp|omp|iomp5)[-.]|(vcomp\d+|libiomp5md)\.dll")
        ],
        FrameRole.POOL_QUERY: [Frames("omp_")],
    },
)
