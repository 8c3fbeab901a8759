"""Names, lines and launches for the code that the llvmlite adapter registers."""

from types import ModuleType

from jitprof.errors import warn_on_failure
from jitprof.runtimes.llvmlite import jit_list as llvmlite
from jitprof.runtimes.numba import cache, compile_times, debug_info, parallel
from jitprof.runtimes.numba.catalog import Catalog
from jitprof.runtimes.numba.compiler import CompilerWatcher
from jitprof.runtimes.numba.internals import SURPRISE


def install(module: ModuleType) -> None:
    catalog = Catalog()
    llvmlite.set_labeler(catalog.label)
    watcher = CompilerWatcher(catalog)
    watcher.watch()
    watcher.recall_earlier_work()
    with warn_on_failure(SURPRISE):
        # Code may get lines only once it is sure to stay out of the user's cache.
        cache.install(catalog)
        debug_info.install(catalog)
    with warn_on_failure(SURPRISE):
        compile_times.install(catalog)
    with warn_on_failure(SURPRISE):
        parallel.install()
