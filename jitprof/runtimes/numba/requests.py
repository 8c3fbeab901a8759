"""Who is looking something up in a cache, and how they would compile it on a miss.

Every kind of function asks its cache first, even if that is the null cache. The asker is found on
the stack because most of their modules are imported only after the adapter is installed.
"""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from jitprof.base.labels import Label
from jitprof.core.hooks import is_own_frame
from jitprof.runtimes.numba.catalog import label_of
from jitprof.runtimes.numba.signatures import signature_text


class Request(NamedTuple):
    function: Any
    argument_types: tuple[Any, ...]
    compile: Callable[[], Any]
    """Makes what the cache would hold, without counting a miss."""
    kernel: Any = None
    """The `CompileResult` of a gufunc's kernel, if what is asked for is the loop around it."""
    dispatcher: Any = None
    """The asker, if it is a plain dispatcher."""
    is_for_ufunc: bool = False

    def label(self) -> Label:
        return label_of(self.function)._replace(signature=signature_text(self.argument_types))


def current_request() -> Request | None:
    """From within a hook on a cache. None if the asker is not one of Numba's CPU compilers."""
    frame: FrameType | None = sys._getframe()
    while frame and (
        is_own_frame(frame) or frame.f_globals.get("__name__") == "numba.core.caching"
    ):
        frame = frame.f_back
    if frame is None:
        return None
    reader = _READERS.get((frame.f_globals.get("__name__", ""), frame.f_code.co_qualname))
    return reader(frame.f_locals) if reader else None


def _of_dispatcher(variables: dict[str, Any]) -> Request:
    dispatcher, args, result = variables["self"], variables["args"], variables["return_type"]
    build = functools.partial(dispatcher._compiler._compile_core, args, result)
    return Request(dispatcher.py_func, tuple(args), build, dispatcher=dispatcher)


def _of_callback(variables: dict[str, Any]) -> Request:
    callback = variables["self"]
    return Request(callback._pyfunc, callback._sig.args, callback._compile_uncached)


def _of_ufunc_kernel(variables: dict[str, Any]) -> Request:
    function = variables["self"].py_func
    args, result = sys.modules["numba.core.sigutils"].normalize_signature(variables["sig"])
    contexts = variables["typingctx"], variables["targetctx"]
    arguments = *contexts, function, args, result, variables["flags"], variables["locals"]
    build = functools.partial(sys.modules["numba.core.compiler"].compile_extra, *arguments)
    return Request(function, tuple(args), build, is_for_ufunc=True)


def _of_gufunc_loop(variables: dict[str, Any]) -> Request:
    wrapper, name = variables["self"], variables["wrapper_name"]

    def build() -> Any:
        library = wrapper.context.codegen().create_library(str(wrapper))
        library.enable_object_caching()
        wrapper._build_wrapper(library, name)
        return library

    return Request(wrapper.py_func, wrapper.cres.signature.args, build, wrapper.cres)


_READERS = {
    ("numba.core.dispatcher", "Dispatcher.compile"): _of_dispatcher,
    ("numba.core.ccallback", "CFunc.compile"): _of_callback,
    ("numba.np.ufunc.ufuncbuilder", "UFuncDispatcher._compile_core"): _of_ufunc_kernel,
    ("numba.np.ufunc.wrappers", "_GufuncWrapper._compile_wrapper"): _of_gufunc_loop,
}
