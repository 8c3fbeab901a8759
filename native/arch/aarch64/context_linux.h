/* The registers that Linux hands to a signal handler. */
#ifndef JP_ARCH_AARCH64_CONTEXT_LINUX_H
#define JP_ARCH_AARCH64_CONTEXT_LINUX_H

#include <string.h>
#include <ucontext.h>

#include "arch/registers.h"

static inline void jp_context_read(const ucontext_t *context, jp_registers *registers) {
    memcpy(registers->value, context->uc_mcontext.regs, sizeof context->uc_mcontext.regs);
    registers->value[JP_SP] = context->uc_mcontext.sp;
    registers->value[JP_IP] = context->uc_mcontext.pc;
    registers->known = JP_ALL_REGISTERS;
}

/* The registers do not tell. */
static inline bool jp_context_ends_system_call(const ucontext_t *context) {
    (void)context;
    return false;
}

#endif
