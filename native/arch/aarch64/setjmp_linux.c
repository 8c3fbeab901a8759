#include "arch/setjmp_linux.h"

jp_jump_target jp_setjmp_target(const struct __jmp_buf_tag *buffer) {
    enum { LR = 11, SP = 13 };
    return (jp_jump_target){buffer->__jmpbuf[SP], buffer->__jmpbuf[LR]};
}

#define HOOK(number)                                                                               \
    ".globl jp_setjmp_hook_" #number "\n"                                                          \
    ".hidden jp_setjmp_hook_" #number "\n"                                                         \
    "jp_setjmp_hook_" #number ":\n"                                                                \
    "    hint #34\n" /* bti c */                                                                   \
    "    mov w2, " #number "\n"                                                                    \
    "    b 1f\n"

/* clang-format off */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        ".type jp_setjmp_hooks, %function\n"
        "jp_setjmp_hooks:\n"
        "    .cfi_startproc\n"
        HOOK(0) HOOK(1) HOOK(2)
        "1:  stp x29, x30, [sp, #-32]!\n"
        "    .cfi_def_cfa_offset 32\n"
        "    .cfi_offset x29, -32\n"
        "    .cfi_offset x30, -24\n"
        "    stp x0, x1, [sp, #16]\n"
        "    add x0, sp, #32\n"
        "    mov x1, x30\n"
        "    bl jp_jumps_before_setjmp\n"
        "    mov x16, x0\n"
        "    ldp x0, x1, [sp, #16]\n"
        "    ldp x29, x30, [sp], #32\n"
        "    .cfi_def_cfa_offset 0\n"
        "    .cfi_restore x29\n"
        "    .cfi_restore x30\n"
        "    br x16\n"
        "    .cfi_endproc\n"
        ".size jp_setjmp_hooks, . - jp_setjmp_hooks\n"
        ".popsection\n");
/* clang-format on */
