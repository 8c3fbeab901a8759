"""A sampling profiler that sees through JIT-compiled code.

The names in `__all__` are the whole public interface; every submodule is private.

PYTEST_DONT_REWRITE: without this word, pytest warns when `jitprof run` has imported us before it.
"""

from jitprof.base import __version__ as __version__
from jitprof.base import display as _display

# A profiled program should not pay for importing `typing`, or anything else it does not use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from jitprof.authoring.c_api import get_include, get_library
    from jitprof.authoring.registry import Region, register_code
    from jitprof.authoring.states import state
    from jitprof.authoring.trampolines.handles import Trampoline, trampoline
    from jitprof.authoring.unwind.objects import register_object
    from jitprof.authoring.unwind.rules import FRAME_POINTER, Cfi, OffsetHook, Rule
    from jitprof.authoring.unwind.verify import VerifyError, verify
    from jitprof.authoring.virtual import VirtualFunction, virtual_function
    from jitprof.base.margins import Margins
    from jitprof.errors import JitprofError
    from jitprof.harness.benchmark import benchmark
    from jitprof.harness.result import Benchmark
    from jitprof.integrations.dask.client import profile_cluster
    from jitprof.loading.load import load
    from jitprof.model.profile import Allocations, Frame, Function, Profile, Stack
    from jitprof.profiling.lines import enable_lines
    from jitprof.profiling.memory.notes import note_alloc, note_free
    from jitprof.profiling.perf_export import PerfExport, export_to_perf
    from jitprof.profiling.profiler import Profiler
    from jitprof.profiling.sections import DumpSection, dump_section
    from jitprof.profiling.server import listen
    from jitprof.profiling.snapshot import dump_stack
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
    "authoring.c_api": ("get_include", "get_library"),
    "profiling.perf_export": ("PerfExport", "export_to_perf"),
    "authoring.registry": ("Region", "register_code"),
    "authoring.states": ("state",),
    "authoring.trampolines.handles": ("Trampoline", "trampoline"),
    "authoring.unwind.objects": ("register_object",),
    "authoring.unwind.rules": ("FRAME_POINTER", "Cfi", "OffsetHook", "Rule"),
    "authoring.unwind.verify": ("VerifyError", "verify"),
    "authoring.virtual": ("VirtualFunction", "virtual_function"),
    "base.margins": ("Margins",),
    "errors": ("JitprofError",),
    "harness.benchmark": ("benchmark",),
    "harness.result": ("Benchmark",),
    "integrations.dask.client": ("profile_cluster",),
    "integrations.ipython": ("load_ipython_extension",),
    "loading.load": ("load",),
    "model.profile": ("Allocations", "Frame", "Function", "Profile", "Stack"),
    "profiling.lines": ("enable_lines",),
    "profiling.memory.notes": ("note_alloc", "note_free"),
    "profiling.profiler": ("Profiler",),
    "profiling.sections": ("DumpSection", "dump_section"),
    "profiling.server": ("listen",),
    "profiling.snapshot": ("dump_stack",),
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


def _render(profile: "Profile", is_html: bool) -> str:
    from jitprof.reports.display import as_frame, as_text

    return as_frame(profile) if is_html else as_text(profile)


_display.as_html = lambda profile: _render(profile, is_html=True)
_display.as_text = lambda profile: _render(profile, is_html=False)
