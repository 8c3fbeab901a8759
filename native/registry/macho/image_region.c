#include "registry/macho/image_region.h"

#include "registry/library_description.h"
#include "tables/macho/index.h"
#include "tables/macho/machine.h"

jp_macho_special_functions jp_macho_special;

static jp_macho_index *index_of(const jp_region *library) {
    return (jp_macho_index *)(library + 1);
}

static bool find_fde(const jp_region *library, uintptr_t address, jp_fde *fde) {
    jp_macho_function function;
    if (!jp_macho_find_function(index_of(library), address, &function))
        return false;
    *fde = (jp_fde){.start = function.start,
                    .end = function.end,
                    .return_column = JP_CFI_RETURN_COLUMN,
                    .is_signal_frame = function.has_fde && function.fde.is_signal_frame};
    return true;
}

static bool is_root(uintptr_t function) {
    for (size_t i = 0; i < JP_COUNT(jp_macho_special.roots); i++)
        if (function == jp_macho_special.roots[i])
            return true;
    return false;
}

static const jp_cfi_row *row_of_root(jp_cfi_row *row) {
    jp_macho_begin_row(row, JP_SP, 0);
    row->columns[JP_CFI_RETURN_COLUMN].location = JP_CFI_UNDEFINED;
    return row;
}

static const jp_cfi_row *row_of_rule(jp_rule rule, jp_cfi_row *row) {
    if (rule.kind != JP_RULE_OFFSET)
        return NULL;
    jp_macho_begin_row(row, rule.base, (uint64_t)(int64_t)rule.stack_offset);
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
        if (JP_CALLEE_SAVED >> number & 1 && (number != JP_FP || rule.saved_fp == JP_FP_LOST))
            row->columns[number].location = JP_CFI_UNDEFINED;
    if (rule.saved_fp > 0)
        jp_macho_note_saved(row, JP_FP, (uint64_t)rule.saved_fp);
    if (jp_rule_return_depth(rule))
        jp_macho_note_saved(row, JP_CFI_RETURN_COLUMN, (uint64_t)jp_rule_return_depth(rule));
    return row;
}

/* Not beyond the function's end, which a call that never returns would seem to lead past. */
static jp_rule rule_from_code(const jp_macho_function *function, uintptr_t ip,
                              jp_rule_scratch *scratch) {
    uintptr_t start = function->has_extent ? function->start : function->section->start;
    uintptr_t end = function->has_extent ? function->end : function->section->end;
    return jp_code_look_ahead((const uint8_t *)start, end - start, ip - start, scratch->look_ahead);
}

static const jp_cfi_row *choose_row(const jp_region *library, uintptr_t address, bool interrupted,
                                    jp_rule_scratch *scratch) {
    jp_macho_function function;
    if (!jp_macho_find_function(index_of(library), address, &function) ||
        function.section->binds_lazily)
        return NULL;
    if (is_root(function.start))
        return row_of_root(&scratch->cfi.row);
    bool is_signal_frame = function.has_fde && function.fde.is_signal_frame;
    if (function.start == jp_macho_special.signal_caller && !is_signal_frame)
        return NULL;
    const jp_cfi_row *row = interrupted && !is_signal_frame
                                ? jp_macho_row_of_interrupted(index_of(library), address, scratch)
                                : jp_macho_row_in_body(&function, address, &scratch->cfi);
    if (row || function.has_fde || jp_macho_mode(function.encoding))
        return row;
    return row_of_rule(rule_from_code(&function, address + !interrupted, scratch),
                       &scratch->cfi.row);
}

static const jp_cfi_row *find_row(const jp_region *library, const jp_fde *fde, uintptr_t address,
                                  bool interrupted, jp_rule_scratch *scratch) {
    (void)fde;
    const jp_cfi_row *row = choose_row(library, address, interrupted, scratch);
    scratch->cfi.row_start = scratch->cfi.row_end = 0; /* DWARF's rows run over epilogues here */
    return row;
}

/* The UUID, or failing that the headers, which hold the size of everything in the file. */
static jp_identity identity_of(const jp_macho_image *image) {
    enum { UUID_BYTES = 16 };
    const uint8_t *header = (const uint8_t *)image->start;
    if (image->uuid.end - image->uuid.at == UUID_BYTES)
        return (jp_identity){image->uuid.at, UUID_BYTES, (uint64_t)(image->uuid.at - header), true};
    size_t size = (size_t)(image->commands.end - header);
    return (jp_identity){header, size < JP_LARGEST_IDENTITY ? size : JP_LARGEST_IDENTITY, 0, false};
}

/* The index follows the region, and the description follows that. */
jp_region *jp_macho_new_region(const jp_macho_image *image, const char *path,
                               enum jp_lifetime lifetime) {
    static const jp_table_format FORMAT = {find_fde, find_row};
    jp_unlisted_library described;
    jp_library_describe(&(jp_library_code){image->start, image->end - image->start,
                                           image->start - image->slide, identity_of(image), path},
                        &described);
    size_t index_size = jp_macho_index_size(image), size = described.region.description_size;
    jp_region *region = jp_region_new(index_size + size);
    if (!region)
        return NULL;
    *region = described.region;
    region->lifetime = lifetime;
    region->library.format = &FORMAT;
    region->library.base = image->start;
    region->description = memcpy((char *)(region + 1) + index_size, described.description, size);
    jp_macho_index_make(image, index_of(region));
    return region;
}
