"""Rules read from arm64 code, against the CFI that its compiler wrote and against ones by hand."""

import random
import re
import subprocess
from collections import Counter
from pathlib import Path

import capstone
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import generated_ir
from support.arm64_code import (
    FP,
    LR,
    SOURCES,
    SP,
    Rule,
    assemble,
    compare_with_cfi,
    compile_ir,
    correct,
    decode,
    derive,
    follow_frame_pointers,
    look_ahead,
    read_library,
)
from support.compilers import NATIVE_TESTS, compile_c

pytestmark = pytest.mark.xdist_group("arm64")

LIBC = Path("/usr/aarch64-linux-gnu/lib/libc.so.6")
TARGETS = st.fixed_dictionaries(
    {
        "cpu": st.sampled_from(["generic", "neoverse-v1", "apple-m1"]),
        "code_model": st.sampled_from(["small", "large"]),
        "level": st.sampled_from([2, 2, 3, 0]),
    }
)


def derived_verdicts(functions):
    verdicts = (compare_with_cfi(each, derive(each.code).__getitem__) for each in functions)
    return sum(verdicts, Counter())


def assert_right(verdicts, share):
    assert verdicts["wrong"] == 0
    assert verdicts["right"] > max(share * verdicts.total(), 1000)


def test_generated_functions_get_llvms_own_rules():
    total = Counter()

    @settings(max_examples=50)
    @given(generated_ir.arm64_modules, TARGETS)
    def check(module, target):
        verdicts = derived_verdicts(compile_ir(module, **target))
        assert verdicts["wrong"] == 0
        total.update(verdicts)

    check()
    assert_right(total, 0.97)


@pytest.mark.parametrize("attributes", ["", '"frame-pointer"="all"'])
def test_cfi_that_holds_only_at_calls_is_corrected_in_prologues_and_epilogues(attributes):
    ir = """
        declare void @use(ptr)
        define i64 @function(i64 %n) {} {{
            %room = alloca [5000 x i8]
            call void @use(ptr %room)
            ret i64 %n
        }}
    """
    (rough,) = compile_ir(ir.format(attributes))
    (exact,) = compile_ir(ir.format(f"uwtable {attributes}"))
    assert rough.code == exact.code
    assert compare_with_cfi(exact, rough.cfi.__getitem__)["wrong"] > 0
    corrected = compare_with_cfi(exact, lambda at: correct(rough.cfi[at], rough.code, at))
    assert corrected.keys() <= {"right", "other base"}
    assert correct(rough.cfi[len(rough.code) - 4], rough.code, len(rough.code) - 4) == Rule(SP, 0)


def test_a_numba_kernel_gets_llvms_own_rules():
    kernel = numba.njit(lambda values: (values * values).sum())
    kernel(np.ones(3))
    ir = kernel.inspect_llvm(kernel.signatures[0])
    ir = re.sub(r"(?m)^target .*| immarg", "", ir).replace("@llvm.x86.", "@")
    ir = re.sub(r"(?m)^(define .*\)(?: \w*unnamed_addr)?)(.*\{)$", r"\1 uwtable\2", ir)
    verdicts = sum(
        (derived_verdicts(compile_ir(ir, cpu=cpu)) for cpu in ("generic", "apple-m1")), Counter()
    )
    assert verdicts["right"] == verdicts.total() > 500


@pytest.mark.skipif(not LIBC.exists(), reason="libc6-arm64-cross is not installed")
def test_libcs_functions_get_the_rules_of_their_cfi_from_either_end():
    image, functions = read_library(LIBC, every=16)
    assert_right(derived_verdicts(each for each in functions if each.cfi[0] == Rule(SP, 0)), 0.97)
    ahead = Counter()
    for each in functions:
        ahead += compare_with_cfi(each, lambda at, start=each.start: look_ahead(image, start + at))
    assert_right(ahead, 0.75)
    for each in functions:
        corrected = compare_with_cfi(each, lambda at, f=each: correct(f.cfi[at], f.code, at))
        assert corrected.keys() <= {"right"}


