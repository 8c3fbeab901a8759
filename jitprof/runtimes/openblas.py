"""OpenBLAS, which has a thread pool of its own."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

RUNTIME = Runtime(
    "OpenBLAS",
    {
        FrameRole.POOL_SPIN: [Frames("(blas_thread_server|exec_blas_async_wait)$", library=".")],
        # Its DLL does not export the function in which its threads sleep.
        FrameRole.POOL_IDLE: [Frames(library=r".*openblas.*\.dll")],
    },
)
