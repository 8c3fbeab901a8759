"""LuaJIT 2.1, as lupa builds it. The native core reads the VM's state from the VM itself."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

RUNTIME = Runtime(
    "LuaJIT", {FrameRole.PLUMBING: [Frames(library=r"luajit21[-.]")]}, platform="Linux x86-64"
)
