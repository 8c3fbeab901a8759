/* The registers that Linux hands to a signal handler. */
#ifndef JP_ARCH_X86_64_CONTEXT_LINUX_H
#define JP_ARCH_X86_64_CONTEXT_LINUX_H

#include <ucontext.h>

#include "arch/registers.h"

static inline void jp_context_read(const ucontext_t *context, jp_registers *registers) {
    static const int slots[JP_REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    };
    registers->known = (1u << JP_REGISTER_COUNT) - 1;
#pragma GCC unroll 32
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
        registers->value[number] = (uintptr_t)context->uc_mcontext.gregs[slots[number]];
}

static inline jp_vector_registers jp_context_vectors(const ucontext_t *context) {
    const struct _libc_fpstate *state = context->uc_mcontext.fpregs;
    return state ? (jp_vector_registers){(const uint8_t *)state->_xmm, 16}
                 : (jp_vector_registers){0};
}

/* Whether the signal arrived as a system call returned. `syscall` leaves its successor in rcx. */
static inline bool jp_context_ends_system_call(const ucontext_t *context) {
    return context->uc_mcontext.gregs[REG_RCX] == context->uc_mcontext.gregs[REG_RIP];
}

#endif
