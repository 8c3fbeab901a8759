"""Choosing how llvmlite's code is found. That depends on the linker and on the platform."""

import sys
from types import ModuleType

from jitprof.base import host
from jitprof.runtimes import Follower

LINKS_MACH_O = sys.platform == "darwin"


def install(module: ModuleType) -> Follower | None:
    """Only the part that this platform needs is imported."""
    match module.__name__.removeprefix("llvmlite.binding."), LINKS_MACH_O:
        case "ffi", False:
            from jitprof.runtimes.llvmlite import jit_list

            return jit_list.install()
        case "executionengine", True:
            from jitprof.runtimes.llvmlite import mcjit

            return mcjit.install(module)
        case "orcjit", False if (host.SYSTEM, host.MACHINE) == ("linux", "x86_64"):
            from jitprof.runtimes.llvmlite import jitlink

            return jitlink.install(module)
        case "orcjit", _:
            from jitprof.runtimes.llvmlite import unlisted_orc

            unlisted_orc.install(module, LINKS_MACH_O)
    return None
