/* Reads little-endian numbers from bytes that may be damaged. Past the end it gives zeros and
 * stays failed, so a caller need only check once. Handler-safe. */
#ifndef JP_BASE_CURSOR_H
#define JP_BASE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *at, *end;
    bool failed;
} jp_cursor;

static inline void jp_cursor_fail(jp_cursor *cursor) {
    cursor->at = cursor->end;
    cursor->failed = true;
}

/* Splits off the next `size` bytes. */
static inline jp_cursor jp_cursor_take(jp_cursor *cursor, uint64_t size) {
    if (cursor->failed || size > (uint64_t)(cursor->end - cursor->at)) {
        jp_cursor_fail(cursor);
        return *cursor;
    }
    cursor->at += size;
    return (jp_cursor){cursor->at - size, cursor->at, false};
}

static inline uint64_t jp_cursor_unsigned(jp_cursor *cursor, unsigned size) {
    jp_cursor bytes = jp_cursor_take(cursor, size);
    uint64_t value = 0;
    while (bytes.end > bytes.at)
        value = value << 8 | *--bytes.end;
    return value;
}

static inline uint64_t jp_sign_extend(uint64_t value, unsigned bits) {
    uint64_t sign = (uint64_t)1 << (bits - 1);
    return (value ^ sign) - sign;
}

/* Signed numbers come back in two's complement, so that arithmetic on them cannot overflow. */
static inline uint64_t jp_cursor_signed(jp_cursor *cursor, unsigned size) {
    return jp_sign_extend(jp_cursor_unsigned(cursor, size), size * 8);
}

static inline uint64_t jp_cursor_leb(jp_cursor *cursor, bool is_signed) {
    uint64_t value = 0;
    for (unsigned bits = 7; bits <= 70; bits += 7) {
        uint64_t byte = jp_cursor_unsigned(cursor, 1);
        value |= (byte & 0x7f) << (bits - 7);
        if (!(byte & 0x80))
            return is_signed && bits < 64 ? jp_sign_extend(value, bits) : value;
    }
    jp_cursor_fail(cursor);
    return 0;
}

static inline uint64_t jp_cursor_uleb(jp_cursor *cursor) {
    return jp_cursor_leb(cursor, false);
}

static inline uint64_t jp_cursor_sleb(jp_cursor *cursor) {
    return jp_cursor_leb(cursor, true);
}

#endif
