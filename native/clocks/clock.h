/* Interrupts each thread once per period of its CPU time, and calls jp_sampler_take for it.
 * Each platform implements this header. Only the worker calls it, but for the first and last two.
 */
#ifndef JP_CLOCKS_CLOCK_H
#define JP_CLOCKS_CLOCK_H

#include "sampling/sampler.h"

/* The thread that starts the worker calls the first before, and the one that ends it the second
 * afterwards. */
void jp_clock_open(void);
void jp_clock_close(void);

/* Covers every thread but jitprof's own. Returns 0 or an errno value. */
int jp_clock_start(uint64_t period_ns);

/* Covers the threads that have started since the last call. */
void jp_clock_refresh(bool is_sure_of_change);

/* Keeps the clocks out of step with work that repeats. Call it every few ms, before a refresh. */
void jp_clock_wander(void);

size_t jp_clock_thread_count(void);

/* The id of a covered thread, in rising order; 0 past the last. */
uint32_t jp_clock_thread_at(size_t index);

/* The JP_USED_* flags of the clocks given out since the start. */
uint32_t jp_clock_kinds(void);

/* The CPU time of the clocks' own threads, if they have any, from some start that lasts
 * from the open to the close. */
uint64_t jp_clock_own_cpu_ns(void);

void jp_clock_stop(void);

/* What the sampler remembers of the calling thread. */
jp_thread *jp_thread_current(void);

/* Call it before setting a thread-local that samples read. Another thread has to find it. */
static inline void jp_thread_publish(void) {
#ifdef JP_SUSPENDS
    jp_thread_current();
#endif
}

#endif
