"""Instructions and loops: of code assembled by hand, and of real kernels."""

import random
import subprocess

import pytest

from jitprof.binary import elf
from jitprof.machine.instruction import Flow
from jitprof.machine.listing import listing
from jitprof.model.sampled_code import Code
from support.programs import profile_program


def code_of(data, references=None, architecture="x86_64"):
    references = references or {}
    return Code("f", None, None, "f", None, architecture, 0x1000, data, references, False, None)


@pytest.fixture
def assemble(tmp_path):
    def assembled(source):
        text = ".intel_syntax noprefix\n" + source + "\n"
        command = ["cc", "-c", "-x", "assembler", "-", "-o", tmp_path / "f.o"]
        subprocess.run(command, input=text, text=True, check=True)
        file = elf.Elf((tmp_path / "f.o").read_bytes())
        section, symbols = file.section(".text"), file.symbols()
        relocations = file.relocations(file.sections.index(section))
        references = {each.offset: symbols[each.symbol_index].name for each in relocations}
        return listing(code_of(file.contents(section), references))

    return assembled


def mnemonics(instructions):
    return " ".join(each.mnemonic for each in instructions)


def test_a_far_cold_block_is_in_its_loop_and_an_exit_between_is_not(assemble):
    found = assemble(
        "push rbx; 1: inc rax; 2: test rbx, rbx; js 4f; 3: dec rcx; jnz 2b; dec rdx; jnz 1b;"
        "pop rbx; ret; 4: neg rbx; jmp 3b"
    )
    outer, inner = found.loops
    assert mnemonics(inner.instructions) == "test js dec jne neg jmp"
    assert mnemonics(outer.own_instructions) == "inc dec jne"
    assert (outer.parent, outer.inner, inner.parent, inner.depth) == (None, [inner], outer, 2)
    for each in found.instructions:
        expected = inner if each in inner.instructions else outer
        expected = None if each.mnemonic in ("push", "pop", "ret") else expected
        assert found.instruction_at(each.end - 1) is each
        assert found.innermost_loop(each.end - 1) is expected
    assert found.instruction_at(-1) is found.instruction_at(found.instructions[-1].end) is None


@pytest.mark.parametrize(
    ("source", "loops"),
    [
        ("jmp 2f; 1: ret; 2: inc rax; jmp 1b", []),
        ("jmp 2f; nop; 1: inc rax; 2: dec rcx; jnz 1b; ret", [("dec", "inc dec jne")]),
        ("jz 2f; 1: inc rax; 2: dec rcx; jnz 1b; ret", [("inc", "inc dec jne")]),
        ("1: jmp rax; inc rcx; jmp 1b; dec rcx; jmp 1b; ret", [("jmp", "jmp inc jmp dec jmp")]),
        ("1: jz 2f; movabs rax, offset abort; call rax; 3: jmp 1b; 2: ret", []),
        ("inc rax; jmp elsewhere", []),
    ],
)
def test_loops_follow_control_flow(assemble, source, loops):
    found = assemble(source)
    assert loops == [
        (found.instruction_at(loop.header).mnemonic, mnemonics(loop.instructions))
        for loop in found.loops
    ]


@pytest.mark.parametrize(
    ("body", "bits", "lanes"),
    [
        ("addsd xmm0, [rdi+rax*8]; vfmadd231sd xmm0, xmm1, xmm2; imul rax, rbx", 0, 0),
        ("xorpd xmm0, xmm0; movapd xmm1, xmm2; vpxor ymm0, ymm1, ymm1; pcmpeqd xmm3, xmm3", 0, 0),
        ("andpd xmm0, [rax]; cmpltsd xmm0, xmm1; vblendvpd xmm0, xmm1, xmm2, xmm3", 0, 0),
        ("vmovups [rsp+32], ymm0; vmovaps [rbp-32], xmm0; vbroadcastsd ymm0, xmm0", 0, 0),
        ("punpckldq xmm1, xmm2; subpd xmm1, xmm3; haddpd xmm1, xmm1", 0, 0),
        ("vpternlogd zmm0, zmm0, zmm0, 255", 0, 0),
        ("mulpd xmm0, xmm1", 128, 2),
        ("vfmadd231ps ymm0, ymm1, [rdi]; addsd xmm0, xmm1", 256, 8),
        ("vpaddw ymm0, ymm1, ymm2", 256, 16),
        ("vcmpltpd k1, zmm0, zmm1", 512, 8),
        ("vcvtps2pd ymm0, xmm1", 256, 4),
        ("vmovups ymm0, [rsi]; vmovups [rdi], ymm0", 256, None),
    ],
)
def test_only_work_on_several_elements_makes_a_loop_a_vector_loop(assemble, body, bits, lanes):
    (loop,) = assemble(f"1: {body}; dec rcx; jnz 1b; ret").loops
    assert (loop.vector_bits, loop.lanes) == (bits, lanes)


