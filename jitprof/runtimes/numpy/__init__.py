"""NumPy, which generates no code but has a heap of its own."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

_FORWARDING = (
    r"dispatcher_vectorcall|ufunc_generic_|PyUFunc_Gen|execute_ufunc_loop|try_trivial_single_output"
    r"|generic_wrapped_legacy_loop"
)

RUNTIME = Runtime(
    "NumPy",
    {
        FrameRole.LIBRARY_CODE: [Frames(file="/(site|dist)-packages/numpy/")],
        FrameRole.FORWARDING: [Frames(_FORWARDING, library="_multiarray_umath")],
    },
    heap="numpy",
)
