"""A sampling profiler that sees through JIT-compiled code.

The names in `__all__` are the whole public interface; every submodule is private.

PYTEST_DONT_REWRITE: without this word, pytest warns when `jitprof run` has imported us before it.
"""

__version__ = "0.1.0"

# A profiled program should not pay for importing `typing`, or anything else it does not use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from jitprof.c_api import get_include, get_library
    from jitprof.errors import JitprofError
    from jitprof.harness import benchmark
    from jitprof.harness_result import Benchmark
    from jitprof.integrations.dask import profile_cluster
    from jitprof.lines import enable_lines
    from jitprof.live.sections import DumpSection, dump_section
    from jitprof.live.server import listen
    from jitprof.margins import Margins
    from jitprof.memory.notes import note_alloc, note_free
    from jitprof.model import Allocations, Frame, Function, Profile, Stack
    from jitprof.perf import PerfExport, export_to_perf
    from jitprof.profiler import Profiler
    from jitprof.recording.load import load
    from jitprof.registry import Region, register_code
    from jitprof.snapshot import dump_stack
    from jitprof.states import state
    from jitprof.trampolines.handles import Trampoline, trampoline
    from jitprof.unwind.objects import register_object
    from jitprof.unwind.rules import FRAME_POINTER, Cfi, OffsetHook, Rule
    from jitprof.unwind.verify import VerifyError, verify
    from jitprof.virtual import VirtualFunction, virtual_function
del TYPE_CHECKING

__all__ = [
    "FRAME_POINTER",
    "Allocations",
    "Benchmark",
    "Cfi",
    "DumpSection",
    "Frame",
    "Function",
    "JitprofError",
    "Margins",
    "OffsetHook",
    "PerfExport",
    "Profile",
    "Profiler",
    "Region",
    "Rule",
    "Stack",
    "Trampoline",
    "VerifyError",
    "VirtualFunction",
    "benchmark",
    "dump_section",
    "dump_stack",
    "enable_lines",
    "export_to_perf",
    "get_include",
    "get_library",
    "listen",
    "load",
    "note_alloc",
    "note_free",
    "profile_cluster",
    "register_code",
    "register_object",
    "state",
    "trampoline",
    "verify",
    "virtual_function",
]

_HOMES = {
    "errors": ("JitprofError",),
    "harness": ("benchmark",),
    "harness_result": ("Benchmark",),
    "integrations.dask": ("profile_cluster",),
    "integrations.ipython": ("load_ipython_extension",),
    "lines": ("enable_lines",),
    "live.sections": ("DumpSection", "dump_section"),
    "live.server": ("listen",),
    "memory.notes": ("note_alloc", "note_free"),
    "margins": ("Margins",),
    "model": ("Allocations", "Frame", "Function", "Profile", "Stack"),
    "perf": ("PerfExport", "export_to_perf"),
    "profiler": ("Profiler",),
    "recording.load": ("load",),
    "registry": ("Region", "register_code"),
    "trampolines.handles": ("Trampoline", "trampoline"),
    "unwind.objects": ("register_object",),
    "unwind.rules": ("FRAME_POINTER", "Cfi", "OffsetHook", "Rule"),
    "unwind.verify": ("VerifyError", "verify"),
    "c_api": ("get_include", "get_library"),
    "snapshot": ("dump_stack",),
    "states": ("state",),
    "virtual": ("VirtualFunction", "virtual_function"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            value = getattr(__import__(f"jitprof.{module}", fromlist=names), name)
            globals()[name] = value
            return value
    raise AttributeError(f"module 'jitprof' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
