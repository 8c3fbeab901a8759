"""The C core's own tests, as they ship and under the sanitizers."""

import subprocess

import pytest

from support.compilers import CORE, NATIVE_TESTS, compile_c
from support.programs import WATCHDOG_SECONDS

BUILDS = {
    "plain": [],
    "asan-ubsan": ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
}

# One worker builds the core for them all.
pytestmark = pytest.mark.xdist_group("native")


@pytest.fixture(scope="module", params=BUILDS)
def build(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    compile_c("-c", *BUILDS[request.param], *CORE, cwd=folder)
    return [*BUILDS[request.param], *folder.glob("*.o")]


@pytest.mark.parametrize(
    "source", sorted(NATIVE_TESTS.glob("test_*.c")), ids=lambda path: path.stem
)
def test_the_c_program_passes(source, build, tmp_path):
    compile_c(source, *build, "-ldl", "-Wl,-z,lazy", "-o", tmp_path / "test")
    result = subprocess.run(
        ["./test"], cwd=tmp_path, capture_output=True, text=True, timeout=WATCHDOG_SECONDS
    )
    assert (result.returncode, result.stderr) == (0, "")
