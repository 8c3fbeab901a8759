/* Laying out and hashing record fields. Handler-safe. Every supported machine is little-endian. */
#ifndef JP_BASE_BYTES_H
#define JP_BASE_BYTES_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Each of these writes at `at`, where the caller has made room, and returns the end. */

static inline uint8_t *jp_put_raw(uint8_t *at, const void *data, size_t size) {
    if (size)
        memcpy(at, data, size);
    return at + size;
}

static inline uint8_t *jp_put_u16(uint8_t *at, uint16_t value) {
    return jp_put_raw(at, &value, sizeof value);
}

static inline uint8_t *jp_put_u32(uint8_t *at, uint32_t value) {
    return jp_put_raw(at, &value, sizeof value);
}

static inline uint8_t *jp_put_u64(uint8_t *at, uint64_t value) {
    return jp_put_raw(at, &value, sizeof value);
}

enum { JP_LENGTH_SIZE = 4 };

static inline uint8_t *jp_put_bytes(uint8_t *at, const void *data, size_t size) {
    return jp_put_raw(jp_put_u32(at, (uint32_t)size), data, size);
}

/* Spreads every bit of the input over the result. */
static inline uint64_t jp_mix(uint64_t value) {
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15u;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9u;
    return value ^ value >> 32;
}

/* Extends `hash` by the bytes. It is not for cryptography. */
static inline uint64_t jp_hash(uint64_t hash, const void *data, size_t size) {
    const uint8_t *bytes = data;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, size - at < 8 ? size - at : 8);
        hash = jp_mix(hash + size) ^ word;
    }
    return jp_mix(hash);
}

/* An id that follows from contents. The top bit keeps it apart from sequential ids. */
static inline uint64_t jp_content_id(uint64_t hash) {
    return hash | (uint64_t)1 << 63;
}

#endif
