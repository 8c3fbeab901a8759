"""llvmlite: everything that MCJIT and ORC load, for Numba or for anyone else."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

RUNTIME = Runtime(
    "llvmlite",
    {
        FrameRole.COMPILE_CALL: [
            Frames(r"_lib_fn_wrapper\.__call__$", file=r"llvmlite/binding/ffi\.py$")
        ],
        FrameRole.COMPILER_FRONT: [Frames(file="/llvmlite/binding/")],
    },
    compiler_package="llvmlite",
)
