"""Starting to record in a new interpreter that descends from a profiled one."""

import os
import sys

from jitprof.base.command_line import is_resource_tracker
from jitprof.base.shadowing import make_way
from jitprof.errors import warn_once


def start(orders: tuple[object, ...]) -> None:
    script = sys.argv[0]
    # It sleeps until the program has gone, and so would write its file after the summary.
    if is_resource_tracker(sys.orig_argv[1:]):
        return
    loaded_by_python = set(sys.modules)
    try:
        from jitprof.profiling.children import join

        join(orders, is_in_environment=True)
    except Exception as error:
        warn_once(f"cannot record a child process: {error!r}")
    if script in ("", "-", "-c", "-m"):
        folder = os.curdir
    else:
        folder = script if os.path.isdir(script) else os.path.dirname(os.path.realpath(script))
    make_way(sys.modules.keys() - loaded_by_python, folder)
