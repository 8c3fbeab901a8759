/* From an address to its function and that function's encoding. The linker gives neighbours with
 * the same encoding one entry, so extents come from another table. Lookups are handler-safe; making
 * the index is not. */
#ifndef JP_TABLES_MACHO_INDEX_H
#define JP_TABLES_MACHO_INDEX_H

#include "binary/macho/image.h"
#include "tables/cfi/cfi.h"

typedef struct {
    jp_macho_image image;
    size_t checkpoint_count, fde_count;
    /* The first are checkpoints in the list of function starts. Any lookup may fill one in, always
     * with the same value, so they order nothing. After them come the FDEs of an image that has no
     * compact table, sorted. Each has a code offset in its high half and a table offset in its low
     * half. */
    _Atomic uint64_t offset_pairs[];
} jp_macho_index;

/* The second needs as many zeroed bytes as the first says. */
size_t jp_macho_index_size(const jp_macho_image *image);
void jp_macho_index_make(const jp_macho_image *image, jp_macho_index *index);

typedef struct {
    uintptr_t start, end; /* only the address that was asked for, unless `has_extent` */
    bool has_extent;
    const jp_macho_code *section;
    uint32_t encoding; /* 0 if it has none */
    uintptr_t entry_start;
    bool has_fde;
    jp_fde fde;
} jp_macho_function;

/* False outside the sections of code. */
bool jp_macho_find_function(jp_macho_index *index, uintptr_t address, jp_macho_function *found);

/* What the tables say, inside `scratch`, or NULL. They are made for exceptions, so that holds at a
 * call, but need not anywhere else. */
const jp_cfi_row *jp_macho_row_in_body(const jp_macho_function *function, uintptr_t address,
                                       jp_cfi_scratch *scratch);

/* The row at any instruction, which Apple's tables do not give: inside `scratch`, or NULL where the
 * code is ambiguous. */
const jp_cfi_row *jp_macho_row_of_interrupted(jp_macho_index *index, uintptr_t address,
                                              jp_rule_scratch *scratch);

#endif
