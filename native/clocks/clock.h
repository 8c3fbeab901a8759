/* Interrupts each thread once per period of its CPU time, and calls jp_sampler_take for it. Each
 * platform implements this header. None of it is for handlers. */
#ifndef JP_CLOCKS_CLOCK_H
#define JP_CLOCKS_CLOCK_H

#include "sampling/sampler.h"

/* The thread that starts the worker calls the first before the worker runs, and the one that ends
 * it the second afterwards. Only the worker calls the rest. */
void jp_clock_open(void);
void jp_clock_close(void);

/* Covers every thread but jitprof's own. Returns 0 or an errno value; stop it in either case. */
int jp_clock_start(uint64_t period_ns);
void jp_clock_stop(void);

/* Covers the threads that have started since the last call. */
void jp_clock_refresh(bool is_sure_of_change);

/* Whether a refresh can wait until jp_long_sleep_interrupt is called, as it is for a new thread. */
bool jp_clock_is_steady(void);

/* Keeps the clocks from aliasing with periodic work. Call it every few ms, before a refresh. */
void jp_clock_jitter(void);

/* The ids of the covered threads, in rising order. `index` is below the count. */
size_t jp_clock_thread_count(void);
uint32_t jp_clock_thread_at(size_t index);

/* Orders structures that begin with a thread's id, for qsort and bsearch. */
static inline int jp_by_thread_id(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* The JP_USED_* flags of the clocks given out since the start, and JP_HAS_SKID. */
uint32_t jp_clock_kinds(void);

/* The CPU time of the clocks' own threads, if they have any. Only differences mean anything, and
 * only between one open and its close. */
uint64_t jp_clock_own_cpu_ns(void);

#ifdef JP_SUSPENDS
#include "os/suspension.h"

/* A covered thread, or NULL. It lasts until the next refresh. */
const jp_target *jp_clock_target(uint32_t thread);
#endif

#endif
