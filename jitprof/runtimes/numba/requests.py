"""Who is looking something up in a cache, and how they would compile it on a miss.

Every kind of function asks its cache first, even if that is the null cache. The caller is found on
the stack because most of their modules are imported only after the adapter is installed.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from jitprof.base.labels import Label
from jitprof.runtimes.numba.catalog import label_of
from jitprof.runtimes.numba.internals import core, python_stack
from jitprof.runtimes.numba.signatures import signature_text


class Request(NamedTuple):
    """One look-up in a cache."""

    function: Any
    argument_types: tuple[Any, ...]
    compile: Callable[[], Any]
    """Makes what the cache would hold, without counting a miss."""
    kernel: Any = None
    """The `CompileResult` of a gufunc's kernel, if what is asked for is the loop around it."""
    dispatcher: Any = None
    """The caller, if it is a plain dispatcher."""
    is_for_ufunc: bool = False

    def label(self) -> Label:
        """The function's, with the signature that is asked for."""
        return label_of(self.function)._replace(signature=signature_text(self.argument_types))


def current_request() -> Request | None:
    """The look-up that a cache's hook is in. None unless one of Numba's CPU compilers made it."""
    for module, frame in python_stack():
        if not module.startswith("jitprof.") and module != "numba.core.caching":
            reader = _READERS.get((module, frame.f_code.co_qualname))
            return reader(frame.f_locals) if reader else None
    return None


def _of_dispatcher(variables: dict[str, Any]) -> Request:
    dispatcher, args, result = variables["self"], variables["args"], variables["return_type"]
    build = functools.partial(dispatcher._compiler._compile_core, args, result)
    return Request(dispatcher.py_func, tuple(args), build, dispatcher=dispatcher)


def _of_callback(variables: dict[str, Any]) -> Request:
    callback = variables["self"]
    return Request(callback._pyfunc, callback._sig.args, callback._compile_uncached)


def _of_ufunc_kernel(variables: dict[str, Any]) -> Request:
    function = variables["self"].py_func
    args, result = core("sigutils").normalize_signature(variables["sig"])
    contexts = variables["typingctx"], variables["targetctx"]
    arguments = *contexts, function, args, result, variables["flags"], variables["locals"]
    build = functools.partial(core("compiler").compile_extra, *arguments)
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
