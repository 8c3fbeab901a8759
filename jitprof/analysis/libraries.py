"""Folding each call of an installed or standard library into one frame, its entry point."""

import enum
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, partial

from jitprof.analysis.folding import PLACEHOLDERS
from jitprof.analysis.places import is_typed_in, path_in_library, script_prefix
from jitprof.base.paths import base_name, slashed
from jitprof.model.call_tree import ROOT, CallTree
from jitprof.model.profile import Profile
from jitprof.model.stacks import Frame
from jitprof.recording.info import PACKAGES_KEY
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.sources.reading import COMMAND_FILE

# One who starts these is asking about the code that they run.
_RUNNERS = {
    "pytest",
    "_pytest",
    "unittest",
    "coverage",
    "dask",
    "distributed",
    "IPython",
    "ipykernel",
    "ipykernel_launcher",
    "jitprof",
}
_FROZEN = re.compile(r"<frozen (\w+)")
_SYSTEM_FOLDERS = r"(/usr(/local)?)?/lib\d*/|/system/|/nix/store/|/opt/homebrew/|\w:/windows/"
_ENVIRONMENT = re.compile(r"(.*/)[Ll]ib(?:64)?/(?:python[^/]*/)?(?:site|dist)-packages/")
_INTERPRETER = re.compile(r"(.*?)/((bin|lib(64)?)/)?(lib)?python3[^/]*$")


class _Owner(enum.Enum):
    USERS_PYTHON = "the user's Python code"
    USERS_MACHINE_CODE = "generated code, whoever made it, or a native library of the user's own"
    VIRTUAL = "a zone, or a guest's function"
    LIBRARY = "Python code of a library"
    NATIVE_LIBRARY = "native code of a library, or of the system"
    FORWARDING = "such code that only passes a call on"
    TEXT = "Python code that was made from text"
    NOBODY = "a gap, or a frame that folding has added"


_FOLDED = (_Owner.LIBRARY, _Owner.NATIVE_LIBRARY, _Owner.FORWARDING)


class _Within(enum.Enum):
    """What the next frame of a stack is called from."""

    PYTHON = enum.auto()
    MACHINE_CODE = enum.auto()
    LIBRARY = enum.auto()


def profiled_packages(profile: Profile) -> frozenset[str]:
    """The installed packages that are themselves the program, and so count as the user's."""
    named = {name for run in profile._runs for name in run.info.get(PACKAGES_KEY, "").split()}
    return frozenset(named - _RUNNERS)


def library_folding(tree: CallTree[Frame], shown: frozenset[str]) -> "LibraryFolding":
    """The one that is kept with `tree` for these patterns of packages, which are not folded."""
    return tree.derived(_foldings)(shown)


def _foldings(tree: CallTree[Frame]) -> "Callable[[frozenset[str]], LibraryFolding]":
    return cache(partial(LibraryFolding, tree))


