/* Where a signal handler returns to code that has no sound unwind table, the kernel's own record of
 * the interrupted registers is read instead. Handler-safe. */
#ifndef JP_UNWIND_SIGNAL_FRAME_H
#define JP_UNWIND_SIGNAL_FRAME_H

#include "arch/registers.h"
#include "os/memory.h"

#if defined(JP_ON_AARCH64) && defined(JP_ON_LINUX) && !defined(JP_IS_FOREIGN_MACHINE)

bool jp_signal_frame_is_at(uintptr_t ip, jp_memory *memory);

/* `sp` is that of the code that the handler returns to. */
bool jp_signal_frame_read(uintptr_t sp, jp_memory *memory, jp_registers *interrupted);

#else
#define jp_signal_frame_is_at(ip, memory) false
#define jp_signal_frame_read(sp, memory, interrupted) false
#endif

#endif
