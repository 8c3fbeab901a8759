#include "heap/heap.h"

#include <errno.h>
#include <string.h>

#include "heap/stack_cache.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"

enum {
    BUCKETS = 1 << JP_HEAP_BUCKET_BITS,
    LEAST_ARRAY_BYTES = 256 << 10,
    MOST_EVENTS = 1 << 22,
    STACKS_TO_WAKE_WORKER = 256,
    EVENTS_TO_WAKE_WORKER = 1 << 14,
};

typedef struct {
    const void *block;
    uint64_t id, size, weight;
    uint32_t next; /* in its bucket, or among the vacant */
    uint8_t heap;
} entry;

/* Unlike a jp_buffer it grows without malloc, which a hook may have been called from. */
typedef struct {
    void *items;
    size_t capacity; /* in bytes */
} array;

typedef struct {
    uint32_t first[BUCKETS];
    array slots; /* slot 0 is never used */
    uint32_t last_used, vacant, count;
    /* The worker reads one while the other fills, which has room for each live block's free. */
    array filling, taken;
    size_t event_count, next_wake;
    jp_stack_cache stacks;
} live_blocks;

/* All under JP_LOCK_HEAP. Only the worker opens and closes, so it may read without the lock. */
static live_blocks *live; /* NULL unless it is open */

static struct {
    uint64_t generation;  /* how many times it has been closed */
    uint64_t last_id;     /* of a sampled block */
    uint64_t next_serial; /* of a recorded stack */
} counts = {.next_serial = 1};

_Atomic uint32_t jp_heap_marks[BUCKETS];

static void release(array *old) {
    if (old->items)
        jp_pages_unmap(old->items, old->capacity);
}

/* Gives it room for `size` bytes, and keeps the first `kept`. A failure leaves it as it was. */
static bool resize(array *old, size_t size, size_t kept) {
    array fresh = {.capacity = LEAST_ARRAY_BYTES};
    while (fresh.capacity < size)
        fresh.capacity *= 2;
    if (!(fresh.items = jp_pages_map(fresh.capacity)))
        return false;
    if (kept)
        memcpy(fresh.items, old->items, kept);
    release(old);
    *old = fresh;
    return true;
}

static bool make_room(array *array, size_t item_size, size_t count, size_t kept) {
    return count * item_size <= array->capacity ||
           resize(array, count * item_size, kept * item_size);
}

static entry *entry_at(uint32_t slot) {
    return (entry *)live->slots.items + slot;
}

/* A runtime's first object may share its address with a block from another heap, so keys differ. */
static const void *key_in_runtime(const void *block) {
    return (const void *)~(uintptr_t)block;
}

static void queue(const jp_heap_event *event) {
    ((jp_heap_event *)live->filling.items)[live->event_count++] = *event;
}

static uint32_t *link_to(const void *block) {
    uint32_t *link = &live->first[jp_heap_hash(block) / 32];
    while (*link && entry_at(*link)->block != block)
        link = &entry_at(*link)->next;
    return link;
}

static void mark_bucket_of(const void *block) {
    uint64_t bucket = jp_heap_hash(block) / 32;
    uint32_t marks = 0;
    for (uint32_t slot = live->first[bucket]; slot; slot = entry_at(slot)->next)
        marks |= 1u << jp_heap_hash(entry_at(slot)->block) % 32;
    atomic_store_explicit(&jp_heap_marks[bucket], marks, memory_order_relaxed);
}

static void remove_block(const void *block, uint64_t id, uint64_t new_size) {
    uint32_t *link = link_to(block), slot = *link;
    entry *gone = entry_at(slot);
    if (!slot || (id && gone->id != id))
        return;
    queue(&(jp_heap_event){.moved_bytes = new_size < gone->size ? new_size : gone->size,
                           .size = gone->size,
                           .weight = gone->weight,
                           .slot = slot,
                           .is_in_pause = new_size && jp_sampler_is_paused()});
    jp_alloc_count_free(gone->heap, gone->size, gone->weight);
    *link = gone->next;
    gone->next = live->vacant;
    live->vacant = slot;
    live->count--;
    mark_bucket_of(block);
}

