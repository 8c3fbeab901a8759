"""Runs a program and saves its kernels' calls: `python -m THIS FILE RECORDING PROGRAM ARGS...`.

It is recorded too, unless RECORDING is empty.
"""

import atexit
import os
import pickle
import runpy
import sys
import time
from types import ModuleType, TracebackType
from typing import Any

from jitprof.base import command_line
from jitprof.core.hooks import ImportWatcher

_watchers: list[Any] = []


def _watch(runtime: str, module: ModuleType) -> None:
    """Numba is imported only by the program, which may first set its environment."""
    from jitprof.tuning.calls import Watcher

    _watchers.append(Watcher())


def _save(path: str, pid: int, began: float, folder: str) -> None:
    if os.getpid() == pid:
        subjects = [each for watcher in _watchers for each in watcher.subjects()]
        search_path = [os.path.join(folder, each) for each in sys.path]
        with open(path, "wb") as file:
            pickle.dump((subjects, time.monotonic() - began, search_path, dict(os.environ)), file)


def _show_error(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    """Without the frames that only start the program."""
    while trace and trace.tb_frame.f_code.co_filename in (__file__, "<frozen runpy>"):
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def _record(path: str, title: str) -> None:
    from jitprof.profiling.profiler import Profiler

    profiler = Profiler(path)
    profiler._title = title
    profiler.start()
    atexit.register(profiler.stop)  # before the calls are saved


def _main(path: str, recording: str, *words: str) -> None:
    _, program, arguments = command_line.split(list(words))
    atexit.register(_save, path, os.getpid(), time.monotonic(), os.getcwd())
    if recording:
        _record(recording, " ".join(program[:2] if program[0] == "-m" else program[:1]))
    sys.excepthook = _show_error
    imports = ImportWatcher(_watch)
    imports.await_modules({"numba": ["numba"]})
    imports.start()
    sys.argv = [program[0], *arguments]
    sys.path.insert(0, os.path.abspath(command_line.script_folder(program[0])))
    if program[0] == "-m":
        runpy.run_module(program[1], run_name="__main__", alter_sys=True)
    elif program[0] == "-c":
        sys.orig_argv = [sys.executable, *words]
        sys.modules["__main__"] = main = ModuleType("__main__")
        exec(compile(program[1], "<string>", "exec"), vars(main))
    else:
        runpy.run_path(os.path.abspath(program[0]), run_name="__main__")


if __name__ == "__main__":
    _main(*sys.argv[1:])
