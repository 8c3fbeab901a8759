/* Call-frame information that a JIT hands over as bytes, away from where it was laid out. */
#include <stdlib.h>

#include "base/bytes.h"
#include "tables/cfi/cfi.h"

/* An entry with its length; a failed cursor at the end of the entries. */
static jp_cursor next_entry(jp_cursor *rest) {
    jp_cursor header = *rest;
    uint64_t length = jp_cursor_unsigned(&header, 4);
    if (length == 0)
        jp_cursor_fail(rest);
    return jp_cursor_take(rest, length + 4);
}

/* How far back the entry's CIE lies from this field; 0 in a CIE. */
static uint64_t cie_distance(jp_cursor entry) {
    jp_cursor_take(&entry, 4);
    return jp_cursor_unsigned(&entry, 4);
}

/* No instructions start with a length and then four zeros. */
static bool holds_entries(jp_cursor data) {
    jp_cursor first = next_entry(&data);
    return !first.failed && first.end - first.at > 8 && cie_distance(first) == 0;
}

static bool parse_entries(jp_cursor data, jp_buffer *fdes) {
    jp_cursor rest = data, cie = data;
    while (rest.end - rest.at >= 4 && memcmp(rest.at, "\0\0\0", 4) != 0) {
        jp_cursor entry = next_entry(&rest);
        if (entry.failed)
            return false;
        uint64_t distance = cie_distance(entry);
        if (distance == 0) {
            cie = entry;
            continue;
        }
        /* An FDE that was cut out of its section has only the CIE before it. */
        jp_cursor named = {entry.at, data.end, false};
        if (distance <= (uint64_t)(entry.at + 4 - data.at))
            named.at += 4 - (ptrdiff_t)distance;
        jp_fde fde;
        if (!jp_cfi_parse(named, entry, &fde) && !jp_cfi_parse(cie, entry, &fde))
            return false;
        jp_buffer_add(fdes, &fde, sizeof fde);
    }
    return true;
}

static jp_fde of_bare_instructions(jp_cursor instructions, size_t size) {
    static const uint8_t at_entry[] = JP_CFI_AT_ENTRY;
    return (jp_fde){
        .end = size,
        .initial_instructions = {at_entry, at_entry + sizeof at_entry, false},
        .instructions = instructions,
        .code_alignment = JP_CFI_CODE_ALIGNMENT,
        .data_alignment = -(uint64_t)sizeof(void *),
        .return_column = JP_CFI_RETURN_COLUMN,
    };
}

static int by_start(const void *left, const void *right) {
    intptr_t difference =
        (intptr_t)(((const jp_fde *)left)->start - ((const jp_fde *)right)->start);
    return (difference > 0) - (difference < 0);
}

static bool all_run(const jp_fde *fdes, size_t count) {
    jp_cfi_scratch *scratch = malloc(sizeof *scratch);
    size_t good = 0;
    while (scratch && good < count && jp_cfi_run(&fdes[good], UINTPTR_MAX, scratch))
        good++;
    free(scratch);
    return good == count;
}

bool jp_cfi_adopt(jp_cursor data, uintptr_t start, size_t size, jp_buffer *out) {
    if (!holds_entries(data)) {
        jp_fde only = of_bare_instructions(data, size);
        jp_buffer_add(out, &only, sizeof only);
    } else if (!parse_entries(data, out)) {
        return false;
    }
    jp_fde *fdes = (jp_fde *)out->bytes;
    size_t count = out->size / sizeof *fdes;
    if (out->failed || count == 0)
        return false;
    qsort(fdes, count, sizeof *fdes, by_start);
    /* Addresses that are relative, or were never relocated, are still right among themselves. */
    uintptr_t shift = fdes->start - start < size ? 0 : start - fdes->start;
    for (size_t i = 0; i < count; i++) {
        fdes[i].start += shift;
        fdes[i].end += shift;
    }
    return all_run(fdes, count);
}
