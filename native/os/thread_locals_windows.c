/* Reading another thread's own values out of its environment block. */
#include "os/system_windows.h"

#include "binary/pe.h"
#include "os/suspension.h"

enum { FIRST_SLOTS = 64, ALL_SLOTS = FIRST_SLOTS + 1024, WORD_OF_VARIABLES = 11 };

static const void *in_slot(const TEB *block, DWORD slot) {
    if (slot < FIRST_SLOTS)
        return block->TlsSlots[slot];
    void *const *more = block->TlsExpansionSlots;
    return more && slot < ALL_SLOTS ? more[slot - FIRST_SLOTS] : NULL;
}

/* NULL before the thread has begun, and after it has ended. */
static const uint8_t *variables_of(const TEB *block, DWORD library_index) {
    uint8_t *const *each_library = block->Reserved1[WORD_OF_VARIABLES];
    return each_library ? each_library[library_index] : NULL;
}

const void *jp_local_of(const jp_target *target, jp_local local) {
    const TEB *block = (const TEB *)target->block;
    if (!local.is_indirect)
        return in_slot(block, local.slot);
    const uint8_t *variables = variables_of(block, local.slot);
    return variables ? *(void *const *)(variables + local.offset) : NULL;
}

static bool find_variable(const void *value, uintptr_t address, jp_local *found) {
    void *base;
    if (!RtlPcToFileHeader((void *)address, &base))
        return false;
    jp_cursor table = jp_pe_directory(base, JP_PE_THREAD_LOCALS);
    if (table.failed)
        return false;
    const IMAGE_TLS_DIRECTORY64 *locals = (const void *)table.at;
    size_t size = locals->EndAddressOfRawData - locals->StartAddressOfRawData;
    jp_target self = jp_target_self();
    *found = (jp_local){.slot = *(const DWORD *)locals->AddressOfIndex, .is_indirect = true};
    for (; found->offset + sizeof value <= size; found->offset += sizeof value)
        if (jp_local_of(&self, *found) == value)
            return true;
    return false;
}

bool jp_local_find(const void *value, uintptr_t address, jp_local *found) {
    for (*found = (jp_local){0}; found->slot < ALL_SLOTS; found->slot++)
        if (in_slot(NtCurrentTeb(), found->slot) == value)
            return true;
    return find_variable(value, address, found);
}

static DWORD shown_slot = TLS_OUT_OF_INDEXES;
static char has_ended; /* its address is the mark */

void jp_target_publish(const void *thread) {
    if (in_slot(NtCurrentTeb(), shown_slot) != &has_ended)
        TlsSetValue(shown_slot, (void *)thread);
}

const void *jp_target_published(const jp_target *target) {
    const void *shown = in_slot((const TEB *)target->block, shown_slot);
    return shown == &has_ended ? NULL : shown;
}

static void hide(void) {
    TlsSetValue(shown_slot, &has_ended);
}

JP_AT_LOAD(prepare_to_show_threads) {
    shown_slot = TlsAlloc();
    jp_windows_on_thread_end(hide);
}
