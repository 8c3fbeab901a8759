"""The C core's own tests, as they ship and under the sanitizers."""

import platform
import subprocess
from functools import cache
from itertools import groupby

import pytest

from support.compilers import CORE, NATIVE, NATIVE_TESTS, compile_c
from support.programs import WATCHDOG_SECONDS

BUILDS = {
    "plain": [],
    "asan-ubsan": ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    "tsan": ["-O1", "-fsanitize=thread"],
}
PROGRAMS = sorted(path.stem for path in NATIVE_TESTS.glob("test_*.c"))
RACING_PROGRAMS = ["test_control", "test_following", "test_heap", "test_recorder", "test_threads"]

# One worker builds the core for them all.
pytestmark = pytest.mark.xdist_group("native")


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    @cache
    def objects(build):
        folder = tmp_path_factory.mktemp(build)
        for parent, sources in groupby(CORE, lambda source: source.parent):
            (objects := folder / parent.relative_to(NATIVE)).mkdir(parents=True, exist_ok=True)
            compile_c("-c", *BUILDS[build], *sources, cwd=objects)
        names = (source.relative_to(NATIVE) for source in CORE)
        return {name.as_posix(): folder / name.with_suffix(".o") for name in names}

    return objects


def run(program, build, core, folder):
    source = NATIVE_TESTS / f"{program}.c"
    # A test includes a file of the core to build it with other limits.
    text = source.read_text()
    objects = [each for name, each in core(build).items() if f'#include "{name}"' not in text]
    compile_c(source, *BUILDS[build], *objects, "-ldl", "-Wl,-z,lazy", "-o", folder / "test")
    return subprocess.run(
        [*(fixed_layout() if build == "tsan" else ()), "./test"],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=WATCHDOG_SECONDS,
    )


@cache
def fixed_layout():
    """Older ThreadSanitizers fail on new kernels' random addresses. A container may refuse this."""
    prefix = ["setarch", platform.machine(), "-R"]
    is_allowed = subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if is_allowed else []


@pytest.mark.parametrize(
    ("build", "program"),
    [
        (build, each)
        for build in BUILDS
        for each in (RACING_PROGRAMS if build == "tsan" else PROGRAMS)
    ],
)
def test_the_c_program_passes(build, program, core, tmp_path):
    result = run(program, build, core, tmp_path)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


def test_a_planted_race_in_the_core_is_reported(core, tmp_path):
    result = run("planted_race", "tsan", core, tmp_path)
    assert result.returncode != 0
    assert "data race" in result.stderr
    assert "jp_ring_reserve" in result.stderr
