"""Numba: Python's names for the code that the llvmlite adapter registers."""

from jitprof.runtimes import llvmlite
from jitprof.runtimes.numba.catalog import Catalog
from jitprof.runtimes.numba.compiler import CompilerWatcher


def install() -> None:
    catalog = Catalog()
    llvmlite.set_labeler(catalog.label)
    watcher = CompilerWatcher(catalog)
    watcher.watch()
    watcher.recall_earlier_work()
