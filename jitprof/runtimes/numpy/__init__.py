"""NumPy, which generates no code but has a heap of its own."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

RUNTIME = Runtime(
    "NumPy", {FrameRole.LIBRARY_CODE: [Frames(file="/(site|dist)-packages/numpy/")]}, heap="numpy"
)
