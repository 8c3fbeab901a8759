/* A library calls others through the slots of its global offset table. */
#include "imports_linux.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "imports_system.h"
#include "os.h"

typedef struct dl_phdr_info library;

typedef struct {
    uintptr_t address;
    jp_import_change *change;
} search;

static const Elf64_Phdr *segment_at(const library *library, uint32_t type, uintptr_t address) {
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type == type &&
            address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static uint64_t dynamic_value(const library *library, int64_t tag) {
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        if (library->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        const Elf64_Dyn *entry = (void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    }
    return 0;
}

/* Some loaders add the bias to these entries, and some do not. */
static const void *dynamic_table(const library *library, int64_t tag) {
    uintptr_t value = dynamic_value(library, tag);
    if (value && !segment_at(library, PT_LOAD, value))
        value += library->dlpi_addr;
    return (const void *)value;
}

/* On aarch64 it may be 4, 16 or 64 KiB. */
static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static uintptr_t page_of(uintptr_t address) {
    return address - address % page_size();
}

/* The loader makes the RELRO segment read-only, but for a last page that it does not fill. */
static bool is_read_only(const library *library, uintptr_t slot) {
    const Elf64_Phdr *relro = segment_at(library, PT_GNU_RELRO, slot);
    return relro && slot < page_of(library->dlpi_addr + relro->p_vaddr + relro->p_memsz);
}

static bool is_bound(const library *library, void *const *slot) {
    return !segment_at(library, PT_LOAD, (uintptr_t)*slot);
}

static bool change_slot(const library *library, void **slot, const jp_import_change *change) {
    const Elf64_Phdr *segment = segment_at(library, PT_LOAD, (uintptr_t)slot);
    if (!segment || (segment->p_flags & (PF_W | PF_X)) != PF_W)
        return false;
    void *page = (void *)page_of((uintptr_t)slot);
    bool is_protected = is_read_only(library, (uintptr_t)slot);
    if (is_protected && mprotect(page, page_size(), PROT_READ | PROT_WRITE) != 0)
        return false;
    bool is_changed = jp_import_swap(change, slot, is_bound(library, slot));
    if (is_protected)
        mprotect(page, page_size(), PROT_READ);
    return is_changed;
}

/* Slots are found by name, so the types of relocation, which differ by machine, do not matter. */
static void change_slots(const library *library, int64_t table, int64_t size,
                         jp_import_change *change) {
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    const Elf64_Rela *entries = dynamic_table(library, table);
    size_t count = symbols && names && entries ? dynamic_value(library, size) / sizeof *entries : 0;
    /* Most of that table has no names, and comes first. */
    for (size_t i = table == DT_RELA ? dynamic_value(library, DT_RELACOUNT) : 0; i < count; i++) {
        if (strcmp(names + symbols[ELF64_R_SYM(entries[i].r_info)].st_name, change->import->name))
            continue;
        void **slot = (void **)(library->dlpi_addr + entries[i].r_offset);
        if (change->binds && table == DT_JMPREL && !is_bound(library, slot) &&
            !is_read_only(library, (uintptr_t)slot))
            atomic_store((void *_Atomic *)slot, change->import->original);
        change->slots++;
        change->failures += !change_slot(library, slot, change);
    }
}

static void change_all_slots(const library *library, jp_import_change *change) {
    change_slots(library, DT_JMPREL, DT_PLTRELSZ, change);
    change_slots(library, DT_RELA, DT_RELASZ, change); /* for code built with -fno-plt */
}

static int change_library(library *library, size_t size, void *data) {
    (void)size;
    const search *search = data;
    if (!segment_at(library, PT_LOAD, search->address))
        return 0;
    change_all_slots(library, search->change);
    return 1;
}

/* Returns what the last visit did. */
static int visit_libraries(int (*visit)(library *library, size_t size, void *data), void *data) {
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

static int read_load_count(library *library, size_t size, void *count) {
    (void)size;
    *(uint64_t *)count = library->dlpi_adds;
    return 1;
}

uint64_t jp_imports_load_count(void) {
    uint64_t count = 0;
    visit_libraries(read_load_count, &count);
    return count;
}

/* By the GNU hash table: a header, a Bloom filter, buckets, and chains of hashes whose lowest bit
 * marks the last. */
static void *find_export(const library *library, const char *name) {
    const uint32_t *header = dynamic_table(library, DT_GNU_HASH);
    const Elf64_Sym *symbols = dynamic_table(library, DT_SYMTAB);
    const char *names = dynamic_table(library, DT_STRTAB);
    if (!header || !header[0] || !symbols || !names)
        return NULL;
    uint32_t bucket_count = header[0], first_hashed = header[1], hash = 5381;
    const uint32_t *buckets = header + 4 + 2 * header[2], *chains = buckets + bucket_count;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    for (uint32_t i = buckets[hash % bucket_count]; i && i >= first_hashed; i++) {
        if (symbols[i].st_shndx != SHN_UNDEF && strcmp(names + symbols[i].st_name, name) == 0)
            return (void *)(library->dlpi_addr + symbols[i].st_value);
        if (chains[i - first_hashed] & 1)
            break;
    }
    return NULL;
}

typedef struct {
    const char *name;
    void *address;
} definition;

static int stop_at_second_definition(library *library, size_t size, void *data) {
    (void)size;
    definition *first = data;
    void *address = find_export(library, first->name);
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

static int redirect_library(library *library, size_t size, void *data) {
    (void)size;
    const redirection *wanted = data;
    if (library->dlpi_adds != wanted->load_count)
        return 1;
    for (size_t i = 0; i < wanted->count; i++) {
        jp_import import = wanted->imports[i];
        /* A program that is not position-independent may lend the original its own PLT entry. */
        if (import.original && !segment_at(library, PT_LOAD, (uintptr_t)import.original))
            change_all_slots(library, &(jp_import_change){.import = &import, .binds = true});
    }
    return 0;
}

bool jp_imports_redirect_everywhere(const jp_import *imports, size_t count, uint64_t load_count) {
    /* The loader lists a library before it relocates it, but holds the lock that this takes. */
    dladdr(imports, &(Dl_info){0});
    return !visit_libraries(redirect_library, &(redirection){imports, count, load_count});
}
