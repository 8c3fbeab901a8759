#include "region.h"

#include <stdlib.h>

#include "bytes.h"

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
    jp_put_raw(image->bytes, bytes, size);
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

bool jp_region_find_fde(const jp_region *region, uintptr_t address, jp_fde *fde) {
    if (region->source == JP_FROM_LIBRARY)
        return jp_cfi_find(&region->library.tables, address, fde);
    if (region->source != JP_FROM_FDE)
        return false;
    *fde = region->fde;
    return address < fde->end;
}

static jp_rule find_row(const jp_region *region, uintptr_t offset) {
    size_t at_or_below = 0, above = region->table.count;
    while (at_or_below < above) {
        size_t middle = (at_or_below + above) / 2;
        if (region->table.rows[middle].code_offset <= offset)
            at_or_below = middle + 1;
        else
            above = middle;
    }
    return at_or_below ? region->table.rows[at_or_below - 1].rule : (jp_rule){.kind = JP_RULE_NONE};
}

jp_rule jp_region_find_rule(const jp_region *region, uintptr_t address, bool interrupted,
                            jp_rule_scratch *scratch) {
    if (region->source == JP_FROM_ROWS)
        return find_row(region, address - region->start);
    jp_fde fde;
    if (jp_region_find_fde(region, address, &fde)) {
        const jp_cfi_row *row = jp_cfi_run(&fde, address, &scratch->cfi);
        if (row)
            return jp_cfi_simplify(&fde, row);
    } else if (region->source == JP_FROM_LIBRARY) {
        /* Such as the assembly kernels of OpenBLAS. */
        return jp_code_look_ahead((const uint8_t *)region->start, region->end - region->start,
                                  address - region->start + !interrupted, scratch->look_ahead);
    }
    return (jp_rule){.kind = JP_RULE_NONE};
}

bool jp_region_is_present(const jp_region *region, jp_memory *memory) {
    if (region->lifetime != JP_UNLOADABLE)
        return true;
    const jp_fingerprint *fingerprint = &region->library.fingerprint;
    for (size_t i = 0; i < JP_COUNT(fingerprint->words); i++) {
        uintptr_t word;
        if (!jp_memory_read(memory, fingerprint->address + i * sizeof word, &word) ||
            word != fingerprint->words[i])
            return false;
    }
    return true;
}
