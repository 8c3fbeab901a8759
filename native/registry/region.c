#include "registry/region.h"

#include <stdlib.h>

#include "base/bytes.h"

static uint64_t new_id(void) {
    static _Atomic uint64_t last; /* orders nothing */
    return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

jp_region *jp_region_new(size_t extra) {
    jp_region *region = calloc(1, sizeof *region + extra);
    if (region)
        region->id = new_id();
    return region;
}

void jp_region_free(jp_region *region) {
    if (region->source == JP_FROM_ROWS)
        free(region->table.rows);
    else if (region->source == JP_FROM_FDES)
        free(region->cfi.fdes);
    jp_image_release(region->image);
    free(region);
}

jp_image *jp_image_new(const uint8_t *bytes, size_t size) {
    jp_image *image = malloc(sizeof *image + size);
    if (!image)
        return NULL;
    atomic_init(&image->references, 1);
    image->id = new_id();
    image->size = size;
    jp_put_raw(image->bytes, bytes, bytes ? size : 0);
    return image;
}

jp_image *jp_image_retain(jp_image *image) {
    if (image)
        atomic_fetch_add(&image->references, 1);
    return image;
}

void jp_image_release(jp_image *image) {
    if (image && atomic_fetch_sub(&image->references, 1) == 1)
        free(image);
}

static const jp_table_format *format_of(const jp_region *region) {
    return region->source == JP_FROM_LIBRARY ? region->library.format : NULL;
}

const jp_cfi_row *jp_region_find_row(const jp_region *region, const jp_fde *fde, uintptr_t address,
                                     bool interrupted, jp_rule_scratch *scratch) {
    if (format_of(region))
        return format_of(region)->find_row(region, fde, address, interrupted, scratch);
    return jp_cfi_run(fde, address, &scratch->cfi);
}

bool jp_region_find_fde(const jp_region *region, uintptr_t address, jp_fde *fde) {
    if (format_of(region))
        return format_of(region)->find_fde(region, address, fde);
    if (region->source == JP_FROM_LIBRARY)
        return jp_cfi_find(&region->library.tables, address, fde);
    if (region->source != JP_FROM_FDES)
        return false;
    JP_PARTITION_POINT(at_or_below, region->cfi.count, region->cfi.fdes[i].start <= address);
    if (at_or_below == 0)
        return false;
    *fde = region->cfi.fdes[at_or_below - 1];
    return address < fde->end;
}

static jp_rule find_row(const jp_region *region, uintptr_t offset) {
    JP_PARTITION_POINT(at_or_below, region->table.count,
                       region->table.rows[i].code_offset <= offset);
    return at_or_below ? region->table.rows[at_or_below - 1].rule : JP_NO_RULE;
}

jp_rule jp_region_rule_from_code(const jp_region *region, uintptr_t address, bool interrupted,
                                 jp_rule_scratch *scratch) {
    if (region->source != JP_FROM_LIBRARY)
        return JP_NO_RULE;
    return jp_code_look_ahead((const uint8_t *)region->start, region->end - region->start,
                              address - region->start + !interrupted, scratch->look_ahead);
}

jp_rule jp_region_find_rule(const jp_region *region, uintptr_t address, bool interrupted,
                            jp_rule_scratch *scratch) {
    if (region->source == JP_FROM_ROWS)
        return find_row(region, address - region->start);
    if (region->source == JP_FROM_RUNTIME)
        return region->find_rule(region, address, interrupted);
    if (region->source == JP_FROM_HOOK)
        return (jp_rule){.kind = JP_RULE_HOOK};
    jp_fde fde;
    if (!jp_region_find_fde(region, address, &fde)) /* such as the assembly kernels of OpenBLAS */
        return jp_region_rule_from_code(region, address, interrupted, scratch);
    const jp_cfi_row *row = jp_region_find_row(region, &fde, address, interrupted, scratch);
    return row ? jp_cfi_simplify(&fde, row) : JP_NO_RULE;
}

bool jp_region_is_present(const jp_region *region, jp_memory *memory) {
    const jp_fingerprint *fingerprint = &region->library.fingerprint;
    if (region->lifetime != JP_UNLOADABLE || !fingerprint->address)
        return true;
    for (size_t i = 0; i < JP_COUNT(fingerprint->words); i++) {
        uintptr_t word;
        if (!jp_memory_read(memory, fingerprint->address + i * sizeof word, &word) ||
            word != fingerprint->words[i])
            return false;
    }
    return true;
}
