/* The sampled blocks that are live, and what has happened to them since the worker last asked.
 * Any thread may call the hooks' part, but no handler. It keeps errno and never calls malloc. */
#ifndef JP_HEAP_HEAP_H
#define JP_HEAP_HEAP_H

#include "heap/alloc_sampler.h"

enum {
    JP_HEAP_BUCKET_BITS = 16,
    /* An event's stack is among the last so many that had been recorded by then. */
    JP_HEAP_OLDEST_STACK = 1 << 13,
};

/* For the hooks */

/* A filter of the live blocks, with a word for each bucket. These order nothing: whoever hands a
 * block to another thread publishes its bit too. */
extern JP_EXPORT _Atomic uint32_t jp_heap_marks[1 << JP_HEAP_BUCKET_BITS];

static inline uint64_t jp_heap_hash(const void *block) {
    return (uintptr_t)block * 0x9e3779b97f4a7c15u >> (64 - JP_HEAP_BUCKET_BITS - 5);
}

/* False for nearly every block that was not sampled. */
static inline bool jp_heap_may_hold(const void *block) {
    uint64_t hash = jp_heap_hash(block);
    uint32_t marks = atomic_load_explicit(&jp_heap_marks[hash / 32], memory_order_relaxed);
    return JP_UNLIKELY(marks >> hash % 32 & 1);
}

/* Samples a new block, with the stack from `callers_sp` up. It does nothing without a block or a
 * weight, which comes from jp_alloc_weigh. */
JP_EXPORT void jp_heap_add(enum jp_heap heap, const void *block, size_t size, uint64_t weight,
                           uintptr_t callers_sp);

/* Call it before a free, if jp_heap_may_hold says so. */
JP_EXPORT void jp_heap_remove(const void *block);

/* Call the first before a realloc: it gives the id of the block's sample, or 0. Call the second
 * after it, when another thread may have the old address already. */
JP_EXPORT uint64_t jp_heap_id_of(const void *block);
JP_EXPORT void jp_heap_remove_resized(const void *block, uint64_t id, size_t new_size);

/* A hook calls its allocator between these two, since that may itself call a hooked one. */
static inline void jp_hook_enter(void) {
    jp_allocating.depth++;
}

static inline void *jp_hook_leave(enum jp_heap heap, void *block, size_t size,
                                  uintptr_t callers_sp) {
    jp_allocating.depth--;
    if (jp_alloc_is_due(heap, size))
        jp_heap_add(heap, block, size, jp_alloc_weigh(heap, size), callers_sp);
    return block;
}

static inline void jp_hook_free(const void *block) {
    if (jp_heap_may_hold(block))
        jp_heap_remove(block);
}

typedef void *(*jp_realloc)(void *context, void *block, size_t size);

/* Unless it fails, the bytes that it keeps move to a new block, which is sampled afresh. */
static inline void *jp_hook_realloc(enum jp_heap heap, jp_realloc inner, void *context, void *old,
                                    size_t size, uintptr_t callers_sp) {
    uint64_t id = jp_heap_may_hold(old) ? jp_heap_id_of(old) : 0;
    jp_hook_enter();
    void *block = inner(context, old, size);
    if (id && block)
        jp_heap_remove_resized(old, id, size);
    return jp_hook_leave(heap, block, size, callers_sp);
}

/* Defines NAME_malloc, NAME_calloc and NAME_realloc as hooks around those members of `inner`. */
#define JP_DEFINE_HOOKS(name, heap, inner)                                                         \
    JP_MAYBE_UNUSED static void *name##_malloc(void *context, size_t size) {                       \
        jp_hook_enter();                                                                           \
        return jp_hook_leave(heap, (inner).malloc(context, size), size, JP_CALLERS_SP);            \
    }                                                                                              \
    static void *name##_calloc(void *context, size_t count, size_t size) {                         \
        jp_hook_enter();                                                                           \
        void *block = (inner).calloc(context, count, size);                                        \
        return jp_hook_leave(heap, block, count * size, JP_CALLERS_SP);                            \
    }                                                                                              \
    static void *name##_realloc(void *context, void *block, size_t size) {                         \
        return jp_hook_realloc(heap, (inner).realloc, context, block, size, JP_CALLERS_SP);        \
    }

/* For the worker */

typedef struct {
    uint64_t serial; /* of the block's stack, which has gone into a ring by now; 0 for a free */
    union {
        uint64_t time;
        uint64_t moved_bytes; /* of a free: those that a realloc has kept, in its new block */
    };
    uint64_t size, weight;
    uint32_t slot; /* no two live blocks share one, and they are handed out from 1 up */
    uint8_t heap;
    bool is_in_pause;
} jp_heap_event;

typedef struct {
    jp_heap_event *first;
    size_t count;
} jp_heap_events;

/* Opening fails only for want of memory. The sampler must be open meanwhile. */
bool jp_heap_open(void);
void jp_heap_close(void);
bool jp_heap_is_open(void);

/* It rises at each close, after which the frees of earlier blocks are never reported. */
uint64_t jp_heap_generation(void);

/* Has each stack recorded again when it next occurs. Returns the first serial of those.
 */
uint64_t jp_heap_forget_stacks(void);

/* In the order in which they happened. They last until the next call. */
jp_heap_events jp_heap_take_events(void);

#endif
