/* The headers of a PE32+ file that the loader has accepted and laid out. Handler-safe. */
#ifndef JP_BINARY_PE_H
#define JP_BINARY_PE_H

#include <string.h>

#include "base/cursor.h"

enum jp_pe_directory {
    JP_PE_EXPORTS = 0,
    JP_PE_IMPORTS = 1,
    JP_PE_FUNCTIONS = 3,
    JP_PE_THREAD_LOCALS = 9,
};

static inline uint32_t jp_pe_u32(const uint8_t *at) {
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

/* From the signature on. */
static inline const uint8_t *jp_pe_headers(const uint8_t *base) {
    return base + jp_pe_u32(base + 0x3c);
}

static inline size_t jp_pe_size(const uint8_t *base) {
    return jp_pe_u32(jp_pe_headers(base) + 80);
}

/* The bytes from this offset to the end of the image. It has failed if there are none. */
static inline jp_cursor jp_pe_at(const uint8_t *base, uint32_t offset) {
    jp_cursor image = {base, base + jp_pe_size(base), false};
    jp_cursor_take(&image, offset);
    return image;
}

/* It has failed if the image has no such table. */
static inline jp_cursor jp_pe_directory(const uint8_t *base, enum jp_pe_directory which) {
    enum { COUNT_AT = 132, FIRST_AT = 136 };
    const uint8_t *headers = jp_pe_headers(base), *entry = headers + FIRST_AT + 8 * which;
    if ((uint32_t)which >= jp_pe_u32(headers + COUNT_AT) || !jp_pe_u32(entry))
        return (jp_cursor){base, base, true};
    jp_cursor rest = jp_pe_at(base, jp_pe_u32(entry));
    return jp_cursor_take(&rest, jp_pe_u32(entry + 4));
}

#endif
