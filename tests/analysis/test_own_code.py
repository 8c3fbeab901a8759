"""jitprof's own functions are recognised in recordings of this release and of earlier ones."""

from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from types import CodeType

import pytest

import jitprof
from jitprof.base.own_code import PATTERNS, OwnRole, has_own_role, own_module
from jitprof.runtimes.lookup import runtime_of, runtimes
from jitprof.runtimes.table import FrameRole
from support.profiles import library_frame

PACKAGE = Path(jitprof.__file__).parent


@cache
def functions():
    """The module and the qualified name of each function in the package."""
    found = []
    for path in PACKAGE.rglob("*.py"):
        pending = [compile(path.read_bytes(), path, "exec")]
        for code in pending:
            pending += (each for each in code.co_consts if isinstance(each, CodeType))
            found.append((path.relative_to(PACKAGE).as_posix(), code.co_qualname))
    return found


@pytest.mark.parametrize("pattern", PATTERNS)
def test_each_pattern_matches_a_function_that_exists(pattern):
    modules = {module for module, name in functions() if fnmatchcase(f"{module}:{name}", pattern)}
    assert modules, "it was moved or renamed: see jitprof/base/own_code.py"
    assert len(modules) == 1 or not pattern.startswith("*"), "another function has taken its name"


@pytest.mark.parametrize("role", [FrameRole.ADAPTER_WRAPPER, FrameRole.OWN_RECOMPILE])
def test_a_runtimes_table_names_only_adapters_that_exist(role):
    frames = (library_frame(name, f"jitprof/{module}") for module, name in functions())
    matched = {runtime.name for frame in frames if (runtime := runtime_of(frame, role))}
    assert matched == {runtime.name for runtime in runtimes() if role in runtime.frames} != set()


@pytest.mark.parametrize("root", ["/env/lib/python3.12/site-packages/", "/src/", "C:\\src\\"])
@pytest.mark.parametrize(
    ("module", "name", "role"),
    [
        ("virtual.py", "VirtualFunction.__enter__", OwnRole.GLUE),
        ("states.py", "state.__enter__", OwnRole.GLUE),
        ("runtimes/mcjit.py", "register", OwnRole.ADAPTER),
        ("runtimes/hooks.py", "surrounded.<locals>.method", OwnRole.WRAPPER),
        ("runtimes/hooks.py", "replaced.<locals>.method", OwnRole.WRAPPER),
        ("runtimes/hooks.py", "attempt.<locals>.either", OwnRole.WRAPPER),
        ("harness.py", "_time_calls", OwnRole.HOST),
        ("integrations/ipython.py", "_execute", OwnRole.HOST),
        ("integrations/ipython.py", "_profile", OwnRole.HOST),
        ("profiler.py", "Profiler.stop", OwnRole.ADAPTER),
        ("memory/notes.py", "note_alloc", OwnRole.ALLOCATION_NOTE),
    ],
)
def test_the_functions_of_an_earlier_release_keep_their_roles_anywhere(root, module, name, role):
    file = f"jitprof/{module}"
    assert has_own_role(root + (file.replace("/", "\\") if "\\" in root else file), name, role)


@pytest.mark.parametrize("file", ["/src/jitprof/examples/heat.py", "/ada/jitprof/analysis/ada.py"])
def test_a_users_file_in_a_folder_named_jitprof_is_the_users(file):
    assert own_module(file) is None
    assert not has_own_role(file, "Profiler.stop", OwnRole.ADAPTER)
