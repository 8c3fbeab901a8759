"""Rules read from real code, against the CFI that its compiler wrote."""

import re
from collections import Counter

import numba
import numpy as np
import pytest
from hypothesis import given, settings

from support import generated_ir
from support.compiled_code import (
    compare_with_cfi,
    compile_ir,
    instructions_with_cfi,
    is_padding,
    judge,
    libc,
    openblas,
)
from support.machine_code import Rule, decode, derive, instruction_offsets, look_ahead


def derived_verdicts(functions):
    return sum((compare_with_cfi(each, derive(each.code)) for each in functions), Counter())


def share(verdicts, name):
    return verdicts[name] / verdicts.total()


def test_generated_functions_get_llvms_own_rules():
    total = Counter()

    @settings(max_examples=300)
    @given(generated_ir.modules, generated_ir.targets)
    def check(module, target):
        verdicts = derived_verdicts(compile_ir(module, **target))
        assert verdicts["wrong"] == 0
        total.update(verdicts)

    check()
    assert share(total, "right") > 0.97


@pytest.fixture(scope="module")
def numba_module():
    @numba.njit
    def kernel(values):
        counts = {0: 0.0}
        for index, value in enumerate(np.sort(values)):
            counts[index % 3] = np.exp(value)
        return len(counts)

    kernel(np.ones(3))
    ir = kernel.inspect_llvm(kernel.signatures[0])
    return re.sub(r"(?m)^(define .*\)(?: \w*unnamed_addr)?)(.*\{)$", r"\1 uwtable\2", ir)


@pytest.mark.parametrize("cpu", ["haswell", "sapphirerapids"])
def test_numba_functions_get_llvms_own_rules(numba_module, cpu):
    verdicts = derived_verdicts(compile_ir(numba_module, cpu=cpu))
    assert verdicts["right"] > 1000
    assert verdicts["wrong"] == 0
    assert share(verdicts, "right") > 0.999


def test_libcs_functions_get_the_rules_of_their_cfi():
    entry = Rule("rsp", 8)  # other records are for cold parts of functions
    functions = [each for each in libc().functions_with_cfi[::3] if each.cfi[0] == entry]
    verdicts = derived_verdicts(functions)
    assert verdicts["wrong"] == 0
    assert share(verdicts, "right") > 0.99


def test_looking_ahead_in_libc_finds_the_rules_of_its_cfi():
    verdicts = Counter(
        judge(look_ahead(libc().code, function.start + offset), expected)
        for function in libc().functions_with_cfi[::3]
        for offset, _, expected in instructions_with_cfi(function)
    )
    assert verdicts["wrong"] == 0
    assert share(verdicts, "right") > 0.8


@pytest.mark.parametrize("cpu", ["PRESCOTT", "NEHALEM", "SANDYBRIDGE", "HASWELL"])
def test_both_analyses_agree_on_every_instruction_of_a_blas_kernel(cpu):
    library = openblas()
    kernel = next(each for each in library.named_functions if each.name == f"dgemm_kernel_{cpu}")
    rows = derive(kernel.code)
    verdicts = Counter(
        judge(look_ahead(library.code, kernel.start + offset), rows[offset])
        for offset in instruction_offsets(kernel.code)
        if not is_padding(kernel.code, offset)
    )
    assert set(verdicts) <= {"right", "other base"}
    assert share(verdicts, "right") > 0.99


def test_looking_ahead_sees_through_a_real_plt():
    library = openblas()
    plt = library.section(".plt")
    offsets = [
        each for each in instruction_offsets(plt.code[:32]) if not is_padding(plt.code, each)
    ]
    rules = [look_ahead(library.code, plt.start + offset) for offset in offsets]
    assert rules == [Rule("rsp", offset) for offset in (16, 24, 8, 8, 16)]


def test_looking_ahead_works_in_a_librarys_start_up_code():
    library = openblas()
    init = library.section(".init")
    rows = derive(init.code)
    offsets = list(instruction_offsets(init.code))
    assert decode(init.code, offsets[-1]).flow == "return"
    rules = [look_ahead(library.code, init.start + offset) for offset in offsets]
    assert rules == [rows[offset] for offset in offsets]
    assert set(rules) == {Rule("rsp", 8), Rule("rsp", 16)}
