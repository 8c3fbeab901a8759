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

/* Their record comes first: a magic number, a size, two status registers, and then the vectors. */
static inline jp_vector_registers jp_context_vectors(const ucontext_t *context) {
    enum { MAGIC = 0x46508001, HEAD_SIZE = 16 };
    const uint8_t *record = context->uc_mcontext.__reserved;
    uint32_t magic;
    memcpy(&magic, record, sizeof magic);
    return (jp_vector_registers){record + HEAD_SIZE, magic == MAGIC ? 32 : 0};
}

/* The registers do not tell. */
static inline bool jp_context_ends_system_call(const ucontext_t *context) {
    (void)context;
    return false;
}

#endif
