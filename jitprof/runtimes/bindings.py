"""The call glue that Cython, pybind11 and nanobind put into each extension module."""

from jitprof.runtimes.table import FrameRole, Frames, Runtime

_GLUE = r"__Pyx_|__pyx_FusedFunction_|pybind11::cpp_function::|nanobind::detail::nb_"

RUNTIME = Runtime("bindings", {FrameRole.FORWARDING: [Frames(_GLUE, kind="native")]})
