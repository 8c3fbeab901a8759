/* Messages from handlers to the worker: one producer and one consumer at a time, and no lock. */
#ifndef JP_SAMPLING_RING_H
#define JP_SAMPLING_RING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/platform.h"

/* Holds 50 ms of 100-frame stacks at 10 kHz; the worker empties it within 10 ms of need. */
enum { JP_RING_BYTES = 1 << 20 };

/* Starts zeroed. The counts never wrap. */
typedef struct {
    _Alignas(64) _Atomic uint64_t written; /* a release store publishes the bytes before it */
    _Atomic uint64_t skipped; /* nothing before this is left to read; published by `written` */
    uint64_t reserved;
    _Alignas(64) _Atomic uint64_t read; /* a release store hands the bytes before it back */
    _Alignas(64) uint8_t bytes[JP_RING_BYTES];
} jp_ring;

/* Room for a message, aligned for any field; NULL if the ring is full. `tag` is not 0.
 * Handler-safe, as is jp_ring_commit, which publishes the last message reserved. */
JP_EXPORT void *jp_ring_reserve(jp_ring *ring, uint32_t tag, size_t size);
JP_EXPORT void jp_ring_commit(jp_ring *ring);

/* The bytes that are still to be read. Handler-safe, for the producer. */
size_t jp_ring_used(jp_ring *ring);

/* Gives `reader` each published message, which lasts until it returns. Not for handlers. */
typedef void (*jp_ring_reader)(void *context, uint32_t tag, const void *message, size_t size);
void jp_ring_drain(jp_ring *ring, jp_ring_reader reader, void *context);

#endif
