"""Describes the extension module `jitprof._native` to cffi. setup.py adds sources and flags."""

import re
from pathlib import Path

from cffi import FFI

HEADERS = sorted(map(str, Path("native").rglob("*.h")))

BOUND_HEADERS = [
    "include/jitprof.h",
    "base/errors.h",
    "os/os.h",
    "registry/region.h",
    "registry/generated_code.h",
    "verify/verify.h",
    "sampling/guest.h",
    "sampling/sampler.h",
    "recorder/heap_sink.h",
    "recorder/recorder.h",
    "recorder/worker.h",
    "live/control.h",
    "live/sections.h",
    "live/streams.h",
    "api/binding.h",
    "runtimes/cpython/module.h",
    "runtimes/gdb_jit/gdb_jit.h",
    "runtimes/luajit/luajit.h",
    "runtimes/numba/containers.h",
    "runtimes/numba/parallel_for.h",
    "runtimes/perf_files/perf_files.h",
]

_NOT_FOR_CFFI = re.compile(
    r"^/\* Private from here on(?s:.*)|^#ifdef __cplusplus\n.*|^#.*|\b(JP_EXPORT|JITPROF_API)\b",
    re.MULTILINE,
)


def declarations(header: str) -> str:
    return _NOT_FOR_CFFI.sub("", Path("native", header).read_text("utf-8"))


builder = FFI()
builder.cdef("".join(map(declarations, BOUND_HEADERS)))
builder.set_source(
    "jitprof._native",
    "".join(f'#include "{header}"\n' for header in BOUND_HEADERS),
    depends=HEADERS,
    include_dirs=["native"],
    libraries=["jitprof"],
    # The module reads the interpreter's own structures, so it fits one version only.
    py_limited_api=False,
    define_macros=[("_CFFI_NO_LIMITED_API", None)],
)
