"""The first code to run in a profiled interpreter: it restores the path and starts recording.

Only modules that are built in or already loaded may be imported here. Any other would take the
place of a module of the user's with the same name.
"""

import atexit
import marshal
import os
import sys


def _restore_path(python_path: str | None) -> None:
    folder = os.path.dirname(__file__)
    sys.path.remove(folder)
    sys.path_importer_cache.pop(folder, None)
    if python_path is None:
        del os.environ["PYTHONPATH"]
    else:
        os.environ["PYTHONPATH"] = python_path


def _import_jitprof_from(folder: str) -> None:
    """Import the launcher's own copy, which may not be the first on the path, or on it at all."""
    sys.path.insert(0, folder)
    __import__("jitprof")
    del sys.path[0]


def _forget_finders(keep: set[str]) -> None:
    for folder in sys.path_importer_cache.keys() - keep:
        del sys.path_importer_cache[folder]


def _import_users_sitecustomize() -> None:
    del sys.modules["sitecustomize"]
    # The user's own takes our place. If there is none, `site` expects the ImportError.
    __import__("sitecustomize")


def _start() -> None:
    if "_JITPROF_RUN" not in os.environ:  # A subinterpreter inherits our entry in PYTHONPATH.
        sys.path.remove(os.path.dirname(__file__))
        _import_users_sitecustomize()
        return
    handover = marshal.loads(bytes.fromhex(os.environ.pop("_JITPROF_RUN")))
    python_path, package_parent, settings = handover
    _restore_path(python_path)

    searched = set(sys.path_importer_cache)
    _import_jitprof_from(package_parent)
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
