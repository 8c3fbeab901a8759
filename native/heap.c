#include "heap.h"

#include <errno.h>

#include "binding.h"
#include "os.h"
#include "own_threads.h"
#include "sampler.h"

enum {
    BUCKETS = 1 << JP_HEAP_BUCKET_BITS,
    MOST_WAITING_SAMPLES = 1 << 17,
    /* There is always room for a free. */
    MOST_EVENTS = JP_HEAP_SLOTS + 2 * MOST_WAITING_SAMPLES,
    SAMPLES_TO_WAKE_WORKER = 256,
};

typedef struct {
    const void *block;
    uint64_t serial, size, weight;
    uint32_t next; /* in its bucket, or among the vacant */
    uint8_t heap;
} entry;

/* Its pages are untouched, and free, until they are needed. Slot 0 is never used. */
typedef struct {
    uint32_t first[BUCKETS];
    uint32_t last_used, vacant, waiting_samples;
    entry slots[JP_HEAP_SLOTS];
    size_t side, event_count;
    jp_heap_event events[2][MOST_EVENTS]; /* the worker reads one while the other fills */
} live_blocks;

static live_blocks *live; /* under JP_LOCK_HEAP; NULL while nothing is tracked */
static _Atomic uint64_t next_serial = 1;

_Atomic uint32_t jp_heap_marks[BUCKETS];

/* A runtime's first object may lie at the very start of a block from another heap. */
static const void *key_in_runtime(const void *block) {
    return (const void *)~(uintptr_t)block;
}

static void queue(jp_heap_event event) {
    live->events[live->side][live->event_count++] = event;
}

static uint32_t *link_to(const void *block) {
    uint32_t *link = &live->first[jp_heap_hash(block) / 32];
    while (*link && live->slots[*link].block != block)
        link = &live->slots[*link].next;
    return link;
}

static void mark_bucket_of(const void *block) {
    uint64_t bucket = jp_heap_hash(block) / 32;
    uint32_t marks = 0;
    for (uint32_t slot = live->first[bucket]; slot; slot = live->slots[slot].next)
        marks |= 1u << jp_heap_hash(live->slots[slot].block) % 32;
    atomic_store_explicit(&jp_heap_marks[bucket], marks, memory_order_relaxed);
}

static void remove_block(const void *block, uint64_t serial) {
    uint32_t *link = link_to(block), slot = *link;
    entry *gone = &live->slots[slot];
    if (!slot || (serial && gone->serial != serial))
        return;
    queue((jp_heap_event){.size = gone->size, .weight = gone->weight, .slot = slot});
    jp_odds_count_free(gone->heap, gone->size, gone->weight);
    *link = gone->next;
    gone->next = live->vacant;
    live->vacant = slot;
    mark_bucket_of(block);
}

static void add_block(const void *block, jp_heap_event event) {
    remove_block(block, 0); /* its free was not seen */
    if (live->waiting_samples == MOST_WAITING_SAMPLES ||
        (!live->vacant && live->last_used == JP_HEAP_SLOTS - 1))
        return;
    event.slot = live->vacant ? live->vacant : ++live->last_used;
    live->vacant = live->slots[event.slot].next;
    live->slots[event.slot] = (entry){block, event.serial, event.size, event.weight, 0, event.heap};
    *link_to(block) = event.slot;
    mark_bucket_of(block);
    queue(event);
    jp_odds_count_sample(event.heap, event.size, event.weight);
    if (++live->waiting_samples % SAMPLES_TO_WAKE_WORKER == 0)
        jp_own_wake(JP_WORKER);
}

void jp_heap_add(enum jp_heap heap, const void *block, size_t size, uint64_t weight,
                 uintptr_t callers_sp) {
    if (!block || !weight)
        return;
    int saved_errno = errno;
    jp_allocating.depth++; /* an offset hook might allocate */
    jp_heap_event event = {.serial = atomic_fetch_add(&next_serial, 1),
                           .time = jp_os_monotonic_ns(),
                           .size = size,
                           .weight = weight,
                           .heap = (uint8_t)heap,
                           .is_in_pause = jp_sampler_is_paused()};
    if (jp_sampler_take_allocation(event.serial, callers_sp, NULL, NULL)) {
        jp_os_lock(JP_LOCK_HEAP);
        if (live)
            add_block(block, event);
        jp_os_unlock(JP_LOCK_HEAP);
    }
    jp_allocating.depth--;
    errno = saved_errno;
}

uint64_t jp_heap_serial_of(const void *block) {
    jp_os_lock(JP_LOCK_HEAP);
    uint64_t serial = live ? live->slots[*link_to(block)].serial : 0;
    jp_os_unlock(JP_LOCK_HEAP);
    return serial;
}

void jp_heap_remove(const void *block, uint64_t serial) {
    jp_os_lock(JP_LOCK_HEAP);
    if (live)
        remove_block(block, serial);
    jp_os_unlock(JP_LOCK_HEAP);
}

void jitprof_note_alloc(void *block, size_t size) {
    if (!jp_odds_are_due(JP_HEAP_RUNTIME, size))
        return;
    uint64_t weight = jp_odds_weigh(JP_HEAP_RUNTIME, size);
    if (block)
        jp_heap_add(JP_HEAP_RUNTIME, key_in_runtime(block), size, weight, JP_CALLERS_SP);
}

void jitprof_note_free(void *block) {
    if (jp_heap_may_hold(key_in_runtime(block)))
        jp_heap_remove(key_in_runtime(block), 0);
}

bool jp_heap_open(void) {
    live_blocks *fresh = jp_os_reserve(sizeof *fresh);
    jp_os_lock(JP_LOCK_HEAP);
    if ((live = fresh))
        jp_odds_start();
    jp_os_unlock(JP_LOCK_HEAP);
    return fresh;
}

static void forget_blocks(void) {
    if (!live)
        return;
    jp_odds_stop();
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        if (atomic_load_explicit(&jp_heap_marks[bucket], memory_order_relaxed))
            atomic_store_explicit(&jp_heap_marks[bucket], 0, memory_order_relaxed);
    jp_os_release(live, sizeof *live);
    live = NULL;
}

void jp_heap_close(void) {
    jp_os_lock(JP_LOCK_HEAP);
    forget_blocks();
    jp_os_unlock(JP_LOCK_HEAP);
}

uint64_t jp_heap_next_serial(void) {
    return atomic_load(&next_serial);
}

jp_heap_events jp_heap_take_events(void) {
    jp_heap_events taken = {0};
    jp_os_lock(JP_LOCK_HEAP);
    if (live) {
        taken = (jp_heap_events){live->events[live->side], live->event_count};
        live->side ^= 1;
        live->event_count = live->waiting_samples = 0;
        jp_odds_relax();
    }
    jp_os_unlock(JP_LOCK_HEAP);
    return taken;
}

JP_AT_LOAD(prepare_heap_for_forks) {
    jp_os_on_fork(forget_blocks);
}
