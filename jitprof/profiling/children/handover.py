"""How word of a recording reaches the Pythons that are not forked from this one."""

import marshal
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from jitprof.base.host import PACKAGE_FOLDER
from jitprof.core.hooks import Patch

Undo = Callable[[], None]

_VARIABLE = "_JITPROF_CHILDREN"
_PACKAGE_PARENT = os.path.dirname(PACKAGE_FOLDER)
_SITE_FOLDER = os.path.join(PACKAGE_FOLDER, "commands", "launch", "child_site")

_JOIN = """
import sys
sys.path.insert(0, package_parent)
import jitprof
del sys.path[0]
from jitprof.profiling.children import join
join(orders)
"""


def tell_new_interpreters(orders: tuple[Any, ...]) -> Undo:
    """Through the environment; commands/launch/child_site/sitecustomize.py is the other end."""
    handover = marshal.dumps((sys.version, sys.prefix, _PACKAGE_PARENT, orders))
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


class _Invitation:
    """Whoever unpickles this starts recording."""

    def __init__(self, orders: tuple[object, ...]) -> None:
        self._names = {"package_parent": _PACKAGE_PARENT, "orders": orders}

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (_JOIN, self._names)


def tell_older_forkserver(orders: tuple[object, ...]) -> Undo:
    """One that is running already has an old environment, so each of its children is told."""
    spawn: Any = sys.modules.get("multiprocessing.spawn")
    server = getattr(sys.modules.get("multiprocessing.forkserver"), "_forkserver", None)
    if not (hasattr(spawn, "get_preparation_data") and getattr(server, "_forkserver_pid", None)):
        return lambda: None

    def wrap(original: Callable[..., dict[str, object]]) -> Callable[..., dict[str, object]]:
        @wraps(original)
        def with_invitation(*arguments: object) -> dict[str, object]:
            data = original(*arguments)
            if sys._getframe(1).f_globals.get("__name__") == "multiprocessing.popen_forkserver":
                data["jitprof"] = _Invitation(orders)
            return data

        return with_invitation

    return Patch(spawn, "get_preparation_data", wrap).apply().undo
