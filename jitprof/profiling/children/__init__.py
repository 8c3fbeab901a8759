"""Following a program into its descendants. Each records itself, to a file of its own."""

import atexit
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from jitprof._native import lib
from jitprof.base import host
from jitprof.base.system import is_being_recorded
from jitprof.errors import JitprofError, warn_on_failure, warn_once
from jitprof.profiling import exits, packages, server
from jitprof.profiling.children.files import Files
from jitprof.profiling.children.handover import export_to_environment, patch_running_forkserver
from jitprof.profiling.finish import add_origins
from jitprof.profiling.process_info import working_directory
from jitprof.profiling.session import Session, Settings
from jitprof.recording.family import FAMILY_KEY, PATTERN_KEY, PROCESS_CPU_KEY
from jitprof.recording.info import append_info
from jitprof.runtimes import choices

_WARNING = "cannot record a child process"


class ChildSettings(NamedTuple):
    """What the root of a family passes to its descendants."""

    files: Files
    recording: Settings
    recompile: bool
    run_id: str
    listens: bool
    deadline: float | None
    """In seconds since the epoch."""
    lease: str | None
    """A folder that exists for as long as descendants are to begin recording."""
    packages: list[str]
    """Those that are being profiled in their ancestors."""

    def flat(self) -> tuple[object, ...]:
        """As plain tuples, which `marshal` takes and `join` reads."""
        return tuple(self.files), tuple(self.recording), *self[2:]

    def have_expired(self) -> bool:
        is_late = self.deadline is not None and time.time() >= self.deadline
        return is_late or (self.lease is not None and not os.path.isdir(self.lease))


class _state:
    settings: ChildSettings | None = None
    """For this process's children."""
    session: Session | None = None
    """Its recording as a descendant; the root's own is not here."""


class Family:
    """The root's side. Make it before `session` starts, and `follow` afterwards."""

    def __init__(self, session: Session, pieces: list[str], lease: str | None = None) -> None:
        folder = session.absolute_path.removesuffix(session.path)
        self.files = Files.beside(session.absolute_path, [folder + pieces[0], *pieces[1:]])
        self._session = session
        self._lease = lease
        session.info[FAMILY_KEY] = self.files.id
        if len(pieces) > 1:
            session.info[PATTERN_KEY] = os.path.basename("{pid}".join(pieces))

    def follow(self) -> None:
        """Have every Python descendant record itself, until the session stops."""
        session = self._session
        settings = ChildSettings(
            self.files,
            session.settings,
            choices.recompiles_cached,
            choices.run_id,
            server.is_listening(),
            None if session.seconds is None else time.time() + session.seconds,
            self._lease,
            packages.profiled_packages(working_directory()),
        )
        with_source, older = session.settings.source, self.files.existing_paths()
        finish = partial(self.files.finish_ended, with_source, exits.terminated, older)
        session.before_exit += [finish, self._add_origins]
        session.after_stop += [
            self._add_origins,
            finish,
            partial(setattr, _state, "settings", _state.settings),
            export_to_environment(settings.flat()),
            patch_running_forkserver(settings.flat()),
            exits.watch_kills(),
        ]
        _state.settings = settings

    def _add_origins(self) -> None:
        """A pool's workers may outlive the profile, and then their files are not ours to add to."""
        session = self._session
        if session.recording is not None:
            running = filter(is_being_recorded, self.files.of_descendants())
            with_source = session.settings.source
            session.recording += add_origins(session.absolute_path, running, with_source)

    def leave(self) -> None:
        """Stop recording in a forked child that reaches the end of its parent's `with` block."""
        if _state.settings and _state.settings.files.id == self.files.id:
            _leave_family()


def join(flat: tuple[Any, ...], is_in_environment: bool = False) -> None:
    """Record this process, which the root did not fork, and follow its children."""
    settings = ChildSettings(Files(*flat[0]), Settings(*flat[1]), *flat[2:])
    has_joined = _state.settings and _state.settings.files.id == settings.files.id
    if has_joined or settings.have_expired():
        return
    _end()
    packages.inherited = settings.packages
    own = packages.profiled_packages(working_directory())
    if not is_in_environment or own != settings.packages:
        settings = settings._replace(packages=own)
        export_to_environment(settings.flat())
    exits.watch_kills()
    choices.recompiles_cached, choices.run_id = settings.recompile, settings.run_id
    _state.settings = settings
    if settings.listens:
        with suppress(JitprofError):
            server.start_for_run(settings.recording.arguments, settings.recording.memory)
    _begin()


def _begin() -> None:
    settings = _state.settings
    if settings is None or settings.have_expired():
        return
    packages.inherited = settings.packages
    with warn_on_failure(_WARNING):
        seconds = None if settings.deadline is None else max(0, settings.deadline - time.time())
        path = None
        try:
            path = settings.files.claim()
            session = Session(path, settings.recording, seconds, is_child=True)
            session.info[FAMILY_KEY] = settings.files.id
            session.preempt = _suspend
            session.after_stop.append(partial(_finish_terminated, settings))
            session.start()
        except JitprofError as error:
            _remove(path)
            if not settings.have_expired():
                warn_once(f"{_WARNING}: {error}")
            return
        _state.session = session
        lib.jp_recorder_flush_soon()  # until then, the file lacks its family's id


def _finish_terminated(settings: ChildSettings) -> None:
    if exits.terminated:
        settings.files.finish_ended(settings.recording.source, exits.terminated, older=None)


def _end() -> None:
    session, _state.session = _state.session, None
    if session is None or not session.is_running:
        return
    with warn_on_failure("cannot finish a child process's recording"):
        try:
            session.stop()
        except JitprofError as error:
            if os.path.exists(session.path):  # if not, the root has removed it
                warn_once(str(error))
        if session.is_empty:
            _remove(session.path)
        elif session.recording is not None and os.path.exists(session.path):
            with suppress(JitprofError):
                append_info(session.path, PROCESS_CPU_KEY, str(time.process_time_ns()))
            session.note_exit()


def _leave_family() -> None:
    _state.settings = None
    _end()


def _remove(path: str | None) -> None:
    if path is not None:
        with suppress(OSError):
            os.unlink(path)


def _suspend() -> Callable[[], None]:
    _end()
    return _begin


def _end_if_idle() -> None:
    """A forkserver outlives the program, and from its first fork on does nothing else."""
    if _state.session and _state.settings and _state.settings.have_expired():
        _leave_family()
    elif host.forking_module() == "multiprocessing.forkserver":
        _end()


def _begin_after_fork() -> None:
    _state.session = None
    exits.terminated.clear()
    # `subprocess` runs these hooks only for a `preexec_fn`, on its way to an exec.
    if host.forking_module() != "subprocess":
        _begin()


# `session` has registered its own by now: these run after that in a child, and before it at exit.
host.register_at_fork(after_in_child=_begin_after_fork, after_in_parent=_end_if_idle)
atexit.register(_leave_family)
