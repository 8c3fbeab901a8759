#include "registry/pe/image_region.h"

#include "binary/pe.h"

static jp_pe_code code_of(const jp_region *region) {
    return (jp_pe_code){region->start, region->end, region->library.base, region->library.tables};
}

static bool find_fde(const jp_region *region, uintptr_t address, jp_fde *fde) {
    jp_pe_code code = code_of(region);
    return jp_pe_find_fde(&code, address, fde);
}

static const jp_cfi_row *find_row(const jp_region *region, const jp_fde *fde, uintptr_t address,
                                  bool interrupted, jp_rule_scratch *scratch) {
    jp_pe_code code = code_of(region);
    return jp_pe_find_row(&code, fde, address, interrupted, &scratch->cfi.row);
}

void jp_pe_attach(jp_region *library, const uint8_t *base) {
    static const jp_table_format FORMAT = {find_fde, find_row};
    jp_cursor table = jp_pe_directory(base, JP_PE_FUNCTIONS);
    library->library.tables = (jp_cfi_tables){.header = table.at, .header_end = table.end};
    library->library.format = &FORMAT;
    library->library.base = (uintptr_t)base;
}
