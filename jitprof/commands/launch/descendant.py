"""Starting to record in a new interpreter that descends from a profiled one."""

import sys

from jitprof.base.command_line import is_resource_tracker, script_folder, unload_shadowing_modules
from jitprof.errors import warn_once


def start(settings: tuple[object, ...], borrowed: dict[str, str]) -> None:
    """`settings` are a `ChildSettings`, flattened, and `borrowed` is for `borrow`.

    A failure is a warning.
    """
    # It sleeps until the program has gone, and so would write its file after the summary.
    if is_resource_tracker(sys.orig_argv[1:]):
        return
    loaded_by_python = set(sys.modules)
    try:
        from jitprof.profiling.borrowing import borrow

        borrow(borrowed)
        from jitprof.profiling.children import join

        join(settings, is_in_environment=True)
    except Exception as error:
        warn_once(f"cannot record a child process: {error!r}")
    unload_shadowing_modules(sys.modules.keys() - loaded_by_python, script_folder(sys.argv[0]))
