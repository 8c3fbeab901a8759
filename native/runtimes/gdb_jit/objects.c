#include "runtimes/gdb_jit/objects.h"

#include <stdio.h>
#include <stdlib.h>

#include "binary/elf.h"
#include "registry/generated_code.h"

/* What one symbol or one unwind record says of a function. */
typedef struct {
    uintptr_t start, size, section_end;
    const char *symbol; /* or NULL */
    bool is_exported;
    jp_cursor cie, fde;
} candidate;

typedef struct {
    jp_elf elf;
    const jp_elf_symbol *symbols;
    size_t symbol_count;
    jp_buffer candidates;
    bool has_unread_records;
} object;

static const jp_elf_section *loaded_code(const jp_elf *elf, size_t index) {
    const jp_elf_section *section = jp_elf_section_at(elf, index);
    return section && section->sh_addr && (section->sh_flags & SHF_EXECINSTR) ? section : NULL;
}

/* Some producers call a file linked and leave its symbols as offsets, or the other way round. */
static uintptr_t address_of(const jp_elf_symbol *symbol, const jp_elf_section *section) {
    return symbol->st_value + (symbol->st_value < section->sh_addr ? section->sh_addr : 0);
}

static void read_symbols(object *object) {
    const jp_elf *elf = &object->elf;
    const jp_elf_section *table = jp_elf_section_of_type(elf, SHT_SYMTAB);
    table = table ? table : jp_elf_section_of_type(elf, SHT_DYNSYM);
    object->symbols = jp_elf_rows(elf, table, sizeof(Elf64_Sym), &object->symbol_count);
    for (size_t i = 0; i < object->symbol_count; i++) {
        const jp_elf_symbol *symbol = &object->symbols[i];
        const jp_elf_section *section = loaded_code(elf, symbol->st_shndx);
        bool is_exported = ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
        int type = ELF64_ST_TYPE(symbol->st_info);
        if (!section || !(type == STT_FUNC || (type == STT_NOTYPE && is_exported)))
            continue;
        candidate candidate = {.start = address_of(symbol, section),
                               .size = symbol->st_size,
                               .section_end = section->sh_addr + section->sh_size,
                               .symbol = jp_elf_string(elf, table->sh_link, symbol->st_name),
                               .is_exported = is_exported};
        if (*candidate.symbol && candidate.start < candidate.section_end &&
            candidate.size <= candidate.section_end - candidate.start)
            jp_buffer_add(&object->candidates, &candidate, sizeof candidate);
    }
}

typedef struct {
    const jp_elf_relocation *rows;
    size_t count, next;
} relocations;

static relocations relocations_of(const jp_elf *elf, const jp_elf_section *patched) {
    relocations found = {0};
    const jp_elf_section *table;
    for (size_t i = 0; !found.count && (table = jp_elf_section_at(elf, i)); i++)
        if (table->sh_type == SHT_RELA && jp_elf_section_at(elf, table->sh_info) == patched)
            found.rows = jp_elf_rows(elf, table, sizeof(Elf64_Rela), &found.count);
    return found;
}

/* What the relocation at this offset points to, or 0. Assemblers write them in order. */
static uintptr_t target_at(const object *object, relocations *table, size_t offset) {
    while (table->next < table->count && table->rows[table->next].r_offset < offset)
        table->next++;
    if (table->next == table->count || table->rows[table->next].r_offset != offset)
        return 0;
    const jp_elf_relocation *row = &table->rows[table->next];
    if (ELF64_R_SYM(row->r_info) >= object->symbol_count)
        return 0;
    const jp_elf_symbol *symbol = &object->symbols[ELF64_R_SYM(row->r_info)];
    const jp_elf_section *section = loaded_code(&object->elf, symbol->st_shndx);
    return section ? address_of(symbol, section) + (uintptr_t)row->r_addend : 0;
}

static bool is_in_code(const jp_elf *elf, uintptr_t start, size_t size) {
    for (size_t i = 0; i < elf->section_count; i++) {
        const jp_elf_section *code = loaded_code(elf, i);
        if (code && size <= code->sh_size && start - code->sh_addr <= code->sh_size - size)
            return true;
    }
    return false;
}

/* With its length. It has failed at the end of the entries. */
static jp_cursor entry_at(const uint8_t *at, const uint8_t *end) {
    jp_cursor header = {at, end, false}, rest = header;
    uint64_t length = jp_cursor_unsigned(&header, 4);
    if (length < 4)
        jp_cursor_fail(&rest);
    return jp_cursor_take(&rest, length + 4);
}

