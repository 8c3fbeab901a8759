"""What native/generate_python.py writes agrees with the compiler and with the built module."""

import ast
import enum
import re
import subprocess
from pathlib import Path

import pytest

import jitprof
from jitprof._native import lib
from jitprof.base import core_limits
from jitprof.live import protocol
from jitprof.recording import constants
from support.programs import python

NATIVE = Path(__file__).parents[2] / "native"
PACKAGE = Path(jitprof.__file__).parent


def check_compiles(source):
    command = ["cc", "-fsyntax-only", f"-I{NATIVE}", "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def numbers_in(module):
    """By their names in C, less `JP_`."""
    for name, value in vars(module).items():
        if isinstance(value, enum.EnumType):
            prefix = "" if name in ("Verb", "Status") else f"{name.upper()}_"
            yield from ((prefix + key, int(each)) for key, each in value.__members__.items())
        elif isinstance(value, int):
            yield name, value


@pytest.mark.parametrize(
    ("module", "header"), [(constants, "base/format.h"), (protocol, "live/protocol.h")]
)
def test_each_number_of_a_header_has_the_value_that_the_compiler_gives_it(module, header):
    numbers = dict(numbers_in(module))
    listed = re.findall(r"^    JP_(\w+)", (NATIVE / header).read_text(), re.MULTILINE)
    assert numbers.keys() >= set(listed) != set()
    checks = [f"JP_{name} == {value}u" for name, value in numbers.items()]
    if module is protocol:
        checks += [f"sizeof(jp_request) == {protocol.REQUEST.size}"]
        checks += [f"sizeof(jp_reply) == {protocol.REPLY.size}"]
    source = f'#include <stdint.h>\n#include "{header}"\n'
    source += "".join(f'_Static_assert({check}, "{check}");\n' for check in checks)
    check_compiles(source)


def test_each_limit_has_the_value_that_the_compiler_gives_it():
    source = f"""
        #include "recorder/recorder.h"
        #include "tables/cfi/entries.c"
        _Static_assert(JP_DEFAULT_RATE == {core_limits.DEFAULT_RATE}, "the default rate");
        _Static_assert(JP_HIGHEST_RATE == {core_limits.HIGHEST_RATE}, "the highest rate");
        _Static_assert(LARGEST_CIE == {core_limits.LARGEST_CIE}, "the largest CIE");
    """
    check_compiles(source)


def test_the_stub_of_the_binding_has_just_the_names_of_the_built_module():
    library = ast.parse((PACKAGE / "_native.pyi").read_text()).body[-1]
    names = [getattr(each, "name", None) or each.target.id for each in library.body]
    assert sorted(names) == dir(lib)


def test_the_stub_of_the_package_has_every_public_name():
    imports = ast.parse((PACKAGE / "__init__.pyi").read_text()).body
    names = {each.names[0].asname for each in imports}
    assert names == {*jitprof.__all__, "__version__", "load_ipython_extension"}
    assert all(hasattr(jitprof, name) for name in names)


def test_the_layers_below_the_core_do_not_load_it(tmp_path):
    files = [x for layer in ("recording", "model") for x in (PACKAGE / layer).glob("[a-z]*.py")]
    modules = ", ".join(f"jitprof.{file.parent.name}.{file.stem}" for file in files)
    code = f"import sys, {modules}; print('jitprof._native' in sys.modules)"
    assert python("-c", code, cwd=tmp_path).stdout == "False\n"
