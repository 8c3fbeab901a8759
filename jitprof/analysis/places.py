"""Whose file a path names, and its short form. It is only text, and may be another machine's."""

import re
import sys
from functools import lru_cache

from jitprof.base.own_code import own_module
from jitprof.base.paths import is_windows_path, slashed

_LIBRARY_ROOT = re.compile(r".*[/\\](?:site-packages|dist-packages|lib(?:64)?/python3\.\d+t?)[/\\]")
# On Windows the standard library is in "Lib", which a user's folder may be called too.
_WINDOWS_LIBRARY_ROOT = re.compile(r".*[/\\]Lib[/\\](?=(\w+)(?:\.py$|[/\\]))")
_SCRIPT = re.compile(
    r"(.*[/\\])(?:bin[/\\](?:[^/\\.]+|py\.test)|Scripts\\[^\\]+\.exe\\__main__\.py)$"
)
_TYPED_IN = ("<stdin>", "<python-input", "<ipython-input", "<dynamic-code>")
_ABI_TAG = re.compile(r"\.cpython-[\w-]+(?=\.so$)|\.cp3\d+t?-win\w+(?=\.pyd$)")


@lru_cache(maxsize=4096)
def path_in_library(file: str) -> str | None:
    """The path of an installed or standard module from its root, or None for any other file."""
    # An editable install is in no library, yet jitprof's own code is not the user's.
    if module := own_module(file):
        return f"jitprof/{module}"
    root = _LIBRARY_ROOT.match(file) or _standard_root_on_windows(file)
    return slashed(file[root.end() :]) if root else None


def _standard_root_on_windows(file: str) -> re.Match[str] | None:
    root = _WINDOWS_LIBRARY_ROOT.match(file) if is_windows_path(file) else None
    return root if root and root[1] in sys.stdlib_module_names else None


def script_prefix(file: str) -> str | None:
    """For a file that is placed like a console script, its environment: "/env/" of "/env/bin/x"."""
    found = _SCRIPT.match(file)
    return found and slashed(found[1])


def is_typed_in(file: str) -> bool:
    """Whether a name in angle brackets stands for code that a user typed, and no library made."""
    return file.startswith(_TYPED_IN)


def place(file: str | None, line: int | None, library: str | None) -> str:
    """Such as "solve.py:12", "numpy/linalg/_linalg.py:330" or "libm.so.6"."""
    if file is None:
        return _ABI_TAG.sub("", _last_part(library or ""))
    short = path_in_library(file) or _last_part(file)
    return short if line is None else f"{short}:{line}"


def _last_part(path: str) -> str:
    """The file's name, with its folder where the name alone says nothing."""
    parts = slashed(path).split("/")
    return "/".join(parts[-2:]) if parts[-1].startswith("__") else parts[-1]
