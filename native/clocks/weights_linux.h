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

/* A signal from another processor is slow to arrive, and a system call that ends meanwhile gets it.
 * The handler passes each such sample to the first. The second tells whether, since the plan, some
 * thread's system calls have had much more time than the kernel counted. */
void jp_weights_check_skid(jp_thread_slot *slot, uint32_t periods, bool ends_system_call);
bool jp_weights_have_skid(void);

#endif
