/* Which allocations are sampled. A block of n bytes is, with probability 1 - exp(-n / interval),
 * and then stands for n bytes divided by that probability. So estimates are unbiased whatever the
 * interval, and each heap's blocks of one power of two have an interval of their own.
 *
 * Nothing tells a block that will leak from one that will be freed, so the interval must stay short
 * under churn. That is cheap for a stack that is in the cache. Blocks with a new stack are sampled
 * a second time, at a longer interval. Nothing here is for handlers. */
#ifndef JP_HEAP_ALLOC_SAMPLER_H
#define JP_HEAP_ALLOC_SAMPLER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/format.h"
#include "base/platform.h"

enum { JP_SIZE_CLASSES = 64, JP_TABLED_SIZES = 1024 };

typedef struct {
    int64_t countdown; /* to the next sample; exponentially distributed, so it is memoryless */
    uint64_t random;   /* the generator's state; 0 until it is seeded */
    uint32_t depth;    /* above 0 inside an allocator that counts its blocks itself */
} jp_allocating_thread;

#if !defined(JP_ON_WINDOWS)
extern JP_EXPORT JP_THREAD_LOCAL jp_allocating_thread jp_allocating;
#else /* a DLL cannot export a thread-local */
JP_EXPORT jp_allocating_thread *jp_alloc_this_thread(void);
#define jp_allocating (*jp_alloc_this_thread())
#endif

/* What a byte takes off the countdown; 0 while nothing is tracked. They order nothing. */
extern JP_EXPORT _Atomic uint64_t jp_alloc_step_per_byte[JP_HEAP_COUNT][JP_SIZE_CLASSES];

/* The same for whole blocks of the commonest sizes, which spares the hooks the arithmetic. */
extern JP_EXPORT _Atomic uint64_t jp_alloc_step_per_block[JP_HEAP_COUNT][JP_TABLED_SIZES];

static inline size_t jp_size_class(size_t size) {
    return jp_highest_bit(size | 1);
}

static inline int64_t jp_alloc_step(enum jp_heap heap, size_t size) {
    if (!JP_UNLIKELY(size >= JP_TABLED_SIZES))
        return (int64_t)atomic_load_explicit(&jp_alloc_step_per_block[heap][size],
                                             memory_order_relaxed);
    _Atomic uint64_t *per_byte = &jp_alloc_step_per_byte[heap][jp_size_class(size)];
    return (int64_t)(size * atomic_load_explicit(per_byte, memory_order_relaxed));
}

/* Takes a block off the countdown. If that has run out it returns true; then call the next. */
static inline bool jp_alloc_is_due(enum jp_heap heap, size_t size) {
    return JP_UNLIKELY((jp_allocating.countdown -= jp_alloc_step(heap, size)) < 0);
}

/* The bytes that the block stands for, or 0 if it is not to be sampled after all. */
JP_EXPORT uint64_t jp_alloc_weigh(enum jp_heap heap, size_t size);

/* The rest needs JP_LOCK_HEAP. */

/* Nothing is sampled outside these two. */
void jp_alloc_sampler_start(void);
void jp_alloc_sampler_stop(void);

/* The weight of a sampled block whose stack must be unwound, or 0 if it is to be left out. */
uint64_t jp_alloc_weigh_new_stack(enum jp_heap heap, size_t size, uint64_t weight);

/* Report each sampled block and its free, so that the intervals follow the load. */
void jp_alloc_count_sample(enum jp_heap heap, size_t size, uint64_t weight, bool has_new_stack);
void jp_alloc_count_free(enum jp_heap heap, size_t size, uint64_t weight);

/* Lengthens the intervals while this many events wait for the worker. */
void jp_alloc_count_backlog(size_t events);

/* Fits the intervals to what was sampled since the last call. The backlog is gone by then. */
void jp_alloc_sampler_adapt(void);

#endif
