/* Trampolines for AAPCS64 and Apple's variant of it. They change only x9 to x11, x16 and x17.
 *
 *     | stack arguments        |
 *     | return to the caller   |
 *     | caller's x29           | <- x29; sp at the target, if there are no stack arguments
 *     | padding                |
 *     | stack arguments, again | <- sp at the target otherwise
 */
#include "trampolines/object_format.h"
#include "trampolines/pool.h"

/* Stops the assembler from adding megabytes of line numbers for the pool. */
    .file 1 "pool_aarch64_posix.S"

/* Where in a slot each of these has just happened. */
#define PUSHED 8
#define FRAMED 12
#define CALLED 24

/* The fields of jp_route and jp_stack_arguments. */
#define CALLEE 0
#define TARGET 8
#define WORDS 0
#define ALIGNMENT_MASK 8

#ifdef __APPLE__
#define PAGE(name) SYMBOL(name)@PAGE
#define IN_PAGE(name) SYMBOL(name)@PAGEOFF
#else
#define PAGE(name) name
#define IN_PAGE(name) :lo12:name
#endif

/* These are hints, which older assemblers take and older processors pass over. */
#ifdef __ARM_FEATURE_BTI_DEFAULT
#define HAS_BTI 1
#define LANDING_PAD hint 34 /* bti c */
#else
#define HAS_BTI 0
#define LANDING_PAD nop
#endif

#ifndef __ARM_FEATURE_PAC_DEFAULT
#define HAS_PAC 0
#define ENTER LANDING_PAD
#elif __ARM_FEATURE_PAC_DEFAULT & 2
#define HAS_PAC 1
#define HAS_B_KEY 1
#define ENTER hint 27        /* pacibsp, a landing pad too */
#define AUTHENTICATE hint 31 /* autibsp */
#else
#define HAS_PAC 1
#define ENTER hint 25        /* paciasp, a landing pad too */
#define AUTHENTICATE hint 29 /* autiasp */
#endif

#ifdef __ARM_FEATURE_GCS_DEFAULT
#define HAS_GCS 1
#else
#define HAS_GCS 0
#endif

.macro start_framed
    .cfi_startproc
#ifdef HAS_B_KEY
    .cfi_b_key_frame
#endif
#if HAS_PAC
    .cfi_negate_ra_state
#endif
    .cfi_def_cfa x29, 16
    .cfi_offset x30, -8
    .cfi_offset x29, -16
.endm

zeroed SYMBOL(jp_trampoline_routes), JP_SLOT_COUNT*JP_ENTRY_BYTES
zeroed SYMBOL(jp_trampoline_arguments), JP_SLOT_COUNT*JP_ENTRY_BYTES

    .text
    .balign JP_SLOT_BYTES

/* A slot calls this in place of a target that has stack arguments. It leaves by a jump, so the
 * target returns straight to the slot, as the processor predicts and a shadow stack demands. The
 * slot's frame is found through x29, so an unwinder need not know that sp moves. */
define SYMBOL(jp_trampoline_copy_arguments), @function
    .cfi_startproc
    LANDING_PAD
    adr x17, LOCAL(pool) + CALLED
    sub x17, x30, x17
    lsr x17, x17, #1 /* an entry is half a slot */
    adrp x16, PAGE(jp_trampoline_arguments)
    add x16, x16, IN_PAGE(jp_trampoline_arguments)
    add x16, x16, x17
    ldr x9, [x16, #ALIGNMENT_MASK]
    and x9, x29, x9
    mov sp, x9
    ldr x9, [x16, #WORDS]
    add x16, x29, x9, lsl #3
1:  ldp x10, x11, [x16], #-16
    stp x10, x11, [sp, #-16]!
    sub x9, x9, #2
    cbnz x9, 1b
    adrp x16, PAGE(jp_trampoline_routes)
    add x16, x16, IN_PAGE(jp_trampoline_routes)
    add x16, x16, x17
    ldr x16, [x16, #TARGET]
    br x16 /* through x16, a function's landing pad takes a jump */
    .cfi_endproc
    finish SYMBOL(jp_trampoline_copy_arguments)

define SYMBOL(jp_trampoline_return), @function
LOCAL(return):
    start_framed
    mov sp, x29
    ldp x29, x30, [sp], #16
    .cfi_def_cfa sp, 0
    .cfi_restore x30
    .cfi_restore x29
#if HAS_PAC
    AUTHENTICATE
    .cfi_negate_ra_state
#endif
    ret
    .cfi_endproc
    finish SYMBOL(jp_trampoline_return)

/* Rows for every slot would be as large as the pool, and an expression cannot ask for the pc. So
 * one row stands for all, and holds from FRAMED on. Only an open slot runs what comes before that,
 * and the profiler has its rules. */
    .balign JP_SLOT_BYTES
define SYMBOL(jp_trampoline_pool), @function
LOCAL(pool):
    start_framed
    .set LOCAL(route), CALLEE
    .rept JP_SLOT_COUNT
    ENTER
    stp x29, x30, [sp, #-16]!
    mov x29, sp
    adrp x16, PAGE(jp_trampoline_routes) + LOCAL(route)
    ldr x16, [x16, IN_PAGE(jp_trampoline_routes) + LOCAL(route)]
    blr x16
    b LOCAL(return)
    brk #0
    .set LOCAL(route), LOCAL(route) + JP_ENTRY_BYTES
    .endr
    .cfi_endproc
    finish SYMBOL(jp_trampoline_pool)

/* As jitprof_rule: code offset, stack offset, base, saved fp, saved lr. */
#define SP 0
#define FP 1
.macro slot_rules base
    .long 0, 0, SP, 0, 0
    .long PUSHED, 16, SP, 16, 8
    .long FRAMED, 16, \base, 16, 8
.endm

    CONSTANTS
    .balign 16
define SYMBOL(jp_trampoline_rules), @object
    slot_rules SP /* holds even under a target that does not say where it saved x29 */
    slot_rules FP
    finish SYMBOL(jp_trampoline_rules)

/* The linker turns a protection on only if every object says that it is fit for it. */
#if defined(__ELF__) && (HAS_BTI || HAS_PAC || HAS_GCS)
#define NT_GNU_PROPERTY_TYPE_0 5
#define GNU_PROPERTY_AARCH64_FEATURE_1_AND 0xc0000000
    .section .note.gnu.property, "a", @note
    .balign 8
    .long 4, 16, NT_GNU_PROPERTY_TYPE_0
    .asciz "GNU"
    .long GNU_PROPERTY_AARCH64_FEATURE_1_AND, 4, HAS_BTI + 2 * HAS_PAC + 4 * HAS_GCS, 0
#endif
