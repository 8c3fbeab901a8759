"""The C interface, and what it refuses, on the platforms that do not run the core's own tests."""

import pytest

import jitprof
from support.compilers import NATIVE_TESTS, compile_c, link_to_core, run_executable
from support.executable import LEAF, Memory
from support.programs import command, write_program

pytestmark = pytest.mark.only_on("windows", "aarch64", "macos")


@pytest.mark.parametrize(
    "name", ["test_host", pytest.param("test_trampolines", marks=pytest.mark.short_emulated)]
)
def test_a_c_program_passes_when_linked_to_the_library(name, tmp_path):
    program = tmp_path / "test.exe"
    compile_c(NATIVE_TESTS / f"{name}.c", *link_to_core(), "-o", program)
    result = run_executable(program)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


def test_verify_says_what_it_needs_and_makes_no_call():
    memory, calls = Memory(LEAF), []
    with (
        jitprof.register_code(memory.address, len(LEAF), "leaf") as region,
        pytest.raises(jitprof.JitprofError, match="only on Linux x86-64"),
    ):
        jitprof.verify(region, lambda: calls.append(1))
    assert not calls


@pytest.mark.only_on("windows", "macos")
def test_export_to_perf_says_what_it_needs(tmp_path):
    with pytest.raises(jitprof.JitprofError, match="perf is a tool of Linux"):
        jitprof.export_to_perf()
    result = command("run", "--perf-map", write_program(tmp_path, "print('ran')"), cwd=tmp_path)
    assert (bool(result.returncode), result.stdout) == (True, "")
    assert result.stderr == "jitprof: perf is a tool of Linux, and this is another system\n"
