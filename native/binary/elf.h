/* The tables of a 64-bit ELF file in memory, which may be malformed. Results point into its bytes,
 * and are NULL where it lacks something. Handler-safe. */
#ifndef JP_BINARY_ELF_H
#define JP_BINARY_ELF_H

#include <elf.h>
#include <stdbool.h>
#include <string.h>

/* `bytes` is aligned to a word. */
typedef struct {
    const uint8_t *bytes;
    size_t size;
    const Elf64_Ehdr *header;
    const void *sections;
    size_t section_count;
} jp_elf;

static inline const void *jp_elf_part(const jp_elf *elf, uint64_t offset, uint64_t size) {
    return offset <= elf->size && size <= elf->size - offset ? elf->bytes + offset : NULL;
}

/* Some producers pack their tables with no regard to alignment. */
typedef Elf64_Shdr jp_elf_section __attribute__((aligned(1)));
typedef Elf64_Sym jp_elf_symbol __attribute__((aligned(1)));
typedef Elf64_Rela jp_elf_relocation __attribute__((aligned(1)));

static inline bool jp_elf_open(jp_elf *elf, const uint8_t *bytes, size_t size) {
    *elf = (jp_elf){.bytes = bytes, .size = size, .header = (const Elf64_Ehdr *)bytes};
    if (size < sizeof *elf->header || memcmp(bytes, ELFMAG "\2\1", SELFMAG + 2) ||
        elf->header->e_shentsize != sizeof(Elf64_Shdr))
        return false;
    elf->section_count = elf->header->e_shnum;
    elf->sections = jp_elf_part(elf, elf->header->e_shoff, elf->section_count * sizeof(Elf64_Shdr));
    return elf->sections != NULL;
}

static inline const jp_elf_section *jp_elf_section_at(const jp_elf *elf, size_t index) {
    return index < elf->section_count ? (const jp_elf_section *)elf->sections + index : NULL;
}

/* A section's rows of this size. With no such section, or a damaged one, there are none. */
static inline const void *jp_elf_rows(const jp_elf *elf, const jp_elf_section *section,
                                      size_t row_size, size_t *count) {
    const void *rows = section && section->sh_type != SHT_NOBITS
                           ? jp_elf_part(elf, section->sh_offset, section->sh_size)
                           : NULL;
    *count = rows ? section->sh_size / row_size : 0;
    return rows;
}

/* Empty if there is no such string. */
static inline const char *jp_elf_string(const jp_elf *elf, size_t table, size_t offset) {
    size_t size;
    const char *strings = jp_elf_rows(elf, jp_elf_section_at(elf, table), 1, &size);
    return offset < size && memchr(strings + offset, 0, size - offset) ? strings + offset : "";
}

static inline const jp_elf_section *jp_elf_section_named(const jp_elf *elf, const char *name) {
    const jp_elf_section *section;
    for (size_t i = 0; (section = jp_elf_section_at(elf, i)); i++)
        if (!strcmp(jp_elf_string(elf, elf->header->e_shstrndx, section->sh_name), name))
            return section;
    return NULL;
}

static inline const jp_elf_section *jp_elf_section_of_type(const jp_elf *elf, uint32_t type) {
    const jp_elf_section *section;
    for (size_t i = 0; (section = jp_elf_section_at(elf, i)); i++)
        if (section->sh_type == type)
            return section;
    return NULL;
}

#endif
