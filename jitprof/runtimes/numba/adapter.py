"""Names, lines and parallel regions for the code that llvmlite's adapter registers."""

from functools import partial
from types import ModuleType

from jitprof import runtimes
from jitprof.errors import warn_on_failure
from jitprof.runtimes.llvmlite.binding import client
from jitprof.runtimes.numba import cache, compile_times, debug_info, modules, parallel
from jitprof.runtimes.numba.catalog import Catalog
from jitprof.runtimes.numba.compiler import CompilerWatcher
from jitprof.runtimes.numba.internals import MISMATCH


def install(module: ModuleType) -> None:
    catalog = Catalog()
    client.labeler, client.cache_module = catalog.label, "numba.core.codegen"
    watcher = CompilerWatcher(catalog)
    watcher.watch()
    watcher.find_earlier_work()
    with warn_on_failure(MISMATCH):
        # Code may get lines only once it is sure to stay out of the user's cache.
        cache.install(catalog)
        debug_info.install(catalog)
        runtimes.module_finders.append(partial(modules.for_recording, catalog))
    with warn_on_failure(MISMATCH):
        compile_times.install(catalog)
    with warn_on_failure(MISMATCH):
        parallel.install()
