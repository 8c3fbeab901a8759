/* The registers that macOS keeps for a thread. */
#ifndef JP_ARCH_X86_64_CONTEXT_MACOS_H
#define JP_ARCH_X86_64_CONTEXT_MACOS_H

#include <mach/mach.h>

#include "arch/registers.h"

#define JP_SYSTEM_CALL {0x0f, 0x05} /* syscall */

static inline bool jp_context_fetch(thread_t port, jp_registers *registers) {
    x86_thread_state64_t s;
    if (thread_get_state(port, x86_THREAD_STATE64, (thread_state_t)&s,
                         &(mach_msg_type_number_t){x86_THREAD_STATE64_COUNT}) != KERN_SUCCESS)
        return false;
    *registers = (jp_registers){
        .value = {s.__rax, s.__rdx, s.__rcx, s.__rbx, s.__rsi, s.__rdi, s.__rbp, s.__rsp, s.__r8,
                  s.__r9, s.__r10, s.__r11, s.__r12, s.__r13, s.__r14, s.__r15, s.__rip},
        .known = JP_ALL_REGISTERS,
    };
    return true;
}

#endif