@pytest.mark.parametrize(
    ("between", "callee"),
    [
        ("1: call rax; imul rcx, rdx; idiv rcx; jnz 1b", "sin"),
        ("mov r12, rbx; xor ebx, ebx; mov rbx, r12", "sin"),
        ("jz 1f; movabs rbx, offset cos; 1: nop", None),
        ("mov bl, 1", None),
        ("xchg rcx, rbx", None),
        ("cpuid", None),
        ("mov rax, rbx; call rcx; mov rbx, rax", None),
        ("movabs rax, [cos]; mov rbx, rax", None),
    ],
)
def test_a_call_through_a_register_is_named_only_if_every_path_agrees(assemble, between, callee):
    found = assemble(f"movabs rbx, offset sin; {between}; call rbx; ret")
    assert found.instructions[0].text == "movabs rbx, sin"
    assert (found.instructions[-2].flow, found.instructions[-2].callee) == (Flow.CALL, callee)


def test_relocated_operands_have_readable_names(assemble):
    symbol = "_ZN8__main__4Grid4stepB2v1B3abcEx"
    found = assemble(f"call {symbol}; lea rax, [rip+table]; mov eax, [rcx+table]; call _ZN1a1bEv")
    assert [each.text for each in found.instructions] == [
        "call Grid.step",
        "lea rax, [rip + table]",
        "mov eax, dword ptr [rcx]  ; table",
        "call a::b",
    ]


@pytest.mark.parametrize(
    "unknown",
    [
        ".byte 0x62, 0xf5, 0x7d, 0x08, 0x6e, 0x44, 0x24, 0xb8",  # vmovw xmm0, [rsp - 0x90]
        ".byte 0x06",
        "jz 2f; .byte 0x06, 0x48, 0xb8; 2:",
    ],
)
def test_undecodable_bytes_do_not_derail_what_follows(assemble, unknown):
    found = assemble(f"1: {unknown}; inc rax; dec rcx; jnz 1b; ret")
    assert mnemonics(found.instructions).endswith("inc dec jne ret")
    assert len(found.loops) == 1


def test_any_bytes_give_a_listing_that_covers_them():
    generator = random.Random(4)
    for size in [0, 1, 2, 5, *[300] * 40]:
        references = {generator.randrange(size + 1): "x" for _ in range(9)}
        found = listing(code_of(generator.randbytes(size), references))
        ends = [0, *(each.end for each in found.instructions)]
        assert [*(each.offset for each in found.instructions), size] == ends
    assert listing(code_of(b"\x90", architecture="vax")).instructions == ()


KERNELS = """
    import math, time
    import numpy as np
    from numba import njit

    @njit
    def scale(a):
        for i in range(a.size):
            a[i] = a[i] * a[i] + a[i]

    @njit
    def chain(a):
        total = 0.0
        for _ in range(4):
            for i in range(a.size):
                total = abs(total) * 0.5 - a[i]
        return total

    @njit
    def waves(a):
        total = 0.0
        for i in range(a.size):
            total = math.sin(total + a[i])
        return total

    for kernel, kind in (scale, "f8"), (scale, "f4"), (chain, "f8"), (waves, "f8"):
        a = np.zeros(20_000, kind)
        kernel(a)
        end = time.process_time() + 0.1
        while time.process_time() < end:
            kernel(a)
"""


def test_numbas_loops_have_the_widths_and_calls_that_their_source_implies(tmp_path):
    hottest = {}
    for each in sorted(profile_program(tmp_path, KERNELS)._code_samples, key=lambda s: s.samples):
        code, offset = each.place
        if loop := listing(code).innermost_loop(offset):
            name = next(name for name in ("scale", "chain", "waves", "") if name in code.name)
            hottest[name, "float32" in (code.signature or "")] = loop
    doubles, singles = hottest["scale", False], hottest["scale", True]
    assert doubles.vector_bits == 64 * doubles.lanes >= 128
    assert singles.vector_bits == 32 * singles.lanes >= 128
    chain, waves = hottest["chain", False], hottest["waves", False]
    assert (chain.vector_bits, chain.inner, chain.calls) == (0, [], ())
    assert (waves.vector_bits, {call.callee for call in waves.calls}) == (0, {"sin"})
