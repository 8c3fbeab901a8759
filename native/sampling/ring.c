#include "sampling/ring.h"

typedef struct {
    uint32_t tag, size;
} header;

/* Fills the end of the ring when a message would not fit there. */
enum { PADDING = 0 };

static size_t footprint(size_t size) {
    return sizeof(header) + ((size + 7) & ~(size_t)7);
}

static header *header_at(jp_ring *ring, uint64_t count) {
    return (header *)(ring->bytes + count % JP_RING_BYTES);
}

static uint64_t first_unread(jp_ring *ring) {
    uint64_t read = atomic_load_explicit(&ring->read, memory_order_acquire);
    uint64_t skipped = atomic_load_explicit(&ring->skipped, memory_order_relaxed);
    return read > skipped ? read : skipped;
}

size_t jp_ring_used(jp_ring *ring) {
    uint64_t written = atomic_load_explicit(&ring->written, memory_order_relaxed);
    return (size_t)(written - first_unread(ring));
}

void *jp_ring_reserve(jp_ring *ring, uint32_t tag, size_t size) {
    uint64_t at = atomic_load_explicit(&ring->written, memory_order_relaxed);
    size_t used = jp_ring_used(ring);
    /* An empty ring starts again from the front, so its other pages stay untouched. */
    if (used == 0 && at % JP_RING_BYTES != 0) {
        at += JP_RING_BYTES - at % JP_RING_BYTES;
        atomic_store_explicit(&ring->skipped, at, memory_order_relaxed);
        atomic_store_explicit(&ring->written, at, memory_order_release);
    }
    size_t to_end = JP_RING_BYTES - at % JP_RING_BYTES;
    size_t padding = footprint(size) > to_end ? to_end : 0;
    if (size > JP_RING_BYTES || used + padding + footprint(size) > JP_RING_BYTES)
        return NULL;
    if (padding)
        *header_at(ring, at) = (header){PADDING, (uint32_t)(padding - sizeof(header))};
    header *message = header_at(ring, at + padding);
    *message = (header){tag, (uint32_t)size};
    ring->reserved = at + padding + footprint(size);
    return message + 1;
}

void jp_ring_commit(jp_ring *ring) {
    atomic_store_explicit(&ring->written, ring->reserved, memory_order_release);
}

void jp_ring_drain(jp_ring *ring, jp_ring_reader reader, void *context) {
    uint64_t end = atomic_load_explicit(&ring->written, memory_order_acquire);
    uint64_t at = first_unread(ring);
    while (at < end) {
        const header *message = header_at(ring, at);
        if (message->tag != PADDING)
            reader(context, message->tag, message + 1, message->size);
        at += footprint(message->size);
        atomic_store_explicit(&ring->read, at, memory_order_release);
    }
}
