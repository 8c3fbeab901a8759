/* The registers of the running function. */
#ifndef JP_ARCH_AARCH64_CAPTURE_H
#define JP_ARCH_AARCH64_CAPTURE_H

#include "arch/registers.h"

/* Naming x30 as changed makes the function save its return address before this. */
JP_INLINE void jp_registers_capture(jp_registers *registers) {
    __asm__ volatile("stp x19, x20, [%0, #8 * 19]\n"
                     "stp x21, x22, [%0, #8 * 21]\n"
                     "stp x23, x24, [%0, #8 * 23]\n"
                     "stp x25, x26, [%0, #8 * 25]\n"
                     "stp x27, x28, [%0, #8 * 27]\n"
                     "str x29, [%0, #8 * 29]\n"
                     "mov x16, sp\n"
                     "adr x17, .\n"
                     "stp x16, x17, [%0, #8 * 31]\n"
                     :
                     : "r"(registers->value)
                     : "x16", "x17", "x30", "memory");
    registers->known = JP_CALLEE_SAVED | (uint64_t)1 << JP_SP | (uint64_t)1 << JP_IP;
}

#endif
