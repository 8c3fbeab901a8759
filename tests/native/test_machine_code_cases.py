"""Hand-written functions. The comment on an instruction is the rule expected there."""

import pytest

from support.assembly import assemble
from support.machine_code import Rule, derive, ends_in_call, look_ahead

BOTH_WAYS = {
    "a frame pointer": """
        push rbp                # rsp+8
        mov rbp, rsp            # rsp+16 fp=16
        sub rsp, rdi
        call rax                # rbp+16 fp=16
        leave                   # rbp+16 fp=16
        ret                     # rsp+8
    """,
    "rbp saved by mov and used for counting": """
        sub rsp, 40             # rsp+8
        mov [rsp+8], rbp        # rsp+48
        xor ebp, ebp
    1:  inc rbp                 # rsp+48 fp=40
        jnz 1b                  # rsp+48 fp=40
        mov rbp, [rsp+8]        # rsp+48 fp=40
        add rsp, 40
        ret                     # rsp+8
    """,
    "rbp kept in a vector register": """
        movq xmm0, rbp
        xor ebp, ebp
        movq rbp, xmm0          # rsp+8 fp=lost
        ret
    """,
    "a write to ch, which is numbered like rbp": """
        mov ch, 1               # rsp+8
        mov ah, 1               # rsp+8
        ret                     # rsp+8
    """,
    "a realigned stack with its old top in rbx": """
        push rbx                # rsp+8
        mov rbx, rsp            # rsp+16
        and rsp, -4096
        call rax                # rbx+16
        mov rsp, rbx            # rbx+16
        pop rbx                 # rsp+16
        ret                     # rsp+8
    """,
    "stack arguments": """
        push rax                # rsp+8
        push 1                  # rsp+16
        push qword ptr [rdi]    # rsp+24
        call rax                # rsp+32
        add rsp, 24             # rsp+32
        ret                     # rsp+8
    """,
    "an inline probe loop": """
        mov r11, rsp            # rsp+8
        sub r11, 0x10000
    1:  sub rsp, 0x1000         # r11+65544
        cmp rsp, r11            # r11+65544
        jne 1b                  # r11+65544
        add rsp, 0x10000        # rsp+65544
        ret                     # rsp+8
    """,
    "a probe call": """
        mov eax, 0x10008        # rsp+8
        call r11
        sub rsp, rax
        call rdx                # rsp+65552
        add rsp, 0x10008        # rsp+65552
        ret                     # rsp+8
    """,
    "a tail call through the GOT": """
        push rbx                # rsp+8
        pop rbx                 # rsp+16
        jmp [rip+64]            # rsp+8
    """,
}

FROM_THE_ENTRY = {
    "an endless loop": """
        push rbx                # rsp+8
    1:  call rax                # rsp+16
        jmp 1b                  # rsp+16
    """,
    "an early exit after a call that never returns": """
        jz 1f                   # rsp+8
        push rax                # rsp+8
        call rax                # rsp+16
        .nops 5                 # ?
    1:  ret                     # rsp+8
    """,
    "a tail call that is not yet relocated": """
        push rbx                # rsp+8
        jz 1f                   # rsp+16
        pop rbx                 # rsp+16
        jmp elsewhere           # rsp+8
    1:  pop rbx                 # rsp+16
        ret                     # rsp+8
    """,
    "a jump table whose case follows a call that never returns": """
        push rbx                # rsp+8
        jmp [rsi+rdi*8]         # rsp+16
        push rdi                # rsp+16
        push rdi                # rsp+24
        call rax                # rsp+32
        call rdx                # rsp+16
        pop rbx                 # rsp+16
        ret                     # rsp+8
    """,
    "a block that could belong to either of two jump tables": """
        push rbx                # rsp+8
        jz 1f                   # rsp+16
        jmp rax                 # rsp+16
    1:  sub rsp, 16             # rsp+16
        jmp rdx                 # rsp+32
        ud2                     # ?
    """,
    "an exception handler after an indirect tail call": """
        push rbx                # rsp+8
        call rax                # rsp+16
        pop rbx                 # rsp+16
        jmp rax                 # rsp+8
        mov rdi, rax            # ?
        ud2                     # ?
    """,
    "a switch whose cases share a tail at different depths": """
        push rbx                # rsp+8
        jmp [rsi+rdi*8]         # rsp+16
        jmp 1f                  # rsp+16
        sub rsp, 16             # ?
    1:  call rax                # ?
    """,
    "paths that meet with different stacks": """
        jz 1f                   # rsp+8
        push rax                # rsp+8
    1:  ud2                     # ?
    """,
    "a callee that pops its arguments": """
        sub rsp, 24             # rsp+8
        call rax                # rsp+32
        call rdx                # ?
        add rsp, 8              # ?
        ret                     # ?
    """,
    "code that returns from a frame it did not build": """
        inc rax                 # ?
        add rsp, 24             # ?
        ret                     # ?
    """,
    "an APX instruction": """
        push rbx                # rsp+8
        .byte 0xd5, 0x10, 0x50
        pop rbx                 # ?
        ret                     # ?
    """,
}

