/* One pass over every library changes the slots that lead to the originals. For the C library's
 * functions, its dynamic symbols are first pointed at the hooks, which serves every later lookup.
 */
#include "patch/interpose_linux.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/publish.h"
#include "binary/loaded_elf_linux.h"
#include "os/loader_linux.h"

typedef struct {
    const jp_import *imports;
    size_t count;
    uint64_t load_count;   /* or 0 for any */
    jp_loaded_elf libc[2]; /* before glibc 2.34, libpthread has some of the functions too */
    size_t libc_count;     /* 0 unless their symbols are redefined */
    bool is_refused, is_unfinished;
} patch;

static bool is_libc(const jp_loaded_elf *library) {
    const char *names = jp_elf_dynamic_table(library, DT_STRTAB);
    const char *name = names ? names + jp_elf_dynamic_value(library, DT_SONAME) : "";
    return !strcmp(name, "libc.so.6") || !strcmp(name, "libpthread.so.0");
}

static bool store(const jp_loaded_elf *library, void *place, uintptr_t old, uintptr_t new) {
    if (!jp_elf_allow_writing(library, place, true))
        return false;
    atomic_compare_exchange_strong((_Atomic uintptr_t *)place, &old, new);
    jp_elf_allow_writing(library, place, false);
    return true;
}

static void redefine(patch *patch, const jp_loaded_elf *library, jp_import *import, bool is_ready) {
    patch->is_refused |= !jp_elf_dynamic_table(library, DT_GNU_HASH);
    for (Elf64_Sym *symbol = NULL;
         (symbol = jp_elf_next_definition(library, import->name, symbol));) {
        uintptr_t address = library->dlpi_addr + symbol->st_value;
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
            !jp_elf_segment_at(library, PT_LOAD, address))
            continue;
        if (!import->original)
            import->original = (void *)address;
        if (is_ready && !store(library, &symbol->st_value, symbol->st_value,
                               (uintptr_t)import->hook - library->dlpi_addr))
            patch->is_refused = true;
    }
}

/* Adding 0 by way of the kernel cannot fault. */
static bool is_writable(void *address) {
    uint32_t unused = 0;
    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, NULL, address,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

/* Under redefined symbols, a slot may hold any version of the function, and one that is not bound
 * yet will find the hook by itself. Otherwise such a slot, which leads into its own library, would
 * not. */
static bool leads_to_original(const patch *patch, const jp_loaded_elf *library,
                              const jp_elf_slot *slot, const jp_import *import, uintptr_t target) {
    for (size_t i = 0; i < patch->libc_count; i++)
        if (jp_elf_segment_at(&patch->libc[i], PT_LOAD, target))
            return true;
    bool is_unbound = slot->may_be_lazy && jp_elf_segment_at(library, PT_LOAD, target) &&
                      !jp_elf_is_relro(library, (uintptr_t)slot->place);
    return !patch->libc_count && (target == (uintptr_t)import->original || is_unbound);
}

JP_READS_ANYTHING static void rebind(const jp_loaded_elf *library, const jp_elf_slot *found,
                                     void *context) {
    patch *patch = context;
    const char *name = found->name;
    void **slot = found->place;
    for (const jp_import *import = patch->imports; import < patch->imports + patch->count;
         import++) {
        /* A program that is not position-independent may lend the original its own PLT entry. */
        if (!import->original || *name != *import->name || strcmp(name, import->name) ||
            (uintptr_t)slot % sizeof *slot ||
            jp_elf_segment_at(library, PT_LOAD, (uintptr_t)import->original))
            continue;
        uintptr_t target = (uintptr_t)*slot;
        /* The loader is still relocating, and is about to protect the page. */
        if (jp_elf_is_relro(library, (uintptr_t)slot) && is_writable(slot))
            patch->is_unfinished = true;
        else if (leads_to_original(patch, library, found, import, target))
            patch->is_refused |= !store(library, slot, target, (uintptr_t)import->hook);
    }
}

static int find_libc(jp_loaded_elf *library, size_t size, void *data) {
    (void)size;
    patch *patch = data;
    if (patch->libc_count < JP_COUNT(patch->libc) && is_libc(library))
        patch->libc[patch->libc_count++] = *library;
    return 0;
}

static int rebind_library(jp_loaded_elf *library, size_t size, void *data) {
    (void)size;
    patch *patch = data;
    if (patch->load_count && library->dlpi_adds != patch->load_count)
        return 1;
    if (!patch->libc_count ||
        !(is_libc(library) || jp_elf_segment_at(library, PT_LOAD, (uintptr_t)rebind)))
        jp_elf_visit_slots(library, rebind, patch);
    return 0;
}

static void redefine_all(patch *patch, jp_import *imports, bool is_ready) {
    for (size_t library = 0; library < patch->libc_count; library++)
        for (size_t i = 0; i < patch->count; i++)
            redefine(patch, &patch->libc[library], &imports[i], is_ready);
}

enum jp_interposed jp_interpose(jp_import *imports, size_t count) {
    patch patch = {.imports = imports, .count = count};
    jp_os_lock(JP_LOCK_LIBRARIES);
    dl_iterate_phdr(find_libc, &patch);
    redefine_all(&patch, imports, false);
    jp_publish_for_hook();
    redefine_all(&patch, imports, true);
    dl_iterate_phdr(rebind_library, &patch);
    jp_os_unlock(JP_LOCK_LIBRARIES);
    if (patch.is_refused || !patch.libc_count)
        return JP_NOT_INTERPOSED;
    return patch.is_unfinished ? JP_INTERPOSED_SO_FAR : JP_INTERPOSED;
}

bool jp_imports_redirect_everywhere(const jp_import *imports, size_t count, uint64_t load_count) {
    /* The loader lists a library before it relocates it, but holds the lock that this takes. */
    dladdr(imports, &(Dl_info){0});
    patch patch = {.imports = imports, .count = count, .load_count = load_count};
    return !jp_os_visit_libraries(rebind_library, &patch);
}

static int read_load_count(jp_loaded_elf *library, size_t size, void *count) {
    (void)size;
    *(uint64_t *)count = library->dlpi_adds;
    return 1;
}

uint64_t jp_imports_load_count(void) {
    uint64_t count = 0;
    jp_os_visit_libraries(read_load_count, &count);
    return count;
}

static int stop_at_second_definition(jp_loaded_elf *library, size_t size, void *data) {
    (void)size;
    jp_import *first = data;
    const Elf64_Sym *symbol = jp_elf_next_definition(library, first->name, NULL);
    if (symbol && first->original)
        return 1;
    if (symbol)
        first->original = (void *)(library->dlpi_addr + symbol->st_value);
    return 0;
}

void *jp_imports_only_definition(const char *name) {
    jp_import first = {.name = name};
    return jp_os_visit_libraries(stop_at_second_definition, &first) ? NULL : first.original;
}
