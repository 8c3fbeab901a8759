"""How the settings reach descendants that are not forked from this process."""

import marshal
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from jitprof.base.host import PACKAGE_FOLDER
from jitprof.core.hooks import Patch
from jitprof.profiling.borrowing import borrowed
from jitprof.profiling.exits import Undo

_VARIABLE = "_JITPROF_CHILDREN"
_PACKAGE_PARENT = os.path.dirname(PACKAGE_FOLDER)
_SITE_FOLDER = os.path.join(PACKAGE_FOLDER, "commands", "launch", "child_site")

_JOIN = """
import sys
sys.path.insert(0, package_parent)
import jitprof
del sys.path[0]
from jitprof.profiling.children import join
join(settings)
"""


def export_to_environment(settings: tuple[Any, ...]) -> Undo:
    """Set the variables that commands/launch/child_site/sitecustomize.py reads."""
    handover = marshal.dumps((sys.version, sys.prefix, _PACKAGE_PARENT, borrowed, settings))
    before = {name: os.environ.get(name) for name in (_VARIABLE, "PYTHONPATH")}
    python_path = os.pathsep.join(filter(None, [_SITE_FOLDER, before["PYTHONPATH"]]))
    os.environ[_VARIABLE] = f"{sys.hexversion}:{handover.hex()}"
    os.environ["PYTHONPATH"] = python_path

    def undo() -> None:
        now = os.environ.get("PYTHONPATH")
        if now != python_path:  # the program's own changes stay
            folders = [] if now is None else now.split(os.pathsep)
            if _SITE_FOLDER in folders:
                folders.remove(_SITE_FOLDER)
            before["PYTHONPATH"] = os.pathsep.join(folders) if folders else None
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    return undo


class _JoinWhenUnpickled:
    def __init__(self, settings: tuple[object, ...]) -> None:
        self._names = {"package_parent": _PACKAGE_PARENT, "settings": settings}

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (_JOIN, self._names)


def patch_running_forkserver(settings: tuple[object, ...]) -> Undo:
    """A running forkserver has an old environment, so send the settings to each child of it."""
    spawn: Any = sys.modules.get("multiprocessing.spawn")
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    if not (hasattr(spawn, "get_preparation_data") and getattr(server, "_forkserver_pid", None)):
        return lambda: None

    def wrap(original: Callable[..., dict[str, object]]) -> Callable[..., dict[str, object]]:
        @wraps(original)
        def with_settings(*arguments: object) -> dict[str, object]:
            data = original(*arguments)
            if sys._getframe(1).f_globals.get("__name__") == "multiprocessing.popen_forkserver":
                data["jitprof"] = _JoinWhenUnpickled(settings)
            return data

        return with_settings

    return Patch(spawn, "get_preparation_data", wrap).apply().undo
