/* Making a region from what the author of some generated code says of it. */
#include <errno.h>
#include <stdlib.h>

#include "binding.h"
#include "buffer.h"
#include "bytes.h"
#include "frame_pointer.h"
#include "os.h"
#include "registry.h"

static bool is_mapped(uintptr_t start, size_t size) {
    if (start > UINTPTR_MAX - size - JP_PAGE)
        return false;
    for (uintptr_t at = start; at < start + size; at = (at | (JP_PAGE - 1)) + 1)
        if (!jp_os_is_readable(at))
            return false;
    return true;
}

static void describe(const jp_code *code, jp_buffer *out) {
    jp_buffer_add_number(out, code->address, 8);
    jp_buffer_add_number(out, code->size, 4);
    jp_buffer_add_number(out, (uint32_t)code->first_line, 4);
    jp_buffer_add_number(out, code->is_plumbing ? JP_REGION_IS_PLUMBING : 0, 4);
    jp_buffer_add_text(out, code->name);
    jp_buffer_add_text(out, code->file);
    jp_buffer_add_text(out, code->symbol);
}

static bool adopt_fde(jp_region *region, const uint8_t *cie, size_t cie_size, size_t fde_size) {
    const uint8_t *fde = cie + cie_size;
    if (!jp_cfi_parse((jp_cursor){cie, fde, false}, (jp_cursor){fde, fde + fde_size, false},
                      &region->fde))
        return false;
    /* Its own start was relative to where it used to lie, or was never relocated. */
    uintptr_t size = region->fde.end - region->fde.start;
    region->fde.start = region->start;
    region->fde.end = size < region->end - region->start ? region->start + size : region->end;
    region->source = JP_FROM_FDE;
    return true;
}

static int add_region(const jp_code *code, const jp_buffer *description, jp_region **added) {
    size_t rows_size = code->row_count * sizeof *code->rows;
    jp_region *region =
        jp_region_new(rows_size + code->cie_size + code->fde_size + description->size);
    if (!region)
        return ENOMEM;
    uint8_t *cie = jp_put_raw((uint8_t *)(region + 1), code->rows, rows_size);
    uint8_t *end =
        jp_put_raw(jp_put_raw(cie, code->cie, code->cie_size), code->fde, code->fde_size);
    jp_put_raw(end, description->bytes, description->size);

    region->start = code->address;
    region->end = code->address + code->size;
    region->lifetime = JP_REGISTERED;
    region->layer = code->was_found ? JP_LAYER_FOUND : JP_LAYER_STATED;
    region->description = end;
    region->description_size = description->size;
    region->image = jp_image_retain(code->image);
    if (code->rows) {
        region->source = JP_FROM_ROWS;
        region->table.rows = (const jp_row *)(region + 1);
        region->table.count = code->row_count;
    } else if (!adopt_fde(region, cie, code->cie_size, code->fde_size)) {
        jp_region_free(region);
        return JP_BAD_CFI;
    }
    int error = jp_registry_add(region);
    *added = error ? NULL : region;
    return error == EEXIST ? JP_OVERLAP : error;
}

int jp_code_register(const jp_code *given, jp_region **region) {
    if (given->size == 0 || !is_mapped(given->address, given->size))
        return JP_UNMAPPED;
    jp_code code = *given;
    jp_row *derived = NULL;
    if (!code.rows && !code.fde) {
        const uint8_t *bytes = (const uint8_t *)code.address;
        code.row_count = code.keeps_frame_pointer
                             ? jp_frame_pointer_rows(bytes, code.size, &derived)
                             : jp_code_derive_rows(bytes, code.size, code.body_offset, &derived);
        code.rows = derived;
    }
    jp_buffer description = {0};
    describe(&code, &description);
    bool has_rules = code.row_count > 0 || code.fde;
    int error = description.failed || !has_rules ? ENOMEM : add_region(&code, &description, region);
    jp_buffer_free(&description);
    free(derived);
    return error;
}
