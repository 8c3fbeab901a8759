/* The C library's dynamic symbols are pointed at the hooks, which serves every later lookup. Then
 * the slots that are bound already are changed. */
#include "patch/interpose_linux.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/publish.h"
#include "binary/loaded_elf_linux.h"
#include "os/os.h"

typedef struct {
    jp_import *imports;
    size_t count;
    jp_loaded_elf libc[2]; /* before glibc 2.34, libpthread has some of the functions too */
    size_t libc_count;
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

static bool leads_into_libc(const patch *patch, uintptr_t address) {
    for (size_t i = 0; i < patch->libc_count; i++)
        if (jp_elf_segment_at(&patch->libc[i], PT_LOAD, address))
            return true;
    return false;
}

JP_READS_ANYTHING static void rebind(const jp_loaded_elf *library, const jp_elf_slot *found,
                                     void *context) {
    patch *patch = context;
    const char *name = found->name;
    void **slot = found->place;
    for (jp_import *import = patch->imports; import < patch->imports + patch->count; import++) {
        if (*name != *import->name || strcmp(name, import->name) || !import->original ||
            (uintptr_t)slot % sizeof *slot)
            continue;
        uintptr_t target = (uintptr_t)*slot;
        /* The loader is still relocating, and is about to protect the page. */
        if (jp_elf_is_relro(library, (uintptr_t)slot) && is_writable(slot))
            patch->is_unfinished = true;
        else if (leads_into_libc(patch, target))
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

static int rebind_library(jp_loaded_elf *library, size_t size, void *patch) {
    (void)size;
    if (!is_libc(library) && !jp_elf_segment_at(library, PT_LOAD, (uintptr_t)rebind))
        jp_elf_visit_slots(library, rebind, patch);
    return 0;
}

static void redefine_all(patch *patch, bool is_ready) {
    for (size_t library = 0; library < patch->libc_count; library++)
        for (size_t i = 0; i < patch->count; i++)
            redefine(patch, &patch->libc[library], &patch->imports[i], is_ready);
}

enum jp_interposed jp_interpose(jp_import *imports, size_t count) {
    patch patch = {.imports = imports, .count = count};
    jp_os_lock(JP_LOCK_LIBRARIES);
    dl_iterate_phdr(find_libc, &patch);
    redefine_all(&patch, false);
    jp_publish_for_hook();
    redefine_all(&patch, true);
    dl_iterate_phdr(rebind_library, &patch);
    jp_os_unlock(JP_LOCK_LIBRARIES);
    if (patch.is_refused || !patch.libc_count)
        return JP_NOT_INTERPOSED;
    return patch.is_unfinished ? JP_INTERPOSED_SO_FAR : JP_INTERPOSED;
}