static void read_unwind_records(object *object) {
    enum { CIE_POINTER = 4, FIRST_ADDRESS = 8, IS_FROM_HERE = 0x10 };
    const jp_elf_section *section = jp_elf_section_named(&object->elf, ".eh_frame");
    size_t size;
    const uint8_t *data = jp_elf_rows(&object->elf, section, 1, &size);
    if (!size)
        return;
    relocations table = relocations_of(&object->elf, section);
    const uint8_t *end = data + size;
    for (jp_cursor entry = entry_at(data, end); !entry.failed; entry = entry_at(entry.end, end)) {
        size_t offset = (size_t)(entry.at - data);
        uint64_t back = jp_cursor_unsigned(&(jp_cursor){entry.at + CIE_POINTER, end, false}, 4);
        if (back == 0)
            continue;
        candidate candidate = {.fde = entry};
        jp_fde fde;
        if (back <= offset + CIE_POINTER &&
            jp_cfi_parse(candidate.cie = entry_at(entry.at + CIE_POINTER - back, end), entry,
                         &fde)) {
            uintptr_t moved =
                fde.pointer_encoding & IS_FROM_HERE ? section->sh_addr - (uintptr_t)data : 0;
            candidate.start =
                table.count ? target_at(object, &table, offset + FIRST_ADDRESS) : fde.start + moved;
            candidate.size = fde.end - fde.start;
        }
        if (candidate.size && is_in_code(&object->elf, candidate.start, candidate.size))
            jp_buffer_add(&object->candidates, &candidate, sizeof candidate);
        else
            object->has_unread_records = true;
    }
}

/* Of several names for one function, an exported one comes last. */
static int by_start(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : a->is_exported - b->is_exported;
}

/* Joins the candidates that share the first one's start, and returns the one after them. */
static const candidate *join(const candidate *next, const candidate *end, candidate *function) {
    candidate record = {0};
    *function = (candidate){.start = next->start};
    for (; next < end && next->start == function->start; next++)
        *(next->symbol ? function : &record) = *next;
    if (!function->size)
        function->size = record.size;
    if (!function->size) {
        bool is_last = next == end || next->start > function->section_end;
        function->size = (is_last ? function->section_end : next->start) - function->start;
    }
    if (record.size >= function->size)
        function->cie = record.cie, function->fde = record.fde;
    return next;
}

/* Rules can be derived only for code that is entered by a call. A piece that was split off a
 * function is not, and a record that could not be read may have said the same. */
static bool can_have_rules(const object *object, const candidate *function) {
    return function->fde.at ||
           (function->symbol && !object->has_unread_records && !strstr(function->symbol, ".cold") &&
            !strstr(function->symbol, ".__part."));
}

static jitprof_region *register_function(const candidate *function, jp_image *image,
                                         const jp_object_source *source) {
    char unnamed[48], *qualified = NULL;
    snprintf(unnamed, sizeof unnamed, "<unnamed code at %#zx>", (size_t)function->start);
    if (source->name && function->symbol &&
        !(qualified = jp_text_new("%s.<%s>", source->name, function->symbol)))
        return NULL;
    const char *plain = function->symbol ? function->symbol : unnamed;
    jp_buffer cfi = {0};
    if (function->fde.at) {
        jp_buffer_add(&cfi, function->cie.at, (size_t)(function->cie.end - function->cie.at));
        jp_buffer_add(&cfi, function->fde.at, (size_t)(function->fde.end - function->fde.at));
    }
    jitprof_code code = {.address = (const void *)function->start,
                         .size = function->size,
                         .name = qualified ? qualified : plain,
                         .file = source->file,
                         .first_line = source->first_line,
                         .cfi = cfi.bytes,
                         .cfi_size = cfi.size};
    jp_code_extras extras = {.symbol = function->symbol, .image = image, .was_found = true};
    jitprof_region *region = cfi.failed ? NULL : jp_code_register(&code, &extras);
    jp_buffer_free(&cfi);
    free(qualified);
    return region;
}

void jp_object_register(jp_image *image, const jp_object_source *source, jp_buffer *regions) {
    object object = {0};
    if (!jp_elf_open(&object.elf, image->bytes, image->size))
        return;
    read_symbols(&object);
    read_unwind_records(&object);
    size_t count = object.candidates.failed ? 0 : object.candidates.size / sizeof(candidate);
    if (count)
        qsort(object.candidates.bytes, count, sizeof(candidate), by_start);
    const candidate *first = (const candidate *)object.candidates.bytes;
    for (const candidate *next = first; count && next < first + count;) {
        candidate function;
        next = join(next, first + count, &function);
        jitprof_region *region =
            can_have_rules(&object, &function) ? register_function(&function, image, source) : NULL;
        if (!region)
            continue;
        jp_buffer_add(regions, &region, sizeof region);
        if (regions->failed)
            jitprof_close_code(region);
    }
    jp_buffer_free(&object.candidates);
}
