/* Registers as Windows gives them. MSVC has no inline assembly, so the system captures them. */
#ifndef JP_ARCH_X86_64_CAPTURE_WINDOWS_H
#define JP_ARCH_X86_64_CAPTURE_WINDOWS_H

#include "arch/registers.h"

/* `context` is a CONTEXT. Handler-safe. */
JP_EXPORT void jp_context_read(const void *context, jp_registers *registers);

/* RtlCaptureContext, without the hundreds of names that windows.h would bring. */
typedef void (*jp_context_capturer)(void *context);
JP_EXPORT jp_context_capturer jp_context_find_capturer(void);

enum { JP_CONTEXT_BYTES = 1232 };

JP_INLINE void jp_registers_capture(jp_registers *registers) {
    _Alignas(16) uint8_t context[JP_CONTEXT_BYTES];
    jp_context_find_capturer()(context);
    jp_context_read(context, registers);
    registers->known = JP_CALLEE_SAVED | 1u << JP_RSP | 1u << JP_RIP;
}

#endif
