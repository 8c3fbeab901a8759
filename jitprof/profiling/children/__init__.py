"""Following a program into its descendants. Each records itself, to a file of its own."""

import atexit
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from jitprof._native import lib
from jitprof.base import host
from jitprof.base.system import is_being_recorded
from jitprof.errors import JitprofError, warn_on_failure, warn_once
from jitprof.profiling import exits, server
from jitprof.profiling.children.files import Files
from jitprof.profiling.children.handover import tell_new_interpreters, tell_older_forkserver
from jitprof.profiling.finish import add_origins
from jitprof.profiling.session import Session
from jitprof.recording.family import FAMILY_KEY, PATTERN_KEY, PROCESS_CPU_KEY
from jitprof.recording.info import append_info
from jitprof.runtimes import choices

_LOSS = "cannot record a child process"


class Orders(NamedTuple):
    """What the root hands down."""

    files: Files
    rate: int
    mode: str
    source: bool
    recompile: bool
    run_id: str
    deadline: float | None
    """In seconds since the epoch."""
    lease: str | None
    """A folder that exists for as long as descendants are to begin recording."""
    memory: bool
    listens: bool
    arguments: bool

    def flat(self) -> tuple[object, ...]:
        return tuple(self.files), *self[1:]

    def are_over(self) -> bool:
        is_late = self.deadline is not None and time.time() >= self.deadline
        return is_late or (self.lease is not None and not os.path.isdir(self.lease))


class _here:
    orders: Orders | None = None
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
        """Until the session stops."""
        session = self._session
        orders = Orders(
            self.files,
            session.rate,
            session.mode,
            session.keeps_source,
            choices.recompiles_cached,
            choices.run_id,
            None if session.seconds is None else time.time() + session.seconds,
            self._lease,
            session.memory,
            server.is_listening(),
            session.keeps_arguments,
        )
        finish = partial(
            self.files.finish_for_the_dead,
            session.keeps_source,
            exits.terminated,
            self.files.taken_names(),
        )
        session.before_exit += [finish, self._add_origins]
        session.after_stop += [
            self._add_origins,
            finish,
            partial(setattr, _here, "orders", _here.orders),
            tell_new_interpreters(orders.flat()),
            tell_older_forkserver(orders.flat()),
            exits.note_kills(),
        ]
        _here.orders = orders

    def _add_origins(self) -> None:
        """A pool's workers may outlive the profile, and then their files are not ours to add to."""
        session = self._session
        if session.recording is not None:
            running = filter(is_being_recorded, self.files.of_descendants())
            session.recording += add_origins(session.absolute_path, running, session.keeps_source)

    def leave(self) -> None:
        """In a forked child that has come to the end of what its parent was to profile."""
        if _here.orders and _here.orders.files.id == self.files.id:
            _resign()


def join(flat: tuple[Any, ...], is_in_environment: bool = False) -> None:
    """Record this process, which the root did not fork, and follow its children."""
    orders = Orders(Files(*flat[0]), *flat[1:])
    if orders.are_over() or (_here.orders and _here.orders.files.id == orders.files.id):
        return
    _end()
    if not is_in_environment:
        tell_new_interpreters(flat)
    exits.note_kills()
    choices.recompiles_cached, choices.run_id = orders.recompile, orders.run_id
    _here.orders = orders
    if orders.listens:
        with suppress(JitprofError):
            server.start_for_run(orders.arguments, orders.memory)
    _begin()


def _begin() -> None:
    orders = _here.orders
    if orders is None or orders.are_over():
        return
    with warn_on_failure(_LOSS):
        seconds = None if orders.deadline is None else max(0, orders.deadline - time.time())
        path = None
        try:
            path = orders.files.claim()
            session = Session(
                path,
                orders.rate,
                seconds,
                source=orders.source,
                mode=orders.mode,
                is_child=True,
                memory=orders.memory,
                arguments=orders.arguments,
            )
            session.info[FAMILY_KEY] = orders.files.id
            session.step_aside = _step_aside
            session.after_stop.append(partial(_finish_the_terminated, orders))
            session.start()
        except JitprofError as error:
            _remove(path)
            if not orders.are_over():
                warn_once(f"{_LOSS}: {error}")
            return
        _here.session = session
        lib.jp_recorder_flush_soon()  # until then, nothing in the file says whose it is


def _finish_the_terminated(orders: Orders) -> None:
    if exits.terminated:
        orders.files.finish_for_the_dead(orders.source, exits.terminated, older=None)


def _end() -> None:
    session, _here.session = _here.session, None
    if session is None or not session.is_running:
        return
    with warn_on_failure("cannot finish a child process's recording"):
        try:
            session.stop()
        except JitprofError as error:
            if os.path.exists(session.path):  # if not, the root has tidied up
                warn_once(str(error))
        if session.is_empty:
            _remove(session.path)
        elif session.recording is not None and os.path.exists(session.path):
            with suppress(JitprofError):
                append_info(session.path, PROCESS_CPU_KEY, str(time.process_time_ns()))
            session.note_exit()


def _resign() -> None:
    _here.orders = None
    _end()


def _remove(path: str | None) -> None:
    if path is not None:
        with suppress(OSError):
            os.unlink(path)


def _step_aside() -> Callable[[], None]:
    _end()
    return _begin


def _end_if_idle() -> None:
    """A forkserver outlives the program, and from its first fork on does nothing else."""
    if _here.session and _here.orders and _here.orders.are_over():
        _resign()
    elif _forking_module() == "multiprocessing.forkserver":
        _end()


def _forking_module() -> object:
    """For a fork hook: the name of the module that has called `os.fork`."""
    caller = sys._getframe(1).f_back
    return caller and caller.f_globals.get("__name__")


def _begin_after_fork() -> None:
    _here.session = None
    exits.terminated.clear()
    # `subprocess` runs these hooks only for a `preexec_fn`, on its way to an exec.
    if _forking_module() != "subprocess":
        _begin()


# `session` has registered its own by now: these run after that in a child, and before it at exit.
host.register_at_fork(after_in_child=_begin_after_fork, after_in_parent=_end_if_idle)
atexit.register(_resign)
