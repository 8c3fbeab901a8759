"""A sampling profiler that sees through JIT-compiled code.

The names in `__all__` are the whole public interface; every submodule is private.

PYTEST_DONT_REWRITE: without this word, pytest warns when `jitprof run` has imported us before it.
"""

# A module is imported at the first use of one of its names. `__init__.pyi` is generated from this.
_PUBLIC = {
    "jitprof.authoring.c_api": ("get_include", "get_library"),
    "jitprof.authoring.registry": ("Region", "register_code"),
    "jitprof.authoring.states": ("state",),
    "jitprof.authoring.trampolines.handles": ("Trampoline", "trampoline"),
    "jitprof.authoring.unwind.objects": ("register_object",),
    "jitprof.authoring.unwind.rules": ("FRAME_POINTER", "Cfi", "OffsetHook", "Rule"),
    "jitprof.authoring.unwind.verify": ("VerifyError", "verify"),
    "jitprof.authoring.virtual": ("VirtualFunction", "virtual_function"),
    "jitprof.base": ("__version__",),
    "jitprof.base.margins": ("Margins",),
    "jitprof.errors": ("JitprofError",),
    "jitprof.harness.benchmark": ("benchmark",),
    "jitprof.harness.result": ("Benchmark",),
    "jitprof.integrations.dask.client": ("profile_cluster",),
    "jitprof.integrations.ipython": ("load_ipython_extension",),
    "jitprof.loading.load": ("load",),
    "jitprof.model.profile": ("Function", "Profile"),
    "jitprof.model.stacks": ("Allocations", "Frame", "Stack"),
    "jitprof.profiling.lines": ("enable_lines",),
    "jitprof.profiling.memory.notes": ("note_alloc", "note_free"),
    "jitprof.profiling.perf_export": ("PerfExport", "export_to_perf"),
    "jitprof.profiling.profiler": ("Profiler",),
    "jitprof.profiling.sections": ("DumpSection", "dump_section"),
    "jitprof.profiling.server": ("listen",),
    "jitprof.profiling.snapshot": ("dump_stack",),
    "jitprof.tuning.api": ("tune",),
    "jitprof.tuning.result": ("Trial", "Tuning"),
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = sorted(_MODULES.keys() - {"__version__", "load_ipython_extension"})


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'jitprof' has no attribute {name!r}")
    from jitprof.base import display

    display.as_html, display.as_text = _as_html, _as_text
    globals()[name] = value = getattr(__import__(_MODULES[name], fromlist=[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def _as_html(profile: object) -> str:
    from jitprof.reports.display import as_frame

    return as_frame(profile)


def _as_text(profile: object) -> str:
    from jitprof.reports.display import as_text

    return as_text(profile)
