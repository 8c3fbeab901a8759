/* Trampolines for the System V ABI on x86-64. They change only r10, r11 and the flags.
 *
 *     | stack arguments        |
 *     | return to the caller   |
 *     | caller's rbp           | <- rbp
 *     | return to the slot     | <- rsp at the target, if there are no stack arguments
 *     | padding                |
 *     | stack arguments, again |
 *     | return to the slot     | <- rsp at the target otherwise
 */
#include "trampolines/object_format.h"
#include "trampolines/pool.h"

#ifdef __CET__
#include <cet.h>
#endif

/* Stops the assembler from adding megabytes of line numbers for the pool. */
    .file 1 "pool_x86_64_posix.S"

/* Where in a slot each of these has just happened. */
#define PUSHED 5
#define FRAMED 8
#define CALLED 14
#define LEFT 15

/* The fields of jp_route and jp_stack_arguments. */
#define CALLEE 0
#define TARGET 8
#define WORDS 0
#define ALIGNMENT_MASK 8

#define DW_CFA_def_cfa_expression 0x0f
#define DW_CFA_val_expression 0x16
#define DW_OP_deref 0x06
#define DW_OP_drop 0x13
#define DW_OP_and 0x1a
#define DW_OP_mul 0x1e
#define DW_OP_plus 0x22
#define DW_OP_bra(bytes) 0x28, bytes, 0
#define DW_OP_lt 0x2d
#define DW_OP_lit(value) (0x30 + (value))
#define DW_OP_breg(number, offset) (0x70 + (number)), ((offset) & 0x7f)
#define RBP 6
#define RSP 7
#define RIP 16

/* Six bytes of DWARF: whether rip lies in [start, end) of its slot. The range may wrap around. */
#define IS_WITHIN(start, end) \
    DW_OP_breg(RIP, -(start)), DW_OP_lit(JP_SLOT_BYTES - 1), DW_OP_and, \
    DW_OP_lit(((end) - (start)) & (JP_SLOT_BYTES - 1)), DW_OP_lt

zeroed SYMBOL(jp_trampoline_routes), JP_SLOT_COUNT*JP_ENTRY_BYTES
zeroed SYMBOL(jp_trampoline_arguments), JP_SLOT_COUNT*JP_ENTRY_BYTES

    .text
    .balign JP_SLOT_BYTES
define SYMBOL(jp_trampoline_pool), @function
    .cfi_startproc
#ifdef __APPLE__
    /* An older libunwind aborts at an expression that asks for rip. So one row stands for all, and
     * holds from FRAMED to LEFT, as a compact entry does. The profiler has an open slot's rules. */
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    .cfi_def_cfa_register %rbp
#else
    /* Rows for every slot would be as large as the pool, and each throw would read through them.
     * The CFA is rbp + 16 once framed; otherwise rsp + 8, and 8 more just after the push. */
    .cfi_escape DW_CFA_def_cfa_expression, 23, \
        DW_OP_breg(RBP, 16), IS_WITHIN(FRAMED, LEFT), DW_OP_bra(12), \
        DW_OP_drop, DW_OP_breg(RSP, 8), IS_WITHIN(PUSHED, FRAMED), DW_OP_lit(8), DW_OP_mul, DW_OP_plus
    /* The caller's rbp is rbp itself or, once framed, what that points to. */
    .cfi_escape DW_CFA_val_expression, RBP, 12, \
        DW_OP_breg(RBP, 0), IS_WITHIN(LEFT, FRAMED), DW_OP_bra(1), DW_OP_deref
#endif

    .set LOCAL(route), 0
    .rept JP_SLOT_COUNT
    endbr64
    push %rbp
    mov %rsp, %rbp
    call *SYMBOL(jp_trampoline_routes) + LOCAL(route) + CALLEE(%rip)
    leave
    ret
    .set LOCAL(route), LOCAL(route) + JP_ENTRY_BYTES
    .endr
    .cfi_endproc
    finish SYMBOL(jp_trampoline_pool)

/* An entry's field, given the return address into its slot in r11. */
#define ENTRY(table, field) (SYMBOL(table) + field - CALLED - SYMBOL(jp_trampoline_pool))(%r11)

/* A slot calls this in place of a target that has stack arguments. It leaves by a jump, so the
 * target returns straight to the slot, as the processor predicts and a shadow stack demands. */
define SYMBOL(jp_trampoline_copy_arguments), @function
    .cfi_startproc
    .cfi_def_cfa %rbp, 0
    endbr64
    mov (%rsp), %r11
    and ENTRY(jp_trampoline_arguments, ALIGNMENT_MASK), %rsp
    mov ENTRY(jp_trampoline_arguments, WORDS), %r10
    .balign 16
1:  push 8(%rbp, %r10, 8)
    push (%rbp, %r10, 8)
    sub $2, %r10
    jg 1b
    push %r11
    jmp *ENTRY(jp_trampoline_routes, TARGET)
    .cfi_endproc
    finish SYMBOL(jp_trampoline_copy_arguments)

/* As jitprof_rule: code offset, stack offset, base, saved fp, saved lr. */
#define SP 0
#define FP 1
.macro slot_rules base
    .long 0, 8, SP, 0, 0
    .long PUSHED, 16, SP, 16, 0
    .long FRAMED, 16, \base, 16, 0
    .long LEFT, 8, SP, 0, 0
.endm

    CONSTANTS
    .balign 16
define SYMBOL(jp_trampoline_rules), @object
    slot_rules SP /* holds even under a target that does not say where it saved rbp */
    slot_rules FP
    finish SYMBOL(jp_trampoline_rules)
