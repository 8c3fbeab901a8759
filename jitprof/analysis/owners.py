"""Whose code a frame is: the user's, or a library's. Folding and the memory view both ask here."""

import enum
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache, partial

from jitprof.analysis.places import is_typed_in, path_in_library, script_prefix
from jitprof.base.paths import base_name, slashed
from jitprof.model.call_tree import CallTree
from jitprof.model.stacks import Frame
from jitprof.runtimes.lookup import has_role
from jitprof.runtimes.table import FrameRole
from jitprof.sources.reading import COMMAND_FILE

RUNNERS = frozenset(
    (
        *("pytest", "_pytest", "pluggy", "unittest", "coverage", "dask", "distributed"),
        *("IPython", "ipykernel", "ipykernel_launcher", "jitprof"),
    )
)
"""One who starts these packages is asking about the code that they run."""

_FROZEN = re.compile(r"<frozen (\w+)")
_SYSTEM_FOLDERS = r"(/usr(/local)?)?/lib\d*/|/system/|/nix/store/|/opt/homebrew/|\w:/windows/"
_ENVIRONMENT = re.compile(r"(.*/)[Ll]ib(?:64)?/(?:python[^/]*/)?(?:site|dist)-packages/")
_INTERPRETER = re.compile(r"(.*?)/((bin|lib(64)?)/)?(lib)?python3[^/]*$")


class Owner(enum.Enum):
    USERS_PYTHON = "the user's Python code"
    USERS_MACHINE_CODE = "generated code, whoever made it, or a native library of the user's own"
    VIRTUAL = "a zone, or a guest's function"
    LIBRARY = "Python code of a library"
    NATIVE_LIBRARY = "native code of a library, or of the system"
    FORWARDING = "such code that only passes a call on"
    TEXT = "Python code that was made from text"
    NOBODY = "a gap"


def owners(tree: CallTree[Frame], shown: frozenset[str] = frozenset()) -> "Owners":
    """The one that is kept with `tree` for these patterns of packages, which count as the user's.

    So do the packages that are the program itself.
    """
    return tree.derived(_all_owners)(shown | (tree.packages - RUNNERS))


def _all_owners(tree: CallTree[Frame]) -> "Callable[[frozenset[str]], Owners]":
    return cache(partial(Owners, tree))


class Owners:
    def __init__(self, tree: CallTree[Frame], shown: frozenset[str]) -> None:
        self._shown = shown
        self._system = _system_folders(tree.distinct_frames)
        self._environments = _environments(tree.distinct_frames)

    def of(self, frame: Frame, is_command: bool = False) -> Owner:
        """`is_command` says that its stack is known to begin in the code after `-c`."""
        if frame.kind in ("unknown", "virtual"):
            return Owner.NOBODY if frame.kind == "unknown" else Owner.VIRTUAL
        package = self.package_of(frame)
        if package and not any(fnmatchcase(package, each) for each in self._shown):
            if frame.kind == "python":
                return Owner.LIBRARY
            is_forwarding = has_role(frame, FrameRole.FORWARDING)
            return Owner.FORWARDING if is_forwarding else Owner.NATIVE_LIBRARY
        if frame.kind != "python":
            return Owner.USERS_MACHINE_CODE
        # Under `-c` the user's code is text. Elsewhere, it is libraries that make code from text.
        file = frame.file or ""
        is_typed = is_typed_in(file) or (is_command and file == COMMAND_FILE)
        is_text = file.startswith("<") and not (package or is_typed)
        return Owner.TEXT if is_text else Owner.USERS_PYTHON

    def is_users_python(self, frame: Frame) -> bool:
        return frame.kind == "python" and self.of(frame) is Owner.USERS_PYTHON

    def is_users(self, frame: Frame) -> bool:
        """Generated code and virtual functions count as the user's, whoever made them."""
        return frame.kind in ("jit", "virtual") or self.is_users_python(frame)

    def package_of(self, frame: Frame) -> str | None:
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
