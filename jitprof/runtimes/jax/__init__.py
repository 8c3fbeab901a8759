"""JAX on CPU, and its compiler XLA."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

RUNTIME = Runtime(
    "JAX",
    {
        FrameRole.ENTRY: [Frames(library=r"_?(lib)?jax_common\.(so|dylib|dll)$")],
        FrameRole.COMPILE_CALL: [
            Frames("trace_to_jaxpr$", file=r"jax/_src/interpreters/partial_eval\.py$"),
            Frames(
                r"(lower_sharding_computation|MeshComputation\.compile)$",
                file=r"jax/_src/interpreters/pxla\.py$",
            ),
            # XLA compiles on threads of its own, which have no Python frames.
            Frames(
                "llvm::orc::MaterializationTask::run|xla::(PjRtCpuClient::Compile"
                "|cpu::CpuCompiler::|cpu::ParallelFusionEmitter::CompileFusion"
                "|ifrt::PjRtLoadedExecutable::Create)",
                library_path="/jaxlib/",
            ),
        ],
        FrameRole.POOL_IDLE: [
            Frames("Eigen::ThreadPoolTempl<.*>::WaitForWork|xla::SlowOperationAlarm::AlarmLoop")
        ],
    },
    platform="Linux",
)
