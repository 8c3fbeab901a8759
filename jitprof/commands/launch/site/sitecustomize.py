"""The first code to run in a profiled interpreter: it restores the path and starts recording.

Only modules that are built in or already loaded may be imported here. Any other would take the
place of a module of the user's with the same name.
"""

import atexit
import marshal
import os
import sys


def _forget_finders(keep: set[str]) -> None:
    for folder in sys.path_importer_cache.keys() - keep:
        del sys.path_importer_cache[folder]


def _import_users_sitecustomize() -> None:
    del sys.modules["sitecustomize"]
    # The user's own takes our place. If there is none, `site` expects the ImportError.
    __import__("sitecustomize")


def _start() -> None:
    sys.path.remove(os.path.dirname(__file__))
    sys.path_importer_cache.pop(os.path.dirname(__file__), None)
    if "_JITPROF_RUN" not in os.environ:  # A subinterpreter inherits our entry in PYTHONPATH.
        _import_users_sitecustomize()
        return
    handover = marshal.loads(bytes.fromhex(os.environ.pop("_JITPROF_RUN")))
    variables, package_parent, settings = handover
    for name, value in variables.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value

    searched = set(sys.path_importer_cache)
    # The launcher's own copy may not be the first on the path, or on it at all.
    sys.path.insert(0, package_parent)
    __import__("jitprof")
    del sys.path[0]
    from jitprof.commands.launch.supervisor import Supervisor

    _forget_finders(keep=searched)
    supervisor = Supervisor(settings)
    atexit.register(supervisor.finish)  # The first to be registered is the last to run.

    try:
        _import_users_sitecustomize()
    finally:
        searched = set(sys.path_importer_cache)
        supervisor.start()
        _forget_finders(keep=searched)


_start()
