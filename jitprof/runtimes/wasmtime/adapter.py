"""Following the code of modules and components, at the binding's calls of the C API."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from jitprof.core.hooks import After, Before, Patch, observe, require_functions, surrounded
from jitprof.runtimes.wasmtime.binary import DebugSections, debug_sections
from jitprof.runtimes.wasmtime.images import WARNING, LoadedImages

_COMPONENT_MAKERS = (
    "wasmtime_component_new",
    "wasmtime_component_deserialize",
    "wasmtime_component_deserialize_file",
)
# Each of these may drop the last reference to some code. A trap has one in its backtrace.
_RELEASERS = (
    "wasm_frame_delete",
    "wasm_frame_vec_delete",
    "wasm_trap_delete",
    "wasmtime_component_delete",
    "wasmtime_component_linker_delete",
    "wasmtime_error_delete",
    "wasmtime_instance_pre_delete",
    "wasmtime_linker_delete",
    "wasmtime_store_delete",
)


class _Binding:
    def __init__(self, ffi: Any, images: LoadedImages) -> None:
        self._images = images
        self._image_range = ffi.wasmtime_module_image_range
        hooks: dict[str, Before] = {
            "wasmtime_module_new": self._before_compiling,
            "wasmtime_module_deserialize": self._before_loading,
            "wasmtime_module_deserialize_file": self._before_loading,
            "wasmtime_module_delete": self._before_dropping_module,
        }
        # Older bindings lack some of these, and so have no use for them.
        present = vars(ffi).keys()
        hooks |= dict.fromkeys(present & _COMPONENT_MAKERS, self._before_component)
        hooks |= dict.fromkeys(present & _RELEASERS, lambda *_: self._after_release)
        require_functions(ffi, *hooks)
        for name, before in hooks.items():
            if name.endswith("_delete"):
                Patch(ffi, name, partial(_until_exit, before)).apply()
            else:
                observe(ffi, name, before, WARNING)

    def _before_compiling(self, engine: object, wasm: Any, size: int, made: Any) -> After:
        return self._adder(made, lambda: debug_sections(memoryview(wasm).cast("B")[:size]))

    def _before_loading(self, *arguments: Any) -> After:
        return self._adder(arguments[-1], lambda: None)

    def _adder(self, made: Any, read_debug: Callable[[], DebugSections | None]) -> After:
        def add(failure: object, error: BaseException | None) -> None:
            if not failure and error is None:
                self._images.add(self._start_of(made._obj), read_debug())

        return add

    def _before_component(self, *arguments: object) -> After:
        self._images.forget_freed()  # it may take a freed image's place, with an equal header
        return self._after_component

    def _after_component(self, failure: object, error: BaseException | None) -> None:
        if not failure:
            self._images.search()  # the C API does not say where a component's code is

    def _before_dropping_module(self, module: object) -> After:
        self._images.disown(self._start_of(module))
        return self._after_release

    def _after_release(self, result: object, error: BaseException | None) -> None:
        self._images.note_release()

    def _start_of(self, module: object) -> int:
        start, end = ctypes.c_void_p(), ctypes.c_void_p()
        self._image_range(module, ctypes.byref(start), ctypes.byref(end))
        return start.value or 0


def _until_exit(before: Before, plain: Callable[..., None]) -> Callable[..., None]:
    """Finalizers delete things even after Python has emptied jitprof's modules."""
    hooked, is_finalizing = surrounded(plain, before, WARNING), sys.is_finalizing

    def delete(pointer: object) -> None:
        (plain if is_finalizing() else hooked)(pointer)

    return delete


def install(module: ModuleType) -> LoadedImages:
    images = LoadedImages()
    _Binding(sys.modules["wasmtime._ffi"], images)
    return images
