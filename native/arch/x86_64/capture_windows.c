#include "arch/x86_64/capture_windows.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "arch/x86_64/encoding.h"

_Static_assert(sizeof(CONTEXT) == JP_CONTEXT_BYTES, "callers make room for one");

void jp_context_read(const void *context, jp_registers *registers) {
    const CONTEXT *values = context;
    const uint8_t *first = (const uint8_t *)context + offsetof(CONTEXT, Rax);
    for (unsigned number = 0; number < JP_RIP; number++)
        registers->value[jp_encoding_dwarf_number(number)] = ((const DWORD64 *)first)[number];
    registers->value[JP_RIP] = values->Rip;
    registers->known = JP_ALL_REGISTERS;
}

jp_context_capturer jp_context_find_capturer(void) {
    return (jp_context_capturer)RtlCaptureContext;
}
