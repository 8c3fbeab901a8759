/* The kernel leaves its return stub without a table, so that unwinders go by its two instructions.
 */
#include "unwind/signal_frame.h"

#include "arch/aarch64/decode.h"

#define SYSTEM_CALL 0xd4000001

bool jp_signal_frame_is_at(uintptr_t ip, jp_memory *memory) {
    uintptr_t code;
    if (!jp_memory_read(memory, ip, &code))
        return false;
    if ((uint32_t)code == SYSTEM_CALL && !jp_memory_read(memory, ip - JP_INSTRUCTION_SIZE, &code))
        return false;
    return code == ((uintptr_t)SYSTEM_CALL << 32 | JP_MOV_X8_SIGRETURN);
}

/* A siginfo_t comes first, then a ucontext_t. Its registers are in the order of DWARF's numbers. */
bool jp_signal_frame_read(uintptr_t sp, jp_memory *memory, jp_registers *interrupted) {
    enum { REGISTERS_AT = 128 + 184 };
    interrupted->known = JP_ALL_REGISTERS;
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
        if (!jp_memory_read(memory, sp + REGISTERS_AT + number * sizeof sp,
                            &interrupted->value[number]))
            return false;
    return true;
}
