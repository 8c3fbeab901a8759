#include "runtimes/perf_files/entry.h"

#include "base/bytes.h"

enum jp_order jp_entry_order(const jp_entry_time *written, jp_moment moment) {
    if (written->latest <= moment.time)
        return JP_BEFORE;
    if (written->earliest > moment.time)
        return JP_AFTER;
    if (!written->map_size || moment.map_size == JP_MAP_SIZE_UNKNOWN)
        return JP_UNORDERED;
    return written->map_size <= moment.map_size ? JP_BEFORE : JP_AFTER;
}

static size_t chunk_size(size_t offset, size_t size) {
    return size - offset < JP_CHUNK_BYTES ? size - offset : JP_CHUNK_BYTES;
}

void jp_entry_digest(const uint8_t *code, size_t size, jp_chunk_digest *digests) {
    for (size_t at = 0; at < size; at += JP_CHUNK_BYTES)
        *digests++ = (jp_chunk_digest)jp_hash(0, code + at, chunk_size(at, size));
}

enum jp_code_comparison jp_entry_compare(const jp_region *region, const jp_code_window *window) {
    const jp_chunk_digest *digests = jp_entry_of(region)->digests;
    if (!digests || !window->start)
        return JP_CODE_NOT_COMPARED;
    size_t size = region->end - region->start, compared = 0, equal = 0;
    size_t skipped = window->start > region->start ? window->start - region->start : 0;
    for (size_t chunk = (skipped + JP_CHUNK_BYTES - 1) / JP_CHUNK_BYTES, offset;
         (offset = chunk * JP_CHUNK_BYTES) < size; chunk++) {
        size_t at = region->start + offset - window->start, length = chunk_size(offset, size);
        if (at + length > sizeof window->bytes)
            break;
        compared++;
        equal += digests[chunk] == (jp_chunk_digest)jp_hash(0, window->bytes + at, length);
    }
    if (equal == compared)
        return compared ? JP_CODE_SAME : JP_CODE_NOT_COMPARED;
    /* Unrelated code may share a chunk or so, such as its prologue or padding. */
    return 4 * equal > compared ? JP_CODE_PATCHED : JP_CODE_REPLACED;
}
