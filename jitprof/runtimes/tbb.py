"""Threading Building Blocks."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

RUNTIME = Runtime("TBB", {FrameRole.POOL_SPIN: [Frames(library=r"libtbb[-.]|tbb\d*\.dll")]})
