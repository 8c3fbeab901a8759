"""Fills the catalog from Numba's insides. It only reads, so Numba compiles and caches the same."""

import gc
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from jitprof.base.labels import Label
from jitprof.core.hooks import observe
from jitprof.errors import warn_on_failure
from jitprof.runtimes.numba import identity
from jitprof.runtimes.numba.catalog import Catalog, generated_body, label_of, part_of
from jitprof.runtimes.numba.internals import MISMATCH, core, is_numba_file, python_stack
from jitprof.runtimes.numba.signatures import signature_text
from jitprof.sources import capture

_HAS_STAR_ARGUMENT = 0x4  # CO_VARARGS

# The dispatchers of blocks that Numba cuts out of a function, by class.
_LIFTED_BLOCKS = {
    "LiftedLoop": "<lifted loop>",
    "LiftedWith": "<with block>",
    "ObjModeLiftedWith": "<objmode block>",
}


class CompilerWatcher:
    """Tells a catalog of each function that Numba compiles or loads."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._lifted_blocks: dict[int, str] = {}
        """What to call each block, by Numba's unique id for it."""
        self._loading: Label | None = None
        """The function being looked up in a cache. Numba's compiler lock allows only one."""

    def watch(self) -> None:
        """Learn of each symbol from now on, before its code is loaded."""
        for module, owner, method, observer in (
            ("dispatcher", "_DispatcherBase", "__init__", self._on_dispatcher),
            ("dispatcher", "Dispatcher", "recompile", identity.forget),
            ("lowering", "BaseLower", "lower", self._on_lowering),
            ("lowering", "BaseLower", "pre_lower", self._on_function),
            ("caching", "Cache", "load_overload", self._on_cache_lookup),
            ("caching", "CompileResultCacheImpl", "rebuild", self._on_cache_hit),
        ):
            with warn_on_failure(MISMATCH):
                observe(getattr(core(module), owner), method, observer, MISMATCH)

    def find_earlier_work(self) -> None:
        """Learn of what was compiled or loaded before `watch`."""
        if getattr(sys.modules["numba"].__spec__, "_initializing", False):
            return
        dispatchers = _class_family("numba.core.dispatcher", "_DispatcherBase")
        dispatchers += _class_family("numba.np.ufunc.ufuncbuilder", "UFuncDispatcher")
        callbacks = _class_family("numba.core.ccallback", "CFunc")
        # An instance refers to its class. Unlike gc.get_objects(), this holds on to little else.
        for found in gc.get_referrers(*dispatchers, *callbacks):
            with warn_on_failure(MISMATCH):
                if type(found) in dispatchers:
                    self._add_dispatcher(found)
                elif type(found) in callbacks:
                    self._add_callback(found)
        with warn_on_failure(MISMATCH):
            self._add_jitclass_getters()

    def _add_dispatcher(self, dispatcher: Any) -> None:
        # Another thread may be in the middle of making it.
        if hasattr(dispatcher, "py_func") and hasattr(dispatcher, "overloads"):
            self._on_dispatcher(dispatcher, None, dispatcher.py_func)
            for result in list(dispatcher.overloads.values()):
                block = _LIFTED_BLOCKS.get(type(dispatcher).__name__)
                self._describe(result.fndesc, dispatcher.py_func, block, dispatcher)

    def _add_callback(self, callback: Any) -> None:
        if wrapper := getattr(callback, "_wrapper_name", None):
            symbol, signature = wrapper.removeprefix("cfunc."), signature_text(callback._sig.args)
            self._catalog.add_symbol(symbol, label_of(callback._pyfunc, callback), signature)

    def _add_jitclass_getters(self) -> None:
        """Numba drops a getter's dispatcher. Its symbol lives on in its environment's name."""
        boxing = sys.modules.get("numba.experimental.jitclass.boxing")
        for instance_type, box in list(boxing._cache_specialized_box.items() if boxing else ()):
            for member in (*instance_type.struct, *instance_type.jit_props):
                closure = getattr(vars(box)[member].fget, "__self__", None)
                for kept in gc.get_referents(closure):
                    if name := getattr(kept, "env_name", None):
                        symbol = name.replace("08NumbaEnv", "", 1)
                        getter = _member_label(instance_type.class_type, member, "get")
                        self._catalog.add_method_entry(
                            symbol, getter, signature_text([instance_type])
                        )

    def _on_dispatcher(
        self, dispatcher: Any, arg_count: object, py_func: object, *_: object, **__: object
    ) -> None:
        if block := _LIFTED_BLOCKS.get(type(dispatcher).__name__):
            self._lifted_blocks[dispatcher.func_ir.func_id.unique_id] = block
            identity.add_lifted_block(dispatcher, dispatcher.func_ir.func_id.func)
        elif isinstance(py_func, FunctionType):
            self._catalog.add_function(py_func)

    def _on_lowering(self, lowerer: Any) -> None:
        descriptor, function = lowerer.fndesc, lowerer.func_ir.func_id.func
        if part := generated_body(descriptor.qualname):
            enclosing = next(active_lowerers(), None)
            symbol = enclosing.fndesc.mangled_name if enclosing else ""
            if owner := self._catalog.source_of(symbol):
                # The piece's own arguments are of Numba's choosing, and mean little to its author.
                signature = self._catalog.signature_of(symbol)
                self._catalog.add_symbol(descriptor.mangled_name, part_of(owner, part), signature)
        else:
            self._catalog.add_function(function)
            self._describe(descriptor, function, self._lifted_blocks.get(descriptor.uid))
            capture.remember_kernel(function, is_numba_file)

    def _on_function(self, lowerer: Any) -> None:
        """A generator's body has a symbol of its own."""
        symbol, creator = lowerer.builder.function.name, lowerer.fndesc.mangled_name
        if symbol != creator and (label := self._catalog.source_of(creator)):
            self._catalog.add_symbol(symbol, label, self._catalog.signature_of(creator))

    def _on_cache_lookup(self, cache: Any, *_: object, **__: object) -> None:
        self._loading = None
        self._loading = label_of(cache._py_func)
        capture.remember_kernel(cache._py_func, is_numba_file)

    def _on_cache_hit(self, cache: object, target_context: object, payload: Any) -> None:
        if self._loading:
            descriptor = payload[1]
            self._catalog.add_symbol(
                descriptor.mangled_name, self._loading, signature_text(descriptor.argtypes)
            )

    def _describe(
        self, descriptor: Any, function: FunctionType, block: str | None, owner: Any = None
    ) -> None:
        arguments = list(descriptor.argtypes)
        if method := _jitclass_method_called_by(function, arguments):
            if function.__code__.co_flags & _HAS_STAR_ARGUMENT:
                arguments += arguments.pop()  # The entry passes these on one by one.
            signature = signature_text(arguments)
            self._catalog.add_method_entry(descriptor.mangled_name, method, signature)
        else:
            label, signature = label_of(function, owner), signature_text(arguments)
            self._catalog.add_symbol(
                descriptor.mangled_name, part_of(label, block) if block else label, signature
            )


