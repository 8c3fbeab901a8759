"""The storage of Numba's typed containers, and the redirection that shows it."""

import subprocess
import sys

import pytest

from jitprof.analysis.memory_sites import sites
from support.compilers import shared_library
from support.programs import profile_program, write_program

MB = 1_000_000

CONTAINERS = """
    import numba
    from numba.typed import Dict, List

    @numba.njit
    def sized_list(count):
        return List.empty_list(numba.float64, allocated=count)

    @numba.njit
    def grown_list(count):
        made = List.empty_list(numba.float64)
        for _ in range(count):
            made.append(1.0)
        return made

    @numba.njit
    def filled_dict(count):
        made = Dict.empty(numba.int64, numba.int64)
        for key in range(count):
            made[key] = key
        return made

    def work():
        sized_list(5_000_000), grown_list(2_000_000), filled_dict(600_000)
        return sized_list(25_000_000), grown_list(1_000_000), filled_dict(300_000)

    held = work()
"""


def dict_bytes(slots):
    """An index of 4 bytes for each slot, and a hash, key and value for two in three."""
    return 4 * slots + 24 * (2 * slots // 3)


@pytest.mark.portable
def test_typed_lists_and_dicts_count_for_their_kernels_lines_until_they_are_freed(tmp_path):
    profile = profile_program(tmp_path, CONTAINERS, "--memory")
    found = {(x.function, x.line): x for x in sites(profile) if x.heap == "numba"}
    lines = [line.strip() for line in (tmp_path / "program.py").read_text().splitlines()]

    def site(function, source):
        return found[function, 1 + next(at for at, x in enumerate(lines) if source in x)]

    sized = site("sized_list", "allocated=")
    assert (sized.end_bytes, sized.churned_bytes) == pytest.approx((200 * MB, 40 * MB), abs=MB)
    # A list grows by an eighth at a time.
    assert 8 * MB <= site("grown_list", "append").end_bytes <= 9.5 * MB
    assert site("filled_dict", "[key]").end_bytes == pytest.approx(dict_bytes(2**19), abs=MB)


STAND_IN = """
#include <errno.h>
#include <stdlib.h>
#pragma GCC visibility push(default)

volatile int is_done;

void *current_malloc(void) { return malloc; }

/* Whether errno was kept throughout. */
int churn(void) {
    int is_kept = 1;
    while (!is_done) {
        void *volatile block = malloc(1000);
        block = realloc(block, 50000);
        free(block);
        errno = 0;
        block = malloc((size_t)1 << 60);
        is_kept &= !block && errno == ENOMEM;
    }
    return is_kept;
}
"""

COMING_AND_GOING = """
    import ctypes, sys, types
    from concurrent.futures import ThreadPoolExecutor
    import jitprof

    library = ctypes.CDLL(sys.argv[1])
    library.current_malloc.restype = ctypes.c_void_p
    module = sys.modules["numba._helperlib"] = types.ModuleType("numba._helperlib")
    module.__file__ = sys.argv[1]
    module.c_helpers = {"list_new": ctypes.cast(library.churn, ctypes.c_void_p).value}

    def mappings():
        return [line for line in open("/proc/self/maps") if sys.argv[1] in line]

    plain, before = library.current_malloc(), mappings()
    with ThreadPoolExecutor() as pool:
        churning = pool.submit(library.churn)
        try:
            for _ in range(10):
                with jitprof.Profiler(memory=True, source=False):
                    assert library.current_malloc() != plain and mappings() == before
                assert library.current_malloc() == plain and mappings() == before
        finally:
            ctypes.c_int.in_dll(library, "is_done").value = 1
    assert churning.result()
"""


@pytest.mark.short
@pytest.mark.also_on("aarch64")
def test_a_read_only_table_is_redirected_and_restored_under_a_running_thread(tmp_path):
    library = shared_library(tmp_path, "helpers", STAND_IN, "-fno-plt", "-Wl,-z,relro,-z,now")
    command = [sys.executable, write_program(tmp_path, COMING_AND_GOING), library]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
