"""Folding each call of an installed or standard library into one frame, its entry point."""

import enum
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from jitprof.analysis.folding import PLACEHOLDERS
from jitprof.analysis.owners import RUNNERS, Owner, Owners, owners
from jitprof.analysis.places import path_in_library
from jitprof.model.call_tree import Base, CallTree
from jitprof.model.stacks import Frame
from jitprof.sources.reading import COMMAND_FILE

_FOLDED = (Owner.LIBRARY, Owner.NATIVE_LIBRARY, Owner.FORWARDING)
_DECORATORS_WRAPPER = re.compile(r"<locals>\.\w*(wrap|inner|decorat)\w*$")


class _Within(enum.Enum):
    """What the next frame of a stack is called from."""

    PYTHON = enum.auto()
    MACHINE_CODE = enum.auto()
    LIBRARY = enum.auto()
    WRAPPER = enum.auto()


def library_folding(tree: CallTree[Frame], shown: frozenset[str]) -> "LibraryFolding":
    """The one that is kept with `tree` for these patterns of packages, which are not folded."""
    return tree.derived(_foldings)(owners(tree, shown))


def _foldings(tree: CallTree[Frame]) -> "Callable[[Owners], LibraryFolding]":
    return cache(partial(LibraryFolding, tree))


class _Above(NamedTuple):
    within: _Within = _Within.MACHINE_CODE
    has_users_code: bool = False
    is_command: bool | None = None
    """Whether the first frame is in the code after `-c`; None before it."""


class LibraryFolding:
    """A pass over the stacks that `Folding` gives."""

    def __init__(self, tree: CallTree[Frame], whose: Owners) -> None:
        self._tree, self._owners = tree, whose
        self._owner = cache(lambda x: Owner.NOBODY if x in PLACEHOLDERS else whose.of(x))
        self._steps = tree.transduce(tree, _Above(), self._step)
        self._by_package = tree.transduce(tree, tuple[str, ...](), self._step_by_package).nodes

    def nodes(self, nodes: Iterable[int]) -> list[int]:
        """The stacks with each call of a library as one frame, which has no line.

        The user's callbacks stay, as does native code that is not called from Python. A stack with
        none of the user's code has no line to fold into, and keeps the entry of each package.
        """
        shown, state_at, by_package = self._steps.nodes, self._steps.state, self._by_package
        return [shown[x] if state_at(x).has_users_code else by_package[x] for x in nodes]

    def is_entry(self, caller: Frame | None, frame: Frame) -> bool:
        """Whether a folded frame stands for a call of a library from a line of the user's."""
        is_from_user = caller and self._owner(caller) in (Owner.USERS_PYTHON, Owner.TEXT)
        return bool(is_from_user) and self._owner(frame) in _FOLDED and frame.line is None

    def may_fold(self, frame: Frame) -> bool:
        """Whether a function can be hidden under an entry point, or lose its lines as one."""
        return self._owners.of(frame) in _FOLDED

    def _step(self, above: _Above, frame: Frame) -> tuple[_Above, Base, Sequence[Frame]]:
        within, has_users_code, is_command = above
        is_command = frame.file == COMMAND_FILE if is_command is None else is_command
        owner, base = self._owner(frame), Base.CALLER
        if owner is Owner.TEXT:
            owner = self._owners.of(frame, is_command)
        # A zone around Python's lines is like one of them.
        if owner is Owner.USERS_PYTHON or (owner is Owner.VIRTUAL and within is _Within.PYTHON):
            return _Above(_Within.PYTHON, True, is_command), base, (frame,)
        if owner in (Owner.USERS_MACHINE_CODE, Owner.VIRTUAL, Owner.NOBODY):
            has_users_code |= owner is not Owner.NOBODY
            return _Above(_Within.MACHINE_CODE, has_users_code, is_command), base, (frame,)
        is_from_python = within is _Within.PYTHON
        if within is _Within.WRAPPER and owner is Owner.LIBRARY:  # this is the name that was typed
            base = Base.CALLERS_CALLER
        elif within in (_Within.LIBRARY, _Within.WRAPPER):
            return _Above(_Within.LIBRARY, has_users_code, is_command), base, ()
        elif is_from_python and owner is Owner.FORWARDING:
            return above, base, ()
        if owner is Owner.LIBRARY or (is_from_python and owner is Owner.NATIVE_LIBRARY):
            within = _Within.WRAPPER if _DECORATORS_WRAPPER.search(frame.name) else _Within.LIBRARY
            frame = replace(frame, line=None)
        return _Above(within, has_users_code, is_command), base, (frame,)

    def _step_by_package(
        self, entered: tuple[str, ...], frame: Frame
    ) -> tuple[tuple[str, ...], Base, Sequence[Frame]]:
        """With the packages that have been entered since the root, or since a gap."""
        owner = self._owner(frame)
        if owner is Owner.NOBODY or not (entered or owner is Owner.LIBRARY):
            return (), Base.CALLER, (frame,)
        package = self._installed_package(frame)
        if not package or package in entered or owner is Owner.FORWARDING:
            return entered, Base.CALLER, ()
        return (*entered, package), Base.CALLER, (replace(frame, line=None),)

    def _installed_package(self, frame: Frame) -> str | None:
        """The runners count as one, since they call each other back and forth."""
        if frame.kind == "native" and not path_in_library(frame.library or ""):
            return None
        package = self._owners.package_of(frame)
        return min(RUNNERS) if package in RUNNERS else package
