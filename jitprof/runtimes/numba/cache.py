"""Keeping code that has lines apart from the user's cache.

The profiled program must run the code that a plain run would. So an entry of ours stands in for one
particular entry of the user's, and only if it is the same program. Where the user has none, ours
stands in for the one that a plain run would have saved, and only until this run ends.
"""

import contextlib
import os
import weakref
from collections.abc import Callable
from typing import Any

from jitprof import runtimes
from jitprof.core.hooks import observe, replace, require_functions
from jitprof.errors import is_from_signal_handler, warn_on_failure, warn_once
from jitprof.recording.modules import Module
from jitprof.runtimes.numba import debug_info, modules, recompile
from jitprof.runtimes.numba.cache_entries import Slot, digest, object_code, our_file, unpickled
from jitprof.runtimes.numba.catalog import Catalog, label_of
from jitprof.runtimes.numba.fingerprint import is_same_program
from jitprof.runtimes.numba.internals import MISMATCH, core
from jitprof.runtimes.numba.requests import Request, current_request
from jitprof.sources import capture

_RELIED_ON = {
    "Cache": ("_index_key", "_load_overload", "_save_overload", "flush"),
    "IndexDataCacheFile": ("load", "save", "flush", "_load_index", "_data_path", "_dump"),
    "CacheImpl": ("reduce", "rebuild", "check_cachable"),
}


def install(catalog: Catalog) -> None:
    """Take over loading and saving. Raises, with no cache patched, if Numba differs."""
    caching = core("caching")
    for owner, names in _RELIED_ON.items():
        require_functions(getattr(caching, owner), *names)
    recompile.install()
    hooks = _CacheHooks(catalog)
    replace(caching.Cache, "_load_overload", hooks.load)
    replace(caching.Cache, "_save_overload", hooks.save)
    observe(caching.Cache, "flush", _flush_ours, MISMATCH)


