"""Short ways to say where code is. Paths are only text: they may be another machine's."""

import os
import re
import sys
from functools import lru_cache

from jitprof.base.paths import is_of_windows, slashed
from jitprof.model.profile import Frame

_LIBRARY_ROOT = re.compile(r".*[/\\](?:site-packages|dist-packages|lib(?:64)?/python3\.\d+t?)[/\\]")
# On Windows the standard library's folder has a name that anyone's may have.
_WINDOWS_LIBRARY_ROOT = re.compile(r".*[/\\]Lib[/\\](?=(\w+)(?:\.py$|[/\\]))")
# An editable install is in no library, yet jitprof's hooks are not the user's code.
_OWN_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_MAY_BE_OWN = re.compile(r".*[/\\]jitprof[/\\]((?:\w+[/\\])*\w+\.py)$")
_ABI_TAG = re.compile(r"\.cpython-[\w-]+(?=\.so$)|\.cp3\d+t?-win\w+(?=\.pyd$)")
# Its subpackages tell a checkout of Numba from a user's folder of that name.
_NUMBA_SOURCE = re.compile(
    r"[/\\]((site|dist)-packages[/\\]numba"
    r"|numba[/\\](core|cpython|experimental|misc|np|parfors|stencils|typed))[/\\]"
)
_NUMBA_RUNTIME = re.compile(
    r"[/\\]numba[/\\](.*[/\\])?(_helperlib|_nrt_python|_dynfunc|_box)\.[^/\\]*$"
)
_NUMBA_HELPERS = ("<numba ", "<destructor of ")


def path_in_library(file: str) -> str | None:
    """The path of an installed or standard module from its root, or None for any other file."""
    if file.startswith(_OWN_PACKAGE):
        return f"jitprof/{slashed(file.removeprefix(_OWN_PACKAGE))}"
    root = _LIBRARY_ROOT.match(file) or _standard_root_on_windows(file)
    return slashed(file[root.end() :]) if root else _in_another_checkout(file)


@lru_cache(maxsize=4096)
def _in_another_checkout(file: str) -> str | None:
    """A recording from another machine has that one's path to an editable install."""
    found = _MAY_BE_OWN.match(file)
    module = slashed(found[1]) if found else None
    return f"jitprof/{module}" if module and os.path.isfile(_OWN_PACKAGE + module) else None


def _standard_root_on_windows(file: str) -> re.Match[str] | None:
    root = _WINDOWS_LIBRARY_ROOT.match(file) if is_of_windows(file) else None
    return root if root and root[1] in sys.stdlib_module_names else None


def is_numbas(frame: Frame) -> bool:
    """Whether a frame is Numba's own implementation of something, compiled by LLVM or from C."""
    if frame.kind == "jit":
        return (
            _is_numbas_source(frame.file) if frame.file else frame.name.startswith(_NUMBA_HELPERS)
        )
    return frame.library is not None and _is_numbas_runtime(frame.library)


@lru_cache(maxsize=4096)
def _is_numbas_source(file: str) -> bool:
    return bool(_NUMBA_SOURCE.search(file))


@lru_cache(maxsize=4096)
def _is_numbas_runtime(library: str) -> bool:
    return bool(_NUMBA_RUNTIME.search(library))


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