LOOKING_AHEAD = {
    "a call that never returns, then another function": """
        push rax                # ?
        call rax                # ?
        push rbx                # ?
        pop rbx                 # rsp+16
        ret                     # rsp+8
    """,
    "a call that never returns on one path": """
        push rax                # rsp+8
        jz 1f                   # rsp+16
        pop rax                 # rsp+16
        ret                     # rsp+8
    1:  call rax                # ?
        sub rsp, 8
        call rdx
        add rsp, 8
        ret
    """,
    "the cold parts of two functions, side by side": """
        call rax                # ?
        jmp 1f                  # ?
        .skip 5000, 0xcc
    1:  add rsp, 24             # rsp+32
        ret                     # rsp+8
    """,
    "a far tail call": """
        call rax                # rsp+16
        pop rbx                 # rsp+16
        jmp 1f                  # rsp+8
        .skip 5000, 0xcc
    1:  ret                     # rsp+8
    """,
    "a lazily bound PLT": """
    1:  push [rip+0x1002]       # rsp+16
        jmp [rip+0x1004]        # rsp+24
        .nops 4
        jmp [rip+0x1002]        # rsp+8
        push 0                  # rsp+8
        jmp 1b                  # rsp+16
    """,
    "a loop of pushes": """
    1:  push rax                # ?
        dec ecx                 # ?
        jnz 1b                  # ?
        add rsp, 80             # rsp+88
        ret                     # rsp+8
    """,
    "an endless loop": """
    1:  jmp 1b                  # ?
        ret
    """,
    "a computed jump": """
        jmp rax                 # ?
        ret
    """,
}

WITH_A_BODY_OF_32 = {
    "a function that agrees, with an early exit and a stack argument": """
        jz 1f                   # rsp+8
        push rbp                # rsp+8
        sub rsp, 16             # rsp+16 fp=16
        push rax                # rsp+32 fp=16
        pop rax                 # rsp+40 fp=16
        add rsp, 16             # rsp+32 fp=16
        pop rbp                 # rsp+16 fp=16
    1:  ret                     # rsp+8
    """,
    "a function that disagrees": """
        push rbx                # rsp+8
        sub rsp, 32             # rsp+16
        call rax                # rsp+32
        add rsp, 32
        pop rbx                 # rsp+16
        ret                     # rsp+8
    """,
    "a trace entered and left by jumps": """
    1:  dec rdi                 # rsp+32
        jnz 1b                  # rsp+32
        jmp rax                 # rsp+32
    """,
    "a trace that returns for the code that entered it": """
        dec rdi                 # rsp+32
        add rsp, 16             # rsp+32
        pop rbx                 # rsp+16
        ret                     # rsp+8
    """,
    "a trace that releases some stack as it leaves": """
        dec rdi                 # rsp+32
        add rsp, 16             # rsp+32
        jmp rax                 # rsp+16 fp=lost
    """,
    "instructions that the decoder does not know": """
        push rbp                # rsp+8
        sub rsp, 16             # rsp+16 fp=16
        .byte 0xd5, 0x10, 0x90  # rsp+32 fp=16
        inc rax                 # rsp+32 fp=16
        add rsp, 16             # rsp+32 fp=16
        pop rbp                 # rsp+16 fp=16
        ret                     # rsp+8
    """,
}


def each(*tables):
    cases = [pytest.param(source, id=name) for table in tables for name, source in table.items()]
    return pytest.mark.parametrize("source", cases)


@each(BOTH_WAYS, FROM_THE_ENTRY)
def test_rules_are_derived_from_the_entry(source, tmp_path):
    code, expected = assemble(source, tmp_path)
    rows = derive(code)
    assert {offset: rows[offset] for offset in expected} == expected


@each(BOTH_WAYS, LOOKING_AHEAD)
def test_rules_are_found_by_looking_ahead(source, tmp_path):
    code, expected = assemble(source, tmp_path)
    assert {offset: look_ahead(code, offset) for offset in expected} == expected


@each(WITH_A_BODY_OF_32)
def test_the_authors_offset_holds_between_prologue_and_epilogue(source, tmp_path):
    code, expected = assemble(source, tmp_path)
    rows = derive(code, body_offset=32)
    assert {offset: rows[offset] for offset in expected} == expected


def test_a_return_address_is_not_unwound_by_a_register_that_the_callee_may_change(tmp_path):
    code = assemble("mov r11, rsp; and rsp, -64; call rax", tmp_path).code
    rows = derive(code)
    assert (rows[len(code) - 2], rows[len(code) - 1]) == (Rule("r11", 8), None)


def test_no_code_has_one_row_that_knows_nothing():
    rows = derive(b"")
    assert (rows.offsets, rows.rules) == ([0], [None])


@pytest.mark.parametrize(
    "target",
    [
        "elsewhere",
        "rax",
        "r11",
        "[rsp]",
        "[r13]",
        "[rip+8]",
        "[rax*8]",
        "[r12+r9*8+4096]",
        "fs:[16]",
    ],
)
def test_every_form_of_call_is_recognised_from_its_end(target, tmp_path):
    assert ends_in_call(assemble(f"call {target}", tmp_path).code)


@pytest.mark.parametrize("source", ["ret", "jmp rax", "push [rax]", "call rax; nop", ".nops 8"])
def test_other_code_does_not_end_in_a_call(source, tmp_path):
    assert not ends_in_call(assemble(source, tmp_path).code)
