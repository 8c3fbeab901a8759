/* arm64's registers, by their DWARF numbers, and what its calling convention promises. */
#ifndef JP_BASE_ABI_AARCH64_H
#define JP_BASE_ABI_AARCH64_H

#include <stdint.h>

enum {
    JP_X0,
    JP_X1,
    JP_X16 = 16, /* the linker's stubs may change these two on the way to any function */
    JP_X17,
    JP_X19 = 19,
    JP_FP = 29,
    JP_LR,
    JP_SP,
    JP_IP,
    JP_REGISTER_COUNT,
};

#define JP_ARCHITECTURE "aarch64"

/* Registers that a call leaves as they were, one bit each: x19 to x29. */
#define JP_CALLEE_SAVED (((uint64_t)1 << JP_LR) - ((uint64_t)1 << JP_X19))

/* A call pushes nothing. It leaves the return address in the link register, and a function that
 * makes calls saves that where it likes. */
#define JP_HAS_LINK_REGISTER 1
#define JP_RETURN_ADDRESS_DEPTH 0

/* The stack pointer is a multiple of this whenever it is used. */
#define JP_STACK_ALIGNMENT 16

/* What the usual CIE says: the CFA is sp. */
#define JP_CFI_AT_ENTRY {0x0c, JP_SP, 0}
#define JP_CFI_CODE_ALIGNMENT 4
#define JP_CFI_RETURN_COLUMN JP_LR

/* Bytes below the stack pointer that a signal leaves alone. */
#ifdef JP_ON_MACOS
#define JP_RED_ZONE 128
#else
#define JP_RED_ZONE 0
#endif

/* What a debugger writes over an instruction: brk #0. */
typedef uint32_t jp_code_unit;
#define JP_BREAKPOINT 0xd4200000

/* A return address without the signature that pointer authentication puts in its upper bits. */
static inline uintptr_t jp_without_signature(uintptr_t address) {
#ifdef JP_IS_FOREIGN_MACHINE
    return address & (((uintptr_t)1 << 48) - 1);
#else
    /* Only the processor knows how many bits that takes. Older ones take this for a no-op. */
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri */
    return link;
#endif
}

#endif
