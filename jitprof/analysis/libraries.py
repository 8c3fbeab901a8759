"""Folding each call of an installed or standard library into one frame, its entry point."""

import enum
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

from jitprof.analysis.folding import PLACEHOLDERS
from jitprof.analysis.owners import RUNNERS, Owner, Owners, owners
from jitprof.analysis.places import path_in_library
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.stacks import Frame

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


class LibraryFolding:
    """A pass over the stacks that `Folding` gives."""

    def __init__(self, tree: CallTree[Frame], whose: Owners) -> None:
        self._tree, self._owners = tree, whose
        self._owner = tree.by_frame(lambda x: Owner.NOBODY if x in PLACEHOLDERS else whose.of(x))
        self._package = tree.by_frame(self._installed_package)
        self._as_entry = tree.by_frame(lambda frame: tree.number(replace(frame, line=None)))
        self._is_wrapper = tree.by_frame(lambda frame: _DECORATORS_WRAPPER.search(frame.name))
        self._roots = tree.outermost(lambda _: True)
        self._steps = tree.inherit((ROOT, _Within.MACHINE_CODE, False), self._step)
        self._by_package = tree.inherit((ROOT, tuple[str, ...]()), self._step_by_package)

    def node(self, node: int) -> int:
        """The stack at `node` with each call of a library as one frame, which has no line.

        The user's callbacks stay, as does native code that is not called from Python. A stack with
        none of the user's code has no line to fold into, and keeps the entry of each package.
        """
        shown, _, has_users_code = self._steps[node]
        return shown if has_users_code else self._by_package[node][0]

    def is_entry(self, node: int) -> bool:
        """Whether a folded node stands for a call of a library from a line of the user's."""
        frames, caller = self._tree.frames, self._tree.parents[node]
        is_from_user = caller and self._owner(caller) in (Owner.USERS_PYTHON, Owner.TEXT)
        return bool(is_from_user) and self._owner(node) in _FOLDED and frames[node].line is None

    def may_fold(self, frame: Frame) -> bool:
        """Whether a function can be hidden under an entry point, or lose its lines as one."""
        return self._owners.of(frame) in _FOLDED

    def _step(self, above: tuple[int, _Within, bool], node: int) -> tuple[int, _Within, bool]:
        tree, owner = self._tree, self._owner(node)
        shown, within, has_users_code = above
        if owner is Owner.TEXT:
            owner = self._owners.of(tree.frames[node], tree.frames[self._roots[node]])
        if owner is Owner.USERS_PYTHON:
            return tree.with_parent(node, shown), _Within.PYTHON, True
        if owner is Owner.VIRTUAL and within is _Within.PYTHON:  # a zone around Python's lines
            return tree.with_parent(node, shown), within, True
        if owner in (Owner.USERS_MACHINE_CODE, Owner.VIRTUAL, Owner.NOBODY):
            has_users_code |= owner is not Owner.NOBODY
            return tree.with_parent(node, shown), _Within.MACHINE_CODE, has_users_code
        is_from_python = within is _Within.PYTHON
        if within is _Within.WRAPPER and owner is Owner.LIBRARY:  # this is the name that was typed
            shown = tree.parents[shown]
        elif within in (_Within.LIBRARY, _Within.WRAPPER):
            return shown, _Within.LIBRARY, has_users_code
        elif is_from_python and owner is Owner.FORWARDING:
            return above
        if owner is Owner.LIBRARY or (is_from_python and owner is Owner.NATIVE_LIBRARY):
            within = _Within.WRAPPER if self._is_wrapper(node) else _Within.LIBRARY
            return tree.numbered_child(shown, self._as_entry(node)), within, has_users_code
        return tree.with_parent(node, shown), within, has_users_code

    def _step_by_package(
        self, above: tuple[int, tuple[str, ...]], node: int
    ) -> tuple[int, tuple[str, ...]]:
        """With the packages that have been entered since the root, or since a gap."""
        (shown, entered), owner = above, self._owner(node)
        if owner is Owner.NOBODY or not (entered or owner is Owner.LIBRARY):
            return self._tree.with_parent(node, shown), ()
        package = self._package(node)
        if not package or package in entered or owner is Owner.FORWARDING:
            return above
        return self._tree.numbered_child(shown, self._as_entry(node)), (*entered, package)

    def _installed_package(self, frame: Frame) -> str | None:
        """The runners count as one, since they call each other back and forth."""
        if frame.kind == "native" and not path_in_library(frame.library or ""):
            return None
        package = self._owners.package_of(frame)
        return min(RUNNERS) if package in RUNNERS else package
