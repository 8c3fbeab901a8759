/* A library calls others through the slots of its global offset table. */
#include "patch/imports_linux.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#include "binary/loaded_elf_linux.h"
#include "os/os.h"
#include "patch/imports_system.h"

typedef struct {
    uintptr_t address;
    jp_import_change *change;
} search;

static bool is_bound(const jp_loaded_elf *library, void *const *slot) {
    return !jp_elf_segment_at(library, PT_LOAD, (uintptr_t)*slot);
}

static bool change_slot(const jp_loaded_elf *library, void **slot, const jp_import_change *change) {
    const Elf64_Phdr *segment = jp_elf_segment_at(library, PT_LOAD, (uintptr_t)slot);
    if (!segment || (segment->p_flags & (PF_W | PF_X)) != PF_W ||
        !jp_elf_allow_writing(library, slot, true))
        return false;
    bool is_changed = jp_import_swap(change, slot, is_bound(library, slot));
    jp_elf_allow_writing(library, slot, false);
    return is_changed;
}

static void change_if_named(const jp_loaded_elf *library, const jp_elf_slot *slot, void *context) {
    jp_import_change *change = context;
    if (strcmp(slot->name, change->import->name))
        return;
    if (change->binds && slot->may_be_lazy && !is_bound(library, slot->place) &&
        !jp_elf_is_relro(library, (uintptr_t)slot->place))
        atomic_store((void *_Atomic *)slot->place, change->import->original);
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

/* Returns what the last visit did. */
static int visit_libraries(int (*visit)(jp_loaded_elf *library, size_t size, void *data),
                           void *data) {
    /* The lock also keeps a fork from copying the loader's own lock while it is held. */
    jp_os_lock(JP_LOCK_LIBRARIES);
    int result = dl_iterate_phdr(visit, data);
    jp_os_unlock(JP_LOCK_LIBRARIES);
    return result;
}

void jp_import_change_slots(uintptr_t address, jp_import_change *change) {
    visit_libraries(change_library, &(search){address, change});
}

/* Every library */

static int read_load_count(jp_loaded_elf *library, size_t size, void *count) {
    (void)size;
    *(uint64_t *)count = library->dlpi_adds;
    return 1;
}

uint64_t jp_imports_load_count(void) {
    uint64_t count = 0;
    visit_libraries(read_load_count, &count);
    return count;
}

typedef struct {
    const char *name;
    void *address;
} definition;

static int stop_at_second_definition(jp_loaded_elf *library, size_t size, void *data) {
    (void)size;
    definition *first = data;
    const Elf64_Sym *symbol = jp_elf_next_definition(library, first->name, NULL);
    void *address = symbol ? (void *)(library->dlpi_addr + symbol->st_value) : NULL;
    if (first->address)
        return address != NULL;
    first->address = address;
    return 0;
}

void *jp_imports_only_definition(const char *name) {
    definition first = {name, NULL};
    return visit_libraries(stop_at_second_definition, &first) ? NULL : first.address;
}

typedef struct {
    const jp_import *imports;
    size_t count;
    uint64_t load_count;
} redirection;

static int redirect_library(jp_loaded_elf *library, size_t size, void *data) {
    (void)size;
    const redirection *wanted = data;
    if (library->dlpi_adds != wanted->load_count)
        return 1;
    for (size_t i = 0; i < wanted->count; i++) {
        jp_import import = wanted->imports[i];
        /* A program that is not position-independent may lend the original its own PLT entry. */
        if (import.original && !jp_elf_segment_at(library, PT_LOAD, (uintptr_t)import.original))
            jp_elf_visit_slots(library, change_if_named,
                               &(jp_import_change){.import = &import, .binds = true});
    }
    return 0;
}

bool jp_imports_redirect_everywhere(const jp_import *imports, size_t count, uint64_t load_count) {
    /* The loader lists a library before it relocates it, but holds the lock that this takes. */
    dladdr(imports, &(Dl_info){0});
    return !visit_libraries(redirect_library, &(redirection){imports, count, load_count});
}