class LibraryFolding:
    """A pass over the stacks that `Folding` gives."""

    def __init__(self, tree: CallTree[Frame], shown: frozenset[str]) -> None:
        self._tree, self._shown = tree, shown
        self._system = _system_folders(tree.distinct_frames)
        self._environments = _environments(tree.distinct_frames)
        self._owner = tree.by_frame(self._owner_of)
        self._as_entry = tree.by_frame(lambda frame: tree.number(replace(frame, line=None)))
        self._roots = tree.outermost(lambda _: True)
        self._steps = tree.inherit((ROOT, _Within.MACHINE_CODE, False), self._step)

    def node(self, node: int) -> int:
        """The stack at `node` with each call of a library as one frame, which has no line.

        The user's callbacks stay, as does native code that is not called from Python. A stack with
        none of the user's code stays whole, since it has no line to fold into.
        """
        shown, _, has_users_code = self._steps[node]
        return shown if has_users_code else node

    def is_entry(self, node: int) -> bool:
        """Whether a folded node stands for a call of a library from a line of the user's."""
        frames, caller = self._tree.frames, self._tree.parents[node]
        is_from_user = caller and self._owner(caller) in (_Owner.USERS_PYTHON, _Owner.TEXT)
        return bool(is_from_user) and self._owner(node) in _FOLDED and frames[node].line is None

    def may_fold(self, frame: Frame) -> bool:
        """Whether a function can be hidden under an entry point, or lose its lines as one."""
        return self._owner_of(frame) in _FOLDED

    def _step(self, above: tuple[int, _Within, bool], node: int) -> tuple[int, _Within, bool]:
        tree, owner = self._tree, self._owner(node)
        shown, within, has_users_code = above
        # Under `-c` the user's code is text. Elsewhere, it is libraries that make code from text.
        if owner is _Owner.TEXT and tree.frames[node].file == COMMAND_FILE:
            is_command = tree.frames[self._roots[node]].file == COMMAND_FILE
            owner = _Owner.USERS_PYTHON if is_command else owner
        if owner is _Owner.USERS_PYTHON:
            return tree.with_parent(node, shown), _Within.PYTHON, True
        if owner is _Owner.VIRTUAL and within is _Within.PYTHON:  # a zone around Python's lines
            return tree.with_parent(node, shown), within, True
        if owner in (_Owner.USERS_MACHINE_CODE, _Owner.VIRTUAL, _Owner.NOBODY):
            has_users_code |= owner is not _Owner.NOBODY
            return tree.with_parent(node, shown), _Within.MACHINE_CODE, has_users_code
        is_from_python = within is _Within.PYTHON
        if within is _Within.LIBRARY or (is_from_python and owner is _Owner.FORWARDING):
            return above
        if owner is _Owner.LIBRARY or (is_from_python and owner is _Owner.NATIVE_LIBRARY):
            return tree.numbered_child(shown, self._as_entry(node)), _Within.LIBRARY, has_users_code
        return tree.with_parent(node, shown), within, has_users_code

    def _owner_of(self, frame: Frame) -> _Owner:
        if frame.kind == "unknown" or frame in PLACEHOLDERS:
            return _Owner.NOBODY
        if frame.kind == "virtual":
            return _Owner.VIRTUAL
        package = self._package_of(frame)
        is_library = package and not any(fnmatchcase(package, each) for each in self._shown)
        if frame.kind == "python":
            file = frame.file or ""
            is_text = file.startswith("<") and not (package or is_typed_in(file))
            return _Owner.LIBRARY if is_library else _Owner.TEXT if is_text else _Owner.USERS_PYTHON
        if not is_library:
            return _Owner.USERS_MACHINE_CODE
        return _Owner.FORWARDING if has_role(frame, FrameRole.FORWARDING) else _Owner.NATIVE_LIBRARY

    def _package_of(self, frame: Frame) -> str | None:
        """Such as "numpy" or "json", and for a library of the system's, "libz"."""
        path = {"python": frame.file, "native": frame.library}.get(frame.kind) or ""
        if frozen := _FROZEN.match(path):
            return frozen[1]
        # A script in a bin folder that has no packages beside it is the user's own.
        if frame.name == "<module>" and script_prefix(path) in self._environments:
            return base_name(path)
        inside = path_in_library(path)
        if not inside and frame.kind == "native" and self._system.match(slashed(path)):
            inside = base_name(path)
        return inside and re.split(r"[/.]", inside, maxsplit=1)[0]


def _environments(frames: Iterable[Frame]) -> set[str]:
    """The prefixes under which sampled packages are installed."""
    files = {each.file for each in frames if each.file}
    return {found[1] for each in files if (found := _ENVIRONMENT.match(slashed(each)))}


def _system_folders(frames: Iterable[Frame]) -> re.Pattern[str]:
    """Also those that came with the interpreter, as conda's do."""
    interpreters = {slashed(each.library) for each in frames if each.plumbing}
    prefixes = {found[1] for each in interpreters if (found := _INTERPRETER.match(each))}
    beside = (f"|{re.escape(each)}/(lib|lib64|dlls|library)/" for each in prefixes)
    return re.compile(rf"{_SYSTEM_FOLDERS}|\[vdso]|linux-vdso{''.join(beside)}", re.IGNORECASE)
