/* Finding and parsing entries. The layout is the Linux Standard Base's, "Exception Frames". */
#include "tables/cfi/cfi.h"

enum {
    FORMAT_MASK = 0x0f,
    FORMAT_WORD = 0x00,
    FORMAT_ULEB = 0x01,
    FORMAT_U16 = 0x02,
    FORMAT_U32 = 0x03,
    FORMAT_U64 = 0x04,
    FORMAT_SLEB = 0x09,
    FORMAT_S16 = 0x0a,
    FORMAT_S32 = 0x0b,
    FORMAT_S64 = 0x0c,
    BASE_MASK = 0x70,
    BASE_HERE = 0x10,
    BASE_HEADER = 0x30,
};

/* Compilers write a few dozen bytes. Every FDE that shares a CIE reads it again. */
enum { LARGEST_CIE = 512 };

static uint64_t read_number(jp_cursor *cursor, uint8_t encoding) {
    switch (encoding & FORMAT_MASK) {
    case FORMAT_WORD:
    case FORMAT_U64:
    case FORMAT_S64:
        return jp_cursor_unsigned(cursor, 8);
    case FORMAT_ULEB:
        return jp_cursor_uleb(cursor);
    case FORMAT_U16:
        return jp_cursor_unsigned(cursor, 2);
    case FORMAT_U32:
        return jp_cursor_unsigned(cursor, 4);
    case FORMAT_SLEB:
        return jp_cursor_sleb(cursor);
    case FORMAT_S16:
        return jp_cursor_signed(cursor, 2);
    case FORMAT_S32:
        return jp_cursor_signed(cursor, 4);
    default:
        jp_cursor_fail(cursor);
        return 0;
    }
}

uintptr_t jp_cfi_pointer(jp_cursor *cursor, uint8_t encoding) {
    uintptr_t here = (uintptr_t)cursor->at;
    uint64_t number = read_number(cursor, encoding);
    if ((encoding & BASE_MASK) == BASE_HERE)
        return here + number;
    if (encoding & BASE_MASK)
        jp_cursor_fail(cursor);
    return number;
}

/* What follows an entry's length. */
static jp_cursor entry_body(jp_cursor entry) {
    uint64_t length = jp_cursor_unsigned(&entry, 4);
    if (length == UINT32_MAX)
        length = jp_cursor_unsigned(&entry, 8);
    return jp_cursor_take(&entry, length);
}

static bool parse_augmentation(const uint8_t *letters, jp_cursor data, jp_fde *fde) {
    for (; *letters; letters++) {
        switch (*letters) {
        case 'R':
            fde->pointer_encoding = jp_cursor_unsigned(&data, 1);
            break;
        case 'P': /* the personality routine */
            read_number(&data, jp_cursor_unsigned(&data, 1));
            break;
        case 'L':
            fde->table_encoding = jp_cursor_unsigned(&data, 1);
            break;
        case 'S':
            fde->is_signal_frame = true;
            break;
        case 'B': /* arm64: return addresses are signed with the second key */
        case 'G': /* arm64: the frame's memory is tagged */
            break;
        default:
            return false;
        }
    }
    return !data.failed;
}

/* Zero means none, whatever it would count from. */
static void parse_table_address(jp_cursor data, jp_fde *fde) {
    jp_cursor copy = data;
    if (data.at < data.end && read_number(&copy, fde->table_encoding))
        fde->exception_table = jp_cfi_pointer(&data, fde->table_encoding);
    if (data.failed)
        fde->exception_table = 0;
}

bool jp_cfi_parse(jp_cursor cie_entry, jp_cursor fde_entry, jp_fde *fde) {
    *fde = (jp_fde){0};
    jp_cursor cie = entry_body(cie_entry);
    if (cie.end - cie.at > LARGEST_CIE)
        return false;
    uint64_t id = jp_cursor_unsigned(&cie, 4);
    uint64_t version = jp_cursor_unsigned(&cie, 1);
    const uint8_t *letters = cie.at;
    while (jp_cursor_unsigned(&cie, 1))
        continue;
    fde->code_alignment = jp_cursor_uleb(&cie);
    fde->data_alignment = jp_cursor_sleb(&cie);
    fde->return_column = version == 1 ? jp_cursor_unsigned(&cie, 1) : jp_cursor_uleb(&cie);
    if (cie.failed || id != 0 || (version != 1 && version != 3) ||
        fde->return_column >= JP_REGISTER_COUNT)
        return false;
    bool augmented = letters[0] != '\0';
    if (augmented &&
        (letters[0] != 'z' ||
         !parse_augmentation(letters + 1, jp_cursor_take(&cie, jp_cursor_uleb(&cie)), fde)))
        return false;
    fde->initial_instructions = cie;

    jp_cursor body = entry_body(fde_entry);
    jp_cursor_unsigned(&body, 4);
    fde->start = jp_cfi_pointer(&body, fde->pointer_encoding);
    fde->end = fde->start + read_number(&body, fde->pointer_encoding);
    if (augmented)
        parse_table_address(jp_cursor_take(&body, jp_cursor_uleb(&body)), fde);
    fde->instructions = body;
    return !body.failed;
}

typedef struct {
    uintptr_t frames;
    uint64_t count;
    const uint8_t *pairs; /* sorted (function, entry) offsets from the header, 32 bits each */
} search_table;

static bool parse_header(const jp_cfi_tables *tables, search_table *table) {
    if (!tables->header)
        return false;
    jp_cursor header = {tables->header, tables->header_end, false};
    uint64_t version = jp_cursor_unsigned(&header, 1);
    uint8_t frames_encoding = jp_cursor_unsigned(&header, 1);
    uint8_t count_encoding = jp_cursor_unsigned(&header, 1);
    uint8_t pair_encoding = jp_cursor_unsigned(&header, 1);
    table->frames = jp_cfi_pointer(&header, frames_encoding);
    table->count = read_number(&header, count_encoding);
    table->pairs = header.at;
    return !header.failed && version == 1 && pair_encoding == (BASE_HEADER | FORMAT_S32) &&
           table->count <= (uint64_t)(header.end - header.at) / 8;
}

const uint8_t *jp_cfi_frames_start(const jp_cfi_tables *tables) {
    search_table table;
    return parse_header(tables, &table) ? (const uint8_t *)table.frames : NULL;
}

static uintptr_t table_address(const jp_cfi_tables *tables, const uint8_t *field) {
    jp_cursor cursor = {field, field + 4, false};
    return (uintptr_t)tables->header + jp_cursor_signed(&cursor, 4);
}

static jp_cursor entry_at(const jp_cfi_tables *tables, uintptr_t address) {
    bool inside = address >= (uintptr_t)tables->low && address < (uintptr_t)tables->high;
    return (jp_cursor){inside ? (const uint8_t *)address : tables->high, tables->high, !inside};
}

bool jp_cfi_find(const jp_cfi_tables *tables, uintptr_t address, jp_fde *fde) {
    search_table table;
    if (!parse_header(tables, &table))
        return false;
    JP_PARTITION_POINT(at_or_below, table.count,
                       table_address(tables, table.pairs + i * 8) <= address);
    if (at_or_below == 0)
        return false;
    jp_cursor entry = entry_at(tables, table_address(tables, table.pairs + at_or_below * 8 - 4));
    jp_cursor body = entry_body(entry);
    uintptr_t cie_pointer = (uintptr_t)body.at;
    jp_cursor cie = entry_at(tables, cie_pointer - jp_cursor_unsigned(&body, 4));
    return jp_cfi_parse(cie, entry, fde) && fde->start <= address && address < fde->end;
}
