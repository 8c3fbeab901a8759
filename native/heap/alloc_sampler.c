#include "heap/alloc_sampler.h"

#include <math.h>
#include <string.h>

#include "base/bytes.h"
#include "os/fork.h"
#include "os/os.h"

enum {
    MEAN_BITS = 40,          /* the countdown's mean */
    SHORTEST_BITS = 15,      /* the shortest interval */
    CERTAIN_BITS = 46,       /* no countdown is as long */
    NEARLY_CERTAIN_BITS = 2, /* a block of four intervals would be missed one time in 55 */
    ALWAYS_EXACT_CLASS = 25, /* malloc maps each such block, which costs as much as a sample */

    /* Above this rate the interval is doubled once, which keeps the cost to a few percent. */
    CHEAP_SAMPLES_A_SECOND = 60000,
    /* Past a burst, samples are held to a rate that one lock and one worker can bear. It is more
     * than a thread reaches if it fills its blocks. */
    SAMPLES_A_SECOND = 500000,
    SAMPLE_BURST = 2000000,
    /* These bound the table of live blocks, and the queue of events. */
    LIVE_SAMPLES_A_DOUBLING = 1 << 16,
    LIVE_SAMPLES_OF_A_CLASS_A_DOUBLING = 1 << 14,
    WAITING_EVENTS_A_DOUBLING = 1 << 18,

    /* New stacks whose samples only replace freed ones are rate-limited: past a burst, every few
     * of them double their interval. Those that add to the live bytes are not, since new pages
     * cost far more than a walk. */
    SHORTEST_BITS_FOR_STACKS = 17,
    STACKS_A_SECOND = 500,
    STACK_BURST = 128,
    STACKS_A_DOUBLING = 8,
    LARGE = 1 << 20,
};

#if !defined(JP_ON_WINDOWS)
JP_THREAD_LOCAL jp_allocating_thread jp_allocating;
#else
jp_allocating_thread *jp_alloc_this_thread(void) {
    static JP_THREAD_LOCAL jp_allocating_thread thread;
    return &thread;
}
#endif
_Alignas(64) _Atomic uint64_t jp_alloc_step_per_byte[JP_HEAP_COUNT][JP_SIZE_CLASSES];
_Alignas(64) _Atomic uint64_t jp_alloc_step_per_block[JP_HEAP_COUNT][JP_TABLED_SIZES];

typedef struct {
    double stack_debt; /* new stacks that time has not yet paid for */
    uint64_t live_bytes, most_bytes;
    uint32_t live_samples, recent_samples;
    uint32_t throttling; /* doublings of the interval, for too many samples a second */
} account;

/* Under JP_LOCK_HEAP. */
static struct {
    account accounts[JP_HEAP_COUNT][CERTAIN_BITS + 1]; /* by size class; no larger block exists */
    uint32_t live_samples, recent_samples;             /* the second counts from `adapted_at` */
    uint32_t crowding, backlog; /* doublings of every interval, for live samples and for events */
    double sample_credit;       /* what is left of the burst */
    uint64_t adapted_at;        /* monotonic ns */
} sampler;

/* Above 0, and at most 1. */
static double draw_uniform(void) {
    uint64_t bits = jp_mix(jp_allocating.random += 0x9e3779b97f4a7c15u) >> 11;
    return (double)(bits + 1) * 0x1p-53;
}

static int64_t draw_countdown(void) {
    return (int64_t)(-log(draw_uniform()) * (double)(1ull << MEAN_BITS));
}

static uint64_t weight_of(size_t size, uint64_t step) {
    if (step >= 1ull << CERTAIN_BITS)
        return size;
    double probability = -expm1(-(double)step / (double)(1ull << MEAN_BITS));
    return (uint64_t)((double)size / probability + 0.5);
}

uint64_t jp_alloc_weigh(enum jp_heap heap, size_t size) {
    int64_t step = jp_alloc_step(heap, size);
    if (!jp_allocating.random) { /* this thread had no countdown yet */
        jp_allocating.random = jp_mix(jp_os_monotonic_ns() ^ (uintptr_t)&jp_allocating) | 1;
        jp_allocating.countdown = draw_countdown() - step;
        if (jp_allocating.countdown >= 0)
            return 0;
    }
    jp_allocating.countdown = draw_countdown();
    if (!step || jp_allocating.depth)
        return 0;
    return weight_of(size, (uint64_t)step);
}

static void set_per_byte(size_t heap, size_t size_class, uint64_t value) {
    _Atomic uint64_t *per_byte = &jp_alloc_step_per_byte[heap][size_class];
    if (atomic_load_explicit(per_byte, memory_order_relaxed) ==
        value) /* a store would evict it from every core's cache */
        return;
    atomic_store_explicit(per_byte, value, memory_order_relaxed);
    size_t least = (size_t)1 << size_class;
    for (size_t size = least; size < 2 * least && size < JP_TABLED_SIZES; size++)
        atomic_store_explicit(&jp_alloc_step_per_block[heap][size], size * value,
                              memory_order_relaxed);
}

/* For an interval of 2 to this power. */
static uint64_t per_byte_for(size_t size_class, size_t bits) {
    bits = bits < MEAN_BITS ? bits : MEAN_BITS;
    bool is_exact = size_class >= ALWAYS_EXACT_CLASS || size_class >= bits + NEARLY_CERTAIN_BITS;
    return 1ull << (is_exact ? CERTAIN_BITS - size_class : MEAN_BITS - bits);
}

