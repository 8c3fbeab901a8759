"""The text that another process's main thread runs, at any point of its program.

The client appends a call of `main`. It must print nothing and raise nothing, and the process may
have no jitprof on its path.
"""

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

FAILURE = b"\n# failed: "
WANTS_MEMORY = b"\n# track memory"


class _Finder:
    """Finds jitprof for this thread alone. Other threads would notice a change of `sys.path`."""

    is_loading_jitprof = True

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders
        self._thread = _thread.get_ident()
        self.found: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if _thread.get_ident() != self._thread:
            return None
        self.found.add(name)
        files = sys.modules["_frozen_importlib_external"].PathFinder
        if name == "jitprof":
            return files.find_spec(name, [self._folders[name]])
        if name in self._folders:  # the program's cffi works only with its own backend
            return files.find_spec(name, [*sys.path, self._folders[name]])
        if name in sys.stdlib_module_names and name not in sys.builtin_module_names:
            return files.find_spec(name, _standard_folders())  # not the program's own types.py
        return None


def _standard_folders() -> list[str]:
    standard = os.path.join(os.sep, sys.platlibdir, "python3")
    return [each for each in sys.path if standard in each and not each.endswith("-packages")]


def main(script: str, folders: dict[str, str]) -> None:
    """Start the listener. A failure is appended to the file `script`, for the client to read."""
    try:
        _load(script, folders)
    except BaseException as error:
        try:
            with open(script, "r+b") as file:
                os.unlink(script)  # first, so that the next client makes a new one
                file.seek(0, os.SEEK_END)
                file.write(FAILURE + ascii(f"{type(error).__name__}: {error}")[1:-1].encode())
        except OSError:
            pass
        if isinstance(error, KeyboardInterrupt):  # it was meant for the program
            _thread.start_new_thread(_thread.interrupt_main, ())


def _load(script: str, folders: dict[str, str]) -> None:
    # A second call can come in the middle of the first one's imports, which will serve for both.
    if any("is_loading_jitprof" in vars(type(each)) for each in sys.meta_path):
        return
    if _remove_if_unlocked(script, lambda: None):
        return
    finder = _Finder(folders)
    sys.meta_path.insert(0, finder)  # type: ignore[arg-type]
    try:
        from jitprof.base.command_line import unload_shadowing_modules
        from jitprof.live.injection import listener

        listener.start(script, _remove_if_unlocked, WANTS_MEMORY)
        unload_shadowing_modules(finder.found & sys.modules.keys(), sys.path[0] if sys.path else "")
    finally:
        sys.meta_path.remove(finder)  # type: ignore[arg-type]


def _remove_if_unlocked(script: str, before_removal: "Callable[[], None]") -> bool:
    """Remove the script unless a client holds its lock. New clients wait meanwhile."""
    import fcntl

    with open(script, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        before_removal()
        os.unlink(script)
    return True
