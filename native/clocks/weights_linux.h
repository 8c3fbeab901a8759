/* How many sampling periods a signal stands for. */
#ifndef JP_CLOCKS_WEIGHTS_LINUX_H
#define JP_CLOCKS_WEIGHTS_LINUX_H

#include "arch/registers.h"
#include "clocks/thread_slots_linux.h"

/* The worker calls these before any clock runs, and before this thread's does. */
void jp_weights_plan(uint64_t period_ns, uint64_t tick_ns);
void jp_weights_begin(jp_thread_slot *slot, uint32_t thread);

/* For the handler, by the signal's source: the sampler thread or a lone timer, a perf event, or the
 * kernel's tick. The result may be 0. */
uint32_t jp_weigh_sent(uint32_t periods, const jp_registers *registers);
uint32_t jp_weigh_event(jp_thread_slot *slot, const jp_registers *registers);
uint32_t jp_weigh_tick(jp_thread_slot *slot, const jp_registers *registers);

#endif