static void publish(size_t heap, size_t size_class) {
    const account *account = &sampler.accounts[heap][size_class];
    uint32_t crowding = account->live_samples / LIVE_SAMPLES_OF_A_CLASS_A_DOUBLING;
    crowding = crowding > sampler.crowding ? crowding : sampler.crowding;
    size_t bits = SHORTEST_BITS + crowding + account->throttling + sampler.backlog;
    set_per_byte(heap, size_class, per_byte_for(size_class, bits));
}

static void publish_all(void) {
    sampler.crowding = sampler.live_samples / LIVE_SAMPLES_A_DOUBLING;
    for (size_t heap = 0; heap < JP_HEAP_COUNT; heap++)
        for (size_t size_class = 0; size_class <= CERTAIN_BITS; size_class++)
            publish(heap, size_class);
}

void jp_alloc_sampler_start(void) {
    memset(&sampler, 0, sizeof sampler);
    sampler.sample_credit = SAMPLE_BURST;
    sampler.adapted_at = jp_os_monotonic_ns();
    publish_all();
}

void jp_alloc_sampler_stop(void) {
    for (size_t heap = 0; heap < JP_HEAP_COUNT; heap++)
        for (size_t size_class = 0; size_class <= CERTAIN_BITS; size_class++)
            set_per_byte(heap, size_class, 0);
}

uint64_t jp_alloc_weigh_new_stack(enum jp_heap heap, size_t size, uint64_t weight) {
    size_t size_class = jp_size_class(size);
    double excess = fmax(0, sampler.accounts[heap][size_class].stack_debt - STACK_BURST);
    size_t bits = SHORTEST_BITS_FOR_STACKS + (size_t)excess / STACKS_A_DOUBLING;
    uint64_t heavier = weight_of(size, size * per_byte_for(size_class, bits));
    if (heavier <= weight)
        return weight;
    return draw_uniform() * (double)heavier <= (double)weight ? heavier : 0;
}

void jp_alloc_count_sample(enum jp_heap heap, size_t size, uint64_t weight, bool has_new_stack) {
    size_t size_class = jp_size_class(size);
    account *account = &sampler.accounts[heap][size_class];
    account->live_bytes += weight;
    if (account->live_bytes > account->most_bytes) {
        account->most_bytes = account->live_bytes;
    } else if (has_new_stack && size_class < ALWAYS_EXACT_CLASS) {
        /* A program that fills such blocks cannot make many, so those stay exact. */
        account->stack_debt += weight == size && size > LARGE ? (double)LARGE / (double)size : 1;
    }
    account->recent_samples++;
    sampler.recent_samples++;
    if (++account->live_samples % LIVE_SAMPLES_OF_A_CLASS_A_DOUBLING == 0)
        publish(heap, size_class);
    if (++sampler.live_samples / LIVE_SAMPLES_A_DOUBLING > sampler.crowding)
        publish_all();
}

void jp_alloc_count_free(enum jp_heap heap, size_t size, uint64_t weight) {
    account *account = &sampler.accounts[heap][jp_size_class(size)];
    account->live_bytes -= weight;
    account->live_samples--;
    sampler.live_samples--;
}

void jp_alloc_count_backlog(size_t events) {
    sampler.backlog = (uint32_t)(events / WAITING_EVENTS_A_DOUBLING);
    if (sampler.backlog)
        publish_all();
}

static void pay_for_stacks(double seconds) {
    size_t indebted = 0;
    for (size_t heap = 0; heap < JP_HEAP_COUNT; heap++)
        for (size_t size_class = 0; size_class < ALWAYS_EXACT_CLASS; size_class++)
            indebted += sampler.accounts[heap][size_class].stack_debt > 0;
    for (size_t heap = 0; indebted && heap < JP_HEAP_COUNT; heap++) {
        for (size_t size_class = 0; size_class < ALWAYS_EXACT_CLASS; size_class++) {
            double *debt = &sampler.accounts[heap][size_class].stack_debt;
            *debt = fmax(0, *debt - seconds * STACKS_A_SECOND / (double)indebted);
        }
    }
}

/* One doubling at a time, and only for the busiest sizes, so no sample is heavier than need be. */
static void throttle(double seconds) {
    enum { BUSY_IS_ONE_PART_IN = 16, SLACK = 3 };
    double budget = seconds * SAMPLES_A_SECOND, taken = sampler.recent_samples;
    double cheap = seconds * CHEAP_SAMPLES_A_SECOND;
    sampler.sample_credit = fmax(0, fmin(SAMPLE_BURST, sampler.sample_credit + budget - taken));
    for (size_t heap = 0; heap < JP_HEAP_COUNT; heap++) {
        for (size_t size_class = 0; size_class < ALWAYS_EXACT_CLASS; size_class++) {
            account *account = &sampler.accounts[heap][size_class];
            bool is_busy = account->recent_samples > taken / BUSY_IS_ONE_PART_IN;
            bool is_over = account->throttling ? sampler.sample_credit == 0 : taken > cheap;
            if (is_over && is_busy && account->throttling < MEAN_BITS)
                account->throttling++;
            else if (account->throttling &&
                     SLACK * taken < (account->throttling > 1 ? budget : cheap))
                account->throttling--;
            account->recent_samples = 0;
        }
    }
    sampler.recent_samples = 0;
}

void jp_alloc_sampler_adapt(void) {
    uint64_t now = jp_os_monotonic_ns();
    double seconds = (double)(now - sampler.adapted_at) / JP_NS_PER_SECOND;
    sampler.adapted_at = now;
    pay_for_stacks(seconds);
    throttle(seconds);
    sampler.backlog = 0;
    publish_all();
}

/* A child must not repeat its parent's choices. heap.c stops the sampler. */
static void reseed(void) {
    jp_allocating.random = 0;
    jp_allocating.countdown = 0;
}

JP_CALL_ON_FORK(reseed);