static bool make_room_for_block(void) {
    size_t events = live->event_count + live->count + 2, slots = (size_t)live->last_used + 1;
    return live->event_count < MOST_EVENTS &&
           make_room(&live->filling, sizeof(jp_heap_event), events, live->event_count) &&
           make_room(&live->slots, sizeof(entry), slots + 1, slots);
}

static void add_block(const void *block, jp_heap_event *event, bool has_new_stack) {
    remove_block(block, 0, 0); /* its free was not seen */
    if (!make_room_for_block())
        return;
    event->slot = live->vacant ? live->vacant : ++live->last_used;
    entry *fresh = entry_at(event->slot);
    live->vacant = fresh->next;
    *fresh = (entry){block, ++counts.last_id, event->size, event->weight, 0, event->heap};
    *link_to(block) = event->slot;
    live->count++;
    mark_bucket_of(block);
    queue(event);
    jp_alloc_count_sample(event->heap, event->size, event->weight, has_new_stack);
    if (live->event_count >= live->next_wake) {
        live->next_wake += EVENTS_TO_WAKE_WORKER;
        jp_alloc_count_backlog(live->event_count);
        jp_own_wake(JP_WORKER);
    }
}

/* Adds the block if its stack is in the cache. If not, it is sampled again at a longer interval.
 * True if it passes that: its stack is then to be recorded, under the serial that the event has. */
static bool add_if_cached(const void *block, jp_heap_event *event, const jp_stack_key *key) {
    if ((event->serial = jp_stack_cache_find(&live->stacks, key))) {
        add_block(block, event, false);
        return false;
    }
    if (!(event->weight = jp_alloc_weigh_new_stack(event->heap, event->size, event->weight)))
        return false;
    if (counts.next_serial - live->stacks.first_serial >= JP_HEAP_OLDEST_STACK)
        jp_stack_cache_clear(&live->stacks, counts.next_serial);
    event->serial = counts.next_serial++;
    return true;
}

typedef struct {
    jp_thread *thread;
    jp_heap_event event;
    jp_stack_key key;
    uintptr_t callers_sp;
} allocation;

static void cache_stack(void *context, const jp_walk *walk) {
    allocation *made = context;
    jp_stack_key_renew(&made->key, made->thread, made->event.heap);
    jp_os_lock(JP_LOCK_HEAP);
    if (live)
        jp_stack_cache_add(&live->stacks, &made->key, walk, made->callers_sp, made->event.serial);
    jp_os_unlock(JP_LOCK_HEAP);
}

static void add_with_stack(const void *block, allocation *made) {
    if (!jp_sampler_take_allocation(made->event.serial, made->callers_sp, cache_stack, made))
        return;
    jp_os_lock(JP_LOCK_HEAP);
    if (live)
        add_block(block, &made->event, true);
    if (live && made->event.serial % STACKS_TO_WAKE_WORKER == 0)
        jp_own_wake(JP_WORKER);
    jp_os_unlock(JP_LOCK_HEAP);
}

void jp_heap_add(enum jp_heap heap, const void *block, size_t size, uint64_t weight,
                 uintptr_t callers_sp) {
    if (!block || !weight)
        return;
    int saved_errno = errno;
    jp_allocating.depth++; /* an offset hook might allocate */
    jp_thread *thread = jp_thread_current();
    if (!thread->is_excluded) {
        allocation made = {.thread = thread,
                           .event = {.time = jp_os_monotonic_ns(),
                                     .size = size,
                                     .weight = weight,
                                     .heap = (uint8_t)heap,
                                     .is_in_pause = jp_sampler_is_paused()},
                           .key = jp_stack_key_here(thread, heap),
                           .callers_sp = callers_sp};
        jp_os_lock(JP_LOCK_HEAP);
        bool needs_stack = live && add_if_cached(block, &made.event, &made.key);
        jp_os_unlock(JP_LOCK_HEAP);
        if (needs_stack)
            add_with_stack(block, &made);
    }
    jp_allocating.depth--;
    errno = saved_errno;
}

