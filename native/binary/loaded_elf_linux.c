#include "binary/loaded_elf_linux.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

const Elf64_Phdr *jp_elf_segment_at(const jp_loaded_elf *library, uint32_t type,
                                    uintptr_t address) {
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type == type &&
            address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

uint64_t jp_elf_dynamic_value(const jp_loaded_elf *library, int64_t tag) {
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
const void *jp_elf_dynamic_table(const jp_loaded_elf *library, int64_t tag) {
    uintptr_t value = jp_elf_dynamic_value(library, tag);
    if (value && !jp_elf_segment_at(library, PT_LOAD, value))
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
bool jp_elf_is_relro(const jp_loaded_elf *library, uintptr_t address) {
    const Elf64_Phdr *relro = jp_elf_segment_at(library, PT_GNU_RELRO, address);
    return relro && address < page_of(library->dlpi_addr + relro->p_vaddr + relro->p_memsz);
}

bool jp_elf_allow_writing(const jp_loaded_elf *library, const void *address, bool is_allowed) {
    const Elf64_Phdr *segment = jp_elf_segment_at(library, PT_LOAD, (uintptr_t)address);
    if (!segment)
        return false;
    if (segment->p_flags & PF_W && !jp_elf_is_relro(library, (uintptr_t)address))
        return true;
    int access =
        PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) | (is_allowed ? PROT_WRITE : 0);
    return mprotect((void *)page_of((uintptr_t)address), page_size(), access) == 0;
}

/* Slots are found by name, so the types of relocation, which differ by machine, do not matter. */
void jp_elf_visit_slots(const jp_loaded_elf *library, jp_elf_slot_visitor visit, void *context) {
    /* The second is for code built with -fno-plt. */
    static const int64_t TABLES[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    const Elf64_Sym *symbols = jp_elf_dynamic_table(library, DT_SYMTAB);
    const char *names = jp_elf_dynamic_table(library, DT_STRTAB);
    for (size_t table = 0; symbols && names && table < 2; table++) {
        const Elf64_Rela *entries = jp_elf_dynamic_table(library, TABLES[table][0]);
        size_t count =
            entries ? jp_elf_dynamic_value(library, TABLES[table][1]) / sizeof *entries : 0;
        /* Those without a symbol come first, and may be millions. */
        for (size_t i = table ? jp_elf_dynamic_value(library, DT_RELACOUNT) : 0; i < count; i++)
            if (ELF64_R_SYM(entries[i].r_info))
                visit(library,
                      &(jp_elf_slot){names + symbols[ELF64_R_SYM(entries[i].r_info)].st_name,
                                     (void **)(library->dlpi_addr + entries[i].r_offset), !table},
                      context);
    }
}

/* The table has a header, a Bloom filter, buckets, and chains of hashes whose lowest bit marks the
 * last. */
Elf64_Sym *jp_elf_next_definition(const jp_loaded_elf *library, const char *name,
                                  const Elf64_Sym *last) {
    const uint32_t *header = jp_elf_dynamic_table(library, DT_GNU_HASH);
    Elf64_Sym *symbols = (Elf64_Sym *)jp_elf_dynamic_table(library, DT_SYMTAB);
    const char *names = jp_elf_dynamic_table(library, DT_STRTAB);
    if (!header || !header[0] || !symbols || !names)
        return NULL;
    uint32_t bucket_count = header[0], first_hashed = header[1], hash = 5381;
    const uint32_t *buckets = header + 4 + 2 * header[2], *chains = buckets + bucket_count;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    for (uint32_t i = buckets[hash % bucket_count]; i && i >= first_hashed; i++) {
        if ((!last || &symbols[i] > last) && symbols[i].st_shndx != SHN_UNDEF &&
            strcmp(names + symbols[i].st_name, name) == 0)
            return &symbols[i];
        if (chains[i - first_hashed] & 1)
            break;
    }
    return NULL;
}
