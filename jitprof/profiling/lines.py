"""Asking for source lines ahead of a profile."""

from jitprof import runtimes


def enable_lines(recompile: bool = True) -> None:
    """Give source lines to all that Numba compiles from now on, for profiles that start later.

    Its machine code stays the same. With `recompile`, a function that is only in Numba's own cache
    is compiled once more, into a cache of jitprof's.
    """
    runtimes.choices.recompiles_cached = bool(recompile)
    runtimes.attach("lines")