def test_the_decoder_sees_each_register_that_capstone_says_is_written():
    disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    numbers = {f"{width}{number}": number for width in "wx" for number in range(31)}
    numbers |= {"sp": SP, "wsp": SP, "fp": FP, "lr": LR}
    only_reads = re.compile(r"st|cm[pn]|ccm|tst|[ct]bn?z|b|ret|rmif|setf|cterm|wf|pac|aut|xpac|cpy")
    chance, checked = random.Random(1), 0
    for _ in range(40_000):
        code = chance.randbytes(4)
        for _, _, mnemonic, operands in disassembler.disasm_lite(code, 0):
            first = numbers.get(operands.partition(",")[0])
            is_atomic = mnemonic.startswith(
                ("swp", "ldadd", "ldclr", "ldeor", "ldset", "ldsm", "ldum")
            )
            written = {first} if not only_reads.match(mnemonic) and not is_atomic else set()
            if base := re.search(r"\[(\w+)(, [^]]*\]!|\], [#x])", operands):
                written.add(numbers.get(base[1]))
            found = decode(code).writes
            assert written - {None} <= found, (mnemonic, operands)
            if not re.search(r"\b([wx]\d+|w?sp|[wx]zr)\b|^bl|svc|1716", f"{mnemonic} {operands}"):
                assert not found, (mnemonic, operands)
            checked += 1
    assert checked > 10_000


def check(listing, analysis):
    """Each line ends in its rule: base, offset, saved_fp and saved_lr, or `?` for none."""
    lines = [line.partition("|") for line in listing.strip().splitlines()]
    code = assemble("\n".join(instruction for instruction, _, _ in lines))
    rule_at = analysis(code)
    for index, (instruction, _, text) in enumerate(lines):
        base, *numbers = text.split()
        expected = Rule({"sp": SP, "fp": FP}[base], *map(int, numbers)) if numbers else None
        assert rule_at(4 * index) == expected, instruction


def test_code_after_a_call_that_never_returns_does_not_get_its_frame():
    listing = """
        tbnz w0, #0, 1f             | sp 0
        br x1                       | sp 0
        1: str x30, [sp, #-16]!     | sp 0
        blr x2                      | sp 16 0 16
        add x0, x0, #1              | sp 0
        ret                         | sp 0
    """
    check(listing, lambda code: derive(code).__getitem__)


def test_a_return_address_that_is_overwritten_has_no_rule():
    listing = """
        str x30, [sp, #-16]!        | sp 0
        mov x30, #1                 | sp 16 0 16
        str q0, [sp]                | sp 16 0 16
        brk #1                      | ?
    """
    check(listing, lambda code: derive(code).__getitem__)


def test_a_stated_offset_holds_where_the_code_does_not_show_it():
    listing = """
        stp x29, x30, [sp, #-16]!   | sp 0
        sub sp, sp, x1              | sp 16 16 8
        blr x2                      | sp 80 16 8
        add sp, sp, x19             | sp 80 16 8
        ldp x29, x30, [sp], #16     | sp 16 16 8
        ret                         | sp 0
    """
    check(listing, lambda code: derive(code, 80).__getitem__)


def test_a_stated_offset_leaves_a_leafs_return_address_in_the_link_register():
    listing = """
        sub sp, sp, x1              | sp 0
        1: cbnz x0, 1b              | sp 64
        add sp, sp, #64             | sp 64
        ret                         | sp 0
    """
    check(listing, lambda code: derive(code, 64).__getitem__)


def test_frame_pointers_serve_a_fragment_and_the_functions_after_it():
    listing = """
        blr x2                      | fp 16 16 8
        ldp x29, x30, [sp], #16     | sp 16 16 8
        ret                         | sp 0
        add x0, x0, #1              | sp 0
        ret                         | sp 0
        stp x29, x30, [sp, #-48]!   | sp 0
        mov x29, sp                 | sp 48 48 40
        blr x2                      | fp 48 48 40
        b 2f                        | fp 48 48 40
        1: b 1b                     | fp 48 48 40
        2: ldp x29, x30, [sp], #48  | fp 48 48 40
        br x3                       | sp 0
    """
    check(listing, lambda code: follow_frame_pointers(code).__getitem__)


def test_looking_ahead_sees_through_a_plt_and_stops_at_a_return_from_a_signal():
    listing = """
        stp x16, x30, [sp, #-16]!   | sp 0
        adrp x16, .                 | sp 16
        ldr x17, [x16, #8]          | sp 16
        add x16, x16, #8            | sp 16
        br x17                      | sp 16
        adrp x16, .                 | sp 0
        ldr x17, [x16, #16]         | sp 0
        add x16, x16, #16           | sp 0
        br x17                      | sp 0
        mov x8, #139                | ?
        svc #0                      | ?
        ret                         | sp 0
    """
    check(listing, lambda code: lambda offset: look_ahead(code, offset))


def test_random_code_does_no_harm(tmp_path):
    sanitizers = "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    source = NATIVE_TESTS / "test_machine_code.c"
    compile_c(source, *SOURCES, "-DJP_ON_AARCH64", *sanitizers, "-o", tmp_path / "test")
    result = subprocess.run([tmp_path / "test"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr
