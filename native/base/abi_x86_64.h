/* x86-64's registers, by their DWARF numbers, and what its calling convention promises. */
#ifndef JP_BASE_ABI_X86_64_H
#define JP_BASE_ABI_X86_64_H

enum {
    JP_RAX,
    JP_RDX,
    JP_RCX,
    JP_RBX,
    JP_RSI,
    JP_RDI,
    JP_RBP,
    JP_RSP,
    JP_R8,
    JP_R9,
    JP_R10,
    JP_R11,
    JP_R12,
    JP_R13,
    JP_R14,
    JP_R15,
    JP_RIP,
    JP_REGISTER_COUNT,

    JP_SP = JP_RSP,
    JP_FP = JP_RBP,
    JP_IP = JP_RIP,
};

#define JP_ARCHITECTURE "x86_64"

/* Registers that a call leaves as they were, one bit each. */
#define JP_CALLEE_SAVED_ANYWHERE                                                                   \
    (1u << JP_RBX | 1u << JP_RBP | 1u << JP_R12 | 1u << JP_R13 | 1u << JP_R14 | 1u << JP_R15)
#ifdef JP_ON_WINDOWS
#define JP_CALLEE_SAVED (JP_CALLEE_SAVED_ANYWHERE | 1u << JP_RSI | 1u << JP_RDI)
#else
#define JP_CALLEE_SAVED JP_CALLEE_SAVED_ANYWHERE
#endif

/* A call pushes the return address, so it lies this far below the caller's stack pointer. */
#define JP_RETURN_ADDRESS_DEPTH 8
#define JP_HAS_LINK_REGISTER 0

/* The stack pointer is a multiple of this before a call. */
#define JP_STACK_ALIGNMENT 16

/* What the usual CIE says: the CFA is rsp + 8, and the return address lies one word below it. */
#define JP_CFI_AT_ENTRY {0x0c, JP_RSP, 8, 0x80 | JP_RIP, 1}
#define JP_CFI_CODE_ALIGNMENT 1
#define JP_CFI_RETURN_COLUMN JP_RIP

/* Bytes below the stack pointer that a signal leaves alone. Epilogues rely on it. */
#define JP_RED_ZONE 128

/* What a debugger writes over an instruction: int3. */
typedef unsigned char jp_code_unit;
#define JP_BREAKPOINT 0xcc

/* Nothing signs return addresses here. */
#define jp_without_signature(address) (address)

#endif
