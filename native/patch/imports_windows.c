/* A DLL calls others through the slots of its import address table, which the loader has bound. */
#include "patch/imports_system.h"

#include "os/system_windows.h"

#include <string.h>

#include "binary/pe.h"
#include "os/os.h"

static bool change_slot(void **slot, const jp_import_change *change) {
    enum {
        RUNS = PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY
    };
    MEMORY_BASIC_INFORMATION page;
    DWORD before;
    /* Some linkers put the table among the code, which other threads may be running. */
    if (!VirtualQuery(slot, &page, sizeof page) ||
        !VirtualProtect(slot, sizeof *slot,
                        page.Protect & RUNS ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE, &before))
        return false;
    bool is_changed = jp_import_swap(change, slot, true);
    VirtualProtect(slot, sizeof *slot, before, &before);
    return is_changed;
}

static bool is_named(const uint8_t *base, uint64_t entry, const char *name) {
    if (IMAGE_SNAP_BY_ORDINAL64(entry))
        return false;
    jp_cursor rest = jp_pe_at(base, (uint32_t)entry + offsetof(IMAGE_IMPORT_BY_NAME, Name));
    jp_cursor text = jp_cursor_take(&rest, strlen(name) + 1);
    return !text.failed && memcmp(text.at, name, strlen(name) + 1) == 0;
}

/* The names and the slots are two lists in the same order. */
static void change_imports_from(const uint8_t *base, const IMAGE_IMPORT_DESCRIPTOR *source,
                                jp_import_change *change) {
    jp_cursor names = jp_pe_at(base, source->OriginalFirstThunk);
    jp_cursor slots = jp_pe_at(base, source->FirstThunk);
    for (uint64_t entry; (entry = jp_cursor_unsigned(&names, sizeof entry));) {
        jp_cursor slot = jp_cursor_take(&slots, sizeof(void *));
        if (slot.failed || !is_named(base, entry, change->import->name))
            continue;
        change->slots++;
        change->failures += !change_slot((void **)slot.at, change);
    }
}

void jp_import_change_slots(uintptr_t address, jp_import_change *change) {
    HMODULE library; /* which this keeps loaded */
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (LPCWSTR)address, &library))
        return;
    const uint8_t *base = (const uint8_t *)library;
    jp_cursor sources = jp_pe_directory(base, JP_PE_IMPORTS);
    jp_os_lock(JP_LOCK_LIBRARIES);
    for (IMAGE_IMPORT_DESCRIPTOR source;;) {
        jp_cursor bytes = jp_cursor_take(&sources, sizeof source);
        if (bytes.failed)
            break;
        memcpy(&source, bytes.at, sizeof source);
        if (source.OriginalFirstThunk)
            change_imports_from(base, &source, change);
    }
    jp_os_unlock(JP_LOCK_LIBRARIES);
    FreeLibrary(library);
}