uint64_t jp_heap_id_of(const void *block) {
    jp_os_lock(JP_LOCK_HEAP);
    uint64_t id = live ? entry_at(*link_to(block))->id : 0;
    jp_os_unlock(JP_LOCK_HEAP);
    return id;
}

void jp_heap_remove_resized(const void *block, uint64_t id, size_t new_size) {
    jp_os_lock(JP_LOCK_HEAP);
    if (live)
        remove_block(block, id, new_size);
    jp_os_unlock(JP_LOCK_HEAP);
}

void jp_heap_remove(const void *block) {
    jp_heap_remove_resized(block, 0, 0);
}

void jitprof_note_alloc(void *block, size_t size) {
    if (!jp_alloc_is_due(JP_HEAP_RUNTIME, size))
        return;
    uint64_t weight = jp_alloc_weigh(JP_HEAP_RUNTIME, size);
    if (block)
        jp_heap_add(JP_HEAP_RUNTIME, key_in_runtime(block), size, weight, JP_CALLERS_SP);
}

void jitprof_note_free(void *block) {
    if (jp_heap_may_hold(key_in_runtime(block)))
        jp_heap_remove(key_in_runtime(block));
}

static void forget_blocks(void) {
    if (!live)
        return;
    jp_alloc_sampler_stop();
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        if (atomic_load_explicit(&jp_heap_marks[bucket], memory_order_relaxed))
            atomic_store_explicit(&jp_heap_marks[bucket], 0, memory_order_relaxed);
    release(&live->slots);
    release(&live->filling);
    release(&live->taken);
    jp_pages_unmap(live, sizeof *live);
    live = NULL;
    counts.generation++;
}

bool jp_heap_open(void) {
    jp_os_lock(JP_LOCK_HEAP);
    bool is_open = (live = jp_pages_map(sizeof *live)) && resize(&live->slots, 0, 0);
    if (is_open) {
        live->next_wake = EVENTS_TO_WAKE_WORKER;
        jp_alloc_sampler_start();
    } else {
        forget_blocks();
    }
    jp_os_unlock(JP_LOCK_HEAP);
    return is_open;
}

void jp_heap_close(void) {
    jp_os_lock(JP_LOCK_HEAP);
    forget_blocks();
    jp_os_unlock(JP_LOCK_HEAP);
}

bool jp_heap_is_open(void) {
    return live != NULL;
}

uint64_t jp_heap_generation(void) {
    return counts.generation;
}

uint64_t jp_heap_forget_stacks(void) {
    jp_os_lock(JP_LOCK_HEAP);
    uint64_t serial = counts.next_serial;
    if (live)
        jp_stack_cache_clear(&live->stacks, serial);
    jp_os_unlock(JP_LOCK_HEAP);
    return serial;
}

/* Sizes the queue that fills next for a round like the last, so a burst's room is given back. */
static bool prepare_next_queue(void) {
    size_t likely = (live->count + live->event_count) * sizeof(jp_heap_event);
    if (live->taken.capacity > 8 * (likely + LEAST_ARRAY_BYTES))
        resize(&live->taken, likely, 0);
    return make_room(&live->taken, sizeof(jp_heap_event), live->count, 0);
}

jp_heap_events jp_heap_take_events(void) {
    jp_heap_events events = {0};
    jp_os_lock(JP_LOCK_HEAP);
    if (live && prepare_next_queue()) {
        array full = live->filling;
        events = (jp_heap_events){full.items, live->event_count};
        live->filling = live->taken;
        live->taken = full;
        live->event_count = 0;
        live->next_wake = EVENTS_TO_WAKE_WORKER;
        jp_alloc_sampler_adapt();
    }
    jp_os_unlock(JP_LOCK_HEAP);
    return events;
}

JP_CALL_ON_FORK(forget_blocks); /* the fork has held the lock, so the table can be freed */
