"""Finding the pointers through which real Mach-O libraries call others."""

import ctypes
import re
import shutil
import subprocess
from collections import defaultdict
from functools import partial

import pytest

from support import macos_wheels
from support.compilers import NATIVE, shared_library

VISITOR = ctypes.CFUNCTYPE(None, ctypes.c_size_t, ctypes.c_bool, ctypes.c_void_p)


@pytest.fixture(scope="module")
def visit_slots(tmp_path_factory):
    if not shutil.which("llvm-objdump"):
        pytest.skip("llvm-objdump says where the pointers are")
    folder = tmp_path_factory.mktemp("imports")
    library = shared_library(folder, "imports", "", *NATIVE.glob("binary/macho/*.c"))
    return ctypes.CDLL(library).jp_macho_visit_slots


def listing(path, *flags):
    return subprocess.check_output(["llvm-objdump", "--macho", *flags, path], text=True)


def laid_out(path):
    image = macos_wheels.laid_out(path)
    return (ctypes.c_char * len(image)).from_buffer(image)


def bound_by_dyld(path):
    """From the loader's own tables, which the code under test does not read."""
    slots = defaultdict(set)
    pointer = r"^\w+ +(?:__got|__la_symbol_ptr) +(0x\w+) .* _(\S+)(?: \(weak_import\))?$"
    for address, name in re.findall(pointer, listing(path, "--bind", "--lazy-bind"), re.MULTILINE):
        slots[name].add(int(address, 16))
    return slots


def found_by(visit_slots, image, name):
    """Whether each slot is bound, by its offset."""
    found, base = {}, ctypes.addressof(image)
    visitor = VISITOR(lambda slot, is_bound, _: found.update({slot - base: is_bound}))
    visit_slots(image, name.encode(), visitor, None)
    return found


@pytest.mark.parametrize("machine", macos_wheels.MACHINES)
def test_each_import_is_found_where_dyld_binds_it(visit_slots, machine):
    seen = set()
    for path in macos_wheels.libraries(machine, "lz4", "rpds-py"):
        image, expected = laid_out(path), bound_by_dyld(path)
        base = ctypes.addressof(image)
        slots_of = partial(found_by, visit_slots, image)
        assert {name: set(slots_of(name)) for name in expected} == expected
        assert not slots_of("mallo")
        for slot in expected.get("malloc", ()):
            for target, is_bound in [(base + 0x800, False), (base - 0x800, True)]:
                ctypes.c_size_t.from_buffer(image, slot).value = target
                assert slots_of("malloc")[slot] == is_bound
        seen.update(expected)
    assert {"malloc", "realloc", "free"} <= seen
