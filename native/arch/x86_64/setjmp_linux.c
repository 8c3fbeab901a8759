#include "arch/setjmp_linux.h"

static uintptr_t rotated_back(uintptr_t word) {
    enum { BITS = 17 };
    return word >> BITS | word << (64 - BITS);
}

jp_jump_target jp_setjmp_target(const struct __jmp_buf_tag *buffer) {
    enum { RSP = 6, PC = 7 };
    return (jp_jump_target){rotated_back((uintptr_t)buffer->__jmpbuf[RSP]),
                            rotated_back((uintptr_t)buffer->__jmpbuf[PC])};
}

#define HOOK(number)                                                                               \
    ".globl jp_setjmp_hook_" #number "\n"                                                          \
    ".hidden jp_setjmp_hook_" #number "\n"                                                         \
    "jp_setjmp_hook_" #number ":\n"                                                                \
    "    endbr64\n"                                                                                \
    "    mov $" #number ", %edx\n"                                                                 \
    "    jmp 1f\n"

/* clang-format off */
__asm__(".pushsection .text\n"
        ".type jp_setjmp_hooks, @function\n"
        "jp_setjmp_hooks:\n"
        "    .cfi_startproc\n"
        HOOK(0) HOOK(1) HOOK(2)
        "1:  sub $24, %rsp\n"
        "    .cfi_def_cfa_offset 32\n"
        "    mov %rdi, (%rsp)\n"
        "    mov %rsi, 8(%rsp)\n"
        "    lea 32(%rsp), %rdi\n"
        "    mov 24(%rsp), %rsi\n"
        "    call jp_jumps_before_setjmp\n"
        "    mov (%rsp), %rdi\n"
        "    mov 8(%rsp), %rsi\n"
        "    add $24, %rsp\n"
        "    .cfi_def_cfa_offset 8\n"
        "    jmp *%rax\n"
        "    .cfi_endproc\n"
        ".size jp_setjmp_hooks, . - jp_setjmp_hooks\n"
        ".popsection\n");
/* clang-format on */