def _class_family(module: str, name: str) -> list[type]:
    """A class and all that derive from it; nothing if the program has not imported it."""
    family = [getattr(sys.modules[module], name)] if module in sys.modules else []
    for member in family:
        family += member.__subclasses__()
    return family


def active_lowerers() -> Iterator[Any]:
    """The lowerers on this thread's stack, innermost first."""
    lower_block = core("lowering").BaseLower.lower_block.__code__
    return (frame.f_locals["self"] for _, frame in python_stack() if frame.f_code is lower_block)


def _jitclass_method_called_by(function: FunctionType, argument_types: Any) -> Label | None:
    """The member of a jitclass that `function` serves, if Numba wrote it for Python's use."""
    code = function.__code__
    if code.co_names == ("__numba_cls_",):
        return _member_label(function.__globals__["__numba_cls_"].class_type, "__init__", "get")
    if code.co_varnames[:1] != ("__numba_self_",):
        return None
    (member,) = code.co_names
    access = "set" if code.co_name == "mutator" else "get"
    return _member_label(argument_types[0].class_type, member, access)


def _member_label(jitclass: Any, member: str, access: str) -> Label:
    if member in jitclass.jit_props:
        method = jitclass.jit_props[member][access]
    else:
        method = jitclass.jit_methods.get(member) or jitclass.jit_static_methods.get(member)
    if method:
        return label_of(method.py_func, method)
    return Label(f"{jitclass.class_name}.{member}")
