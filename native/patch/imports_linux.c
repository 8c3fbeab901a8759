/* A library calls others through the slots of its global offset table. */
#include "patch/imports_system.h"

#include <string.h>

#include "binary/loaded_elf_linux.h"
#include "os/loader_linux.h"

typedef struct {
    uintptr_t address;
    jp_import_change *change;
} search;

static bool change_slot(const jp_loaded_elf *library, void **slot, const jp_import_change *change) {
    const Elf64_Phdr *segment = jp_elf_segment_at(library, PT_LOAD, (uintptr_t)slot);
    if (!segment || (segment->p_flags & (PF_W | PF_X)) != PF_W ||
        !jp_elf_allow_writing(library, slot, true))
        return false;
    bool is_changed =
        jp_import_swap(change, slot, !jp_elf_segment_at(library, PT_LOAD, (uintptr_t)*slot));
    jp_elf_allow_writing(library, slot, false);
    return is_changed;
}

static void change_if_named(const jp_loaded_elf *library, const jp_elf_slot *slot, void *context) {
    jp_import_change *change = context;
    if (strcmp(slot->name, change->import->name))
        return;
    change->slots++;
    change->failures += !change_slot(library, slot->place, change);
}

static int change_library(jp_loaded_elf *library, size_t size, void *data) {
    (void)size;
    const search *search = data;
    if (!jp_elf_segment_at(library, PT_LOAD, search->address))
        return 0;
    jp_elf_visit_slots(library, change_if_named, search->change);
    return 1;
}

void jp_import_change_slots(uintptr_t address, jp_import_change *change) {
    jp_os_visit_libraries(change_library, &(search){address, change});
}
