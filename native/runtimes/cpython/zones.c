/* Virtual functions that `with function:` has put under a Python frame. They are kept by the frame
 * object, which Python holds on to meanwhile, so they suspend and resume with a coroutine. */
#include "runtimes/cpython/cpython.h"

#include "runtimes/cpython/module.h"

/* Handlers follow these lists without a lock, so a zone is never freed and never changes lists. */
struct jp_zone {
    _Atomic uintptr_t frame; /* storing a frame publishes the two fields after it */
    uint64_t function_id, order;
    struct jp_zone *next;
};

enum { VACANT = 0, BEING_FILLED = 1, BUCKET_BITS = 12 };

static _Atomic(jp_zone *) buckets[1 << BUCKET_BITS]; /* storing a zone publishes its `next` */
static _Atomic uint64_t entered;                     /* orders nothing */

static _Atomic(jp_zone *) *bucket_of(uintptr_t frame) {
    return &buckets[frame * 0x9e3779b97f4a7c15u >> (64 - BUCKET_BITS)];
}

static jp_zone *claim_zone(_Atomic(jp_zone *) *bucket) {
    for (jp_zone *zone = atomic_load(bucket); zone; zone = zone->next) {
        uintptr_t vacant = VACANT;
        if (atomic_load(&zone->frame) == VACANT &&
            atomic_compare_exchange_strong(&zone->frame, &vacant, BEING_FILLED))
            return zone;
    }
    jp_zone *zone = malloc(sizeof *zone);
    if (!zone)
        return NULL;
    atomic_init(&zone->frame, BEING_FILLED);
    zone->next = atomic_load(bucket);
    while (!atomic_compare_exchange_weak(bucket, &zone->next, zone))
        continue;
    return zone;
}

jp_zone *jp_zone_enter(uintptr_t frame_object, uint64_t function_id) {
    jp_zone *zone = claim_zone(bucket_of(frame_object));
    if (zone) {
        zone->function_id = function_id;
        zone->order = atomic_fetch_add(&entered, 1);
        atomic_store(&zone->frame, frame_object);
    }
    return zone;
}

void jp_zone_leave(jp_zone *zone) {
    atomic_store(&zone->frame, VACANT);
}

void jp_zones_read(const void *frame_object, jp_guest_stack *stack) {
    uintptr_t frame = (uintptr_t)frame_object;
    /* A frame has few zones, so each pass picks the newest that is older than the last. */
    for (uint64_t before = UINT64_MAX; stack->count < stack->capacity;) {
        const jp_zone *newest = NULL;
        for (jp_zone *zone = atomic_load(bucket_of(frame)); zone; zone = zone->next)
            if (atomic_load(&zone->frame) == frame && zone->order < before &&
                (!newest || zone->order > newest->order))
                newest = zone;
        if (!newest)
            return;
        stack->frames[stack->count++] = (jp_guest_frame){newest->function_id, .is_function = true};
        before = newest->order;
    }
}
