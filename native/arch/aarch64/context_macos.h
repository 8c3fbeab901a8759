/* The registers that macOS keeps for a thread. */
#ifndef JP_ARCH_AARCH64_CONTEXT_MACOS_H
#define JP_ARCH_AARCH64_CONTEXT_MACOS_H

#include <mach/mach.h>
#include <string.h>

#include "arch/registers.h"

#define JP_SYSTEM_CALL {0x01, 0x10, 0x00, 0xd4} /* svc #0x80 */

static inline bool jp_context_fetch(thread_t port, jp_registers *registers) {
    arm_thread_state64_t state;
    if (thread_get_state(port, ARM_THREAD_STATE64, (thread_state_t)&state,
                         &(mach_msg_type_number_t){ARM_THREAD_STATE64_COUNT}) != KERN_SUCCESS)
        return false;
    memcpy(registers->value, state.__x, sizeof state.__x);
    registers->value[JP_FP] = arm_thread_state64_get_fp(state);
    registers->value[JP_LR] = arm_thread_state64_get_lr(state);
    registers->value[JP_SP] = arm_thread_state64_get_sp(state);
    registers->value[JP_IP] = jp_without_signature(arm_thread_state64_get_pc(state));
    registers->known = JP_ALL_REGISTERS;
    return true;
}

#endif
