/* The clock for where there are no perf events: a thread of ours that polls the others once a
 * period, at a random moment, and signals those that are running. Not for handlers. */
#ifndef JP_CLOCKS_SAMPLER_THREAD_LINUX_H
#define JP_CLOCKS_SAMPLER_THREAD_LINUX_H

#include "clocks/thread_slots_linux.h"

/* Starts the thread unless it runs; false if it cannot. The second ends it if it runs. */
bool jp_sampler_thread_start(void);
void jp_sampler_thread_end(void);

/* With 0 the thread sleeps, and sends no signal after this has returned. */
void jp_sampler_thread_set_period(uint64_t period_ns);

/* Begin and end polling a thread. For the first, the slot's `cpu_at_start` must be set. */
void jp_sampler_thread_add(jp_thread_slot *slot, uint32_t thread);
void jp_sampler_thread_remove(jp_thread_slot *slot, uint32_t thread);

#endif
