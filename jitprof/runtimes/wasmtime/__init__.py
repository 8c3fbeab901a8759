"""wasmtime, through its Python binding."""

from jitprof.runtimes.table import BytecodeMap, FrameRole, Frames, Runtime
from jitprof.runtimes.wasmtime import address_map

RUNTIME = Runtime(
    "wasmtime",
    {
        FrameRole.ENTRY: [Frames(library=r"_?(lib)?wasmtime\.(so|dylib|dll)$")],
        FrameRole.POOL_IDLE: [Frames("<?rayon_core::sleep::Sleep>?::sleep")],
        FrameRole.ADAPTER_WRAPPER: [
            Frames(
                r"_until_exit\.<locals>\.",
                file=r"(^|/)jitprof/runtimes/wasmtime/(adapter|__init__)\.py$",
            )
        ],
    },
    platform="Linux x86-64",
    bytecode_map=BytecodeMap(address_map.SECTION, address_map.rows, address_size=4),
)
