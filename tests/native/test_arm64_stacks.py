"""Stacks at any instruction of arm64 code, however it was built."""

from collections import Counter

import pytest

import jitprof
from support.compilers import NATIVE_TESTS, compile_c, link_to_core, run_executable

pytestmark = pytest.mark.only_on("aarch64")

CHAIN = ("main", "interrupted", "handler", "dynamic", "large", "shrink_wrapped")
TRUE_STACKS = {CHAIN[:length] for length in range(3, 7)}
TRUE_STACKS |= {
    (*CHAIN, *rest) for rest in (["leaf"], ["tail_caller"], ["tail_caller", "leaf_with_frame"])
}
FUNCTIONS = set().union(*TRUE_STACKS)
SIGNED = "-mbranch-protection=pac-ret+leaf+b-key"
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]


def record(tmp_path, *flags):
    """The samples of each complete stack under the handler, and the number of all samples there."""
    source, program = NATIVE_TESTS / "arm64_stacks.c", tmp_path / "program"
    headers = f"-I{jitprof.get_include()}"
    compile_c(source, headers, "-rdynamic", *flags, *link_to_core(), "-o", program)
    result = run_executable(program)
    assert result.returncode == 0, result.stderr

    seen, total = Counter(), 0
    for line in result.stdout.splitlines():
        count, is_complete, *names = line.split()
        if FUNCTIONS.difference(CHAIN[:2]).intersection(names):
            total += int(count)
            if is_complete == "1":
                seen[tuple(name for name in names if name in FUNCTIONS)] += int(count)
    return seen, total


@pytest.mark.parametrize(
    ("flags", "page_size", "least_complete"),
    [
        pytest.param([SIGNED], 4096, 1, id="signed", marks=pytest.mark.short_emulated),
        pytest.param(["-fomit-frame-pointer"], 16384, 1, id="no frame pointer"),
        pytest.param([SIGNED, *NO_TABLES], 65536, 0.85, id="no tables"),
    ],
)
def test_stacks_are_whole_and_true(tmp_path, monkeypatch, flags, page_size, least_complete):
    # Otherwise qemu signs nothing, and delivers signals only after a branch.
    monkeypatch.setenv("QEMU_CPU", "max,sve=off,pauth-impdef=on")
    monkeypatch.setenv("QEMU_SINGLESTEP", "1")
    monkeypatch.setenv("QEMU_ONE_INSN_PER_TB", "1")
    monkeypatch.setenv("QEMU_PAGESIZE", str(page_size))  # its SVE loads fault with large pages
    seen, total = record(tmp_path, "-DCALLS=200000", "-Wl,-z,now", *flags)
    assert seen.keys() <= TRUE_STACKS
    assert len(seen) >= 5
    assert seen.total() >= least_complete * total


def test_stacks_are_whole_and_true_in_lazy_binding(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_BIND_NOT", "1")  # every call of strlen binds it again
    seen, total = record(tmp_path, "-DCALLS=2000", "-Wl,-z,lazy", "-fomit-frame-pointer")
    assert seen.keys() <= TRUE_STACKS
    # glibc's rules for the resolver's first and last instructions cannot be used.
    assert seen[CHAIN] > total / 2
