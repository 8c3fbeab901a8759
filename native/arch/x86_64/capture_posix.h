/* The registers of the running function. */
#ifndef JP_ARCH_X86_64_CAPTURE_POSIX_H
#define JP_ARCH_X86_64_CAPTURE_POSIX_H

#include "arch/registers.h"

JP_INLINE void jp_registers_capture(jp_registers *registers) {
    __asm__ volatile("mov %%rbx, 8*%c1(%0); mov %%rbp, 8*%c2(%0); mov %%rsp, 8*%c3(%0);"
                     "mov %%r12, 8*%c4(%0); mov %%r13, 8*%c4+8(%0);"
                     "mov %%r14, 8*%c4+16(%0); mov %%r15, 8*%c4+24(%0);"
                     "lea 0(%%rip), %%rax; mov %%rax, 8*%c5(%0)"
                     :
                     : "D"(registers->value), "i"(JP_RBX), "i"(JP_RBP), "i"(JP_RSP), "i"(JP_R12),
                       "i"(JP_RIP)
                     : "rax", "memory");
    registers->known = JP_CALLEE_SAVED | 1u << JP_RSP | 1u << JP_RIP;
}

#endif
