#include "base/records.h"

#include "base/bytes.h"
#include "base/platform.h"

enum { LENGTH_AT = 4, CHECKSUM_AT = 8, HEADER_SIZE = 12 };

static uint32_t crc_of_byte[256];

/* zlib's CRC-32, which every reader has at hand; linking zlib for it would be the core's only
 * dependency. */
JP_AT_LOAD(make_crc_table) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
        crc_of_byte[byte] = crc;
    }
}

static uint32_t extend_crc(uint32_t crc, const uint8_t *bytes, size_t size) {
    crc = ~crc;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ crc_of_byte[(crc ^ bytes[i]) & 0xff];
    return ~crc;
}

size_t jp_record_begin(jp_buffer *out, enum jp_tag tag) {
    size_t begun = out->size;
    uint8_t header[HEADER_SIZE] = {JP_RECORD_MARK[0], JP_RECORD_MARK[1], tag & 0xff, tag >> 8};
    jp_buffer_add(out, header, sizeof header);
    return begun;
}

void jp_record_end(jp_buffer *out, size_t begun) {
    if (out->failed)
        return;
    uint8_t *header = out->bytes + begun;
    size_t size = out->size - begun - HEADER_SIZE;
    jp_put_u32(header + LENGTH_AT, (uint32_t)size);
    uint32_t crc = extend_crc(extend_crc(0, header, CHECKSUM_AT), header + HEADER_SIZE, size);
    jp_put_u32(header + CHECKSUM_AT, crc);
}

void jp_record_add(jp_buffer *out, enum jp_tag tag, const void *payload, size_t size) {
    size_t begun = jp_record_begin(out, tag);
    jp_buffer_add(out, payload, size);
    jp_record_end(out, begun);
}