class _CacheHooks:
    """Stands between every cache and its files. Numba's compiler lock guards it."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._ours: weakref.WeakKeyDictionary[Any, bytes] = weakref.WeakKeyDictionary()
        """The digest of each library that is in an entry of ours."""
        self._has_skipped_recompile = False

    def load(self, load_users: Callable[..., Any], cache: Any, sig: Any, context: Any) -> Any:
        with warn_on_failure(MISMATCH):
            recompile.on_look_up()
        if cache._enabled and (runtimes.wants_lines() or self._ours):
            kernel = None
            with warn_on_failure(MISMATCH):
                request = current_request()
                kernel = self._kernel_of(request)
                if (found := self._load_ours(cache, sig, context, request, kernel)) is not None:
                    return found
            # A gufunc's loop is named after its kernel, so the user's does not fit ours.
            if kernel:
                return None
        return load_users(cache, sig, context)

    def save(self, save_users: Callable[..., None], cache: Any, sig: Any, data: Any) -> None:
        if recompile.is_under_way():  # A plain run would not have compiled this callee.
            return
        library = _library_of(data)
        is_ours, kernel = True, None
        with warn_on_failure(MISMATCH):
            kernel = self._kernel_of(current_request()) if self._ours else None
            is_ours = bool(kernel) or debug_info.has_our_lines(library)
        if not is_ours:
            save_users(cache, sig, data)
        # These warn and raise as they would in a plain run.
        elif cache._enabled and cache._impl.check_cachable(data):
            cache._impl.locator.ensure_cache_path()
            key = cache._index_key(sig, data.codegen)
            payload = cache._impl.reduce(data)
            with warn_on_failure(MISMATCH):
                self._ours[library] = digest(object_code(payload))
                Slot(cache, key, kernel).save(library, payload, not self._has_skipped_recompile)

    def _kernel_of(self, request: Request | None) -> bytes | None:
        return self._ours.get(request.kernel.library) if request and request.kernel else None

    def _load_ours(
        self, cache: Any, sig: Any, context: Any, request: Request | None, kernel: bytes | None
    ) -> Any:
        """Our entry, made now if need be. None leaves it to Numba."""
        if request and request.kernel and not kernel:
            return None
        try:
            slot = Slot(cache, cache._index_key(sig, context.codegen()), kernel)
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            return None  # Numba will hit the same bad index or closure, and say so itself.
        if slot.users_entry and not kernel and not _may_stand_in(slot.users_entry):
            return None
        may_recompile = runtimes.choices.recompiles_cached and bool(slot.users_entry)
        entry = slot.load()
        if entry and (entry.has_all_lines or not may_recompile):
            if isinstance(entry.payload, str):
                warn_once(entry.payload)
                return None
            payload = unpickled(entry.payload)
            loaded = cache._impl.rebuild(context, payload)
            self._ours[_library_of(loaded)] = digest(object_code(payload))
            self._has_skipped_recompile |= not entry.has_all_lines
            modules.known.update((x.symbols[0], x) for x in map(Module._make, entry.modules))
            for file in entry.sources:  # Callees that are inlined have no code to name these.
                capture.remember(file)
            return loaded
        if slot.users_entry and request and (may_recompile or kernel):
            users = unpickled(slot.users_entry)
            result = self.recompile_for_lines(cache, slot, request, users)
            if not isinstance(result, str):
                return result
            if kernel:
                return None
            warn_once(result)
            return self._rebuild(request, context, users)
        self._has_skipped_recompile |= bool(slot.users_entry)
        return None

    def recompile_for_lines(self, cache: Any, slot: Slot, request: Request, users: Any) -> Any:
        """The user's code with lines, or else text that says why there is none.

        The table in __init__.py knows jitprof's own compiles by this method's name.
        """
        with recompile.own_compile(request):
            try:
                result = request.compile()
            except recompile.IrreversibleError as error:
                return slot.refuse(
                    f"{request.function.__qualname__} has no lines, since compiling it again would "
                    f"add a loop to the ufunc {error}. Give that its signatures to get them."
                )
            except Exception as error:
                if is_from_signal_handler(error):
                    raise
                return _out_of_date(cache)
            if not cache._impl.check_cachable(result):
                return _out_of_date(cache)
            library, payload = _library_of(result), cache._impl.reduce(result)
            if getattr(result, "objectmode", False) and request.function.__closure__:
                return slot.refuse(
                    f"{request.function.__qualname__} has no lines, since its cached code has "
                    "copies of its closure's objects."
                )
            # A gufunc's loop is determined by its kernel, which has been compared already.
            if not (request.kernel or _is_same_function(payload, users)):
                return slot.refuse(_out_of_date(cache), library)
            slot.save(library, payload, not self._has_skipped_recompile)
        self._ours[library] = digest(object_code(payload))
        return result

    def _rebuild(self, request: Request, context: Any, payload: Any) -> Any:
        """Numba's own load would now be taken for that of the last callee that was looked up."""
        symbol = payload[1].mangled_name
        self._catalog.add_symbol(symbol, label_of(request.function), request.label().signature)
        return core("compiler").CompileResult._rebuild(context, *payload)


def _may_stand_in(users_entry: bytes) -> bool:
    """Not if a whole class or function is pickled in it, as for an `objmode` block.

    That cannot be compared, and loading it makes a copy where a compile would use the original.
    """
    return runtimes.wants_lines() and b"numba.cloudpickle" not in users_entry


def _is_same_function(ours: Any, users: Any) -> bool:
    """Of two payloads that Numba would save."""
    _, _, _, signature, is_object_mode, *_ = ours
    _, _, _, cached_signature, was_object_mode, *_ = users
    if (signature.return_type, is_object_mode) != (cached_signature.return_type, was_object_mode):
        return False
    # Object mode looks its globals up as it runs, and gives different code at each compile.
    return is_object_mode or is_same_program(object_code(ours), object_code(users))


def _library_of(cached: Any) -> Any:
    return getattr(cached, "library", cached)


def _flush_ours(cache: Any) -> None:
    with contextlib.suppress(OSError):
        os.unlink(our_file(cache)._index_path)


def _out_of_date(cache: Any) -> str:
    return (
        f"{cache._py_func.__qualname__} now compiles to other code than Numba's cache holds: has a "
        "global or a callee changed? The cached code runs, as it would without jitprof, and has "
        f"no lines. To renew it, delete {cache._cache_file._index_path}"
    )
