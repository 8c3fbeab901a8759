/* What the system reports of another thread, without disturbing it. Each platform implements this
 * header. Only the worker calls it. */
#ifndef JP_OS_OTHER_THREADS_H
#define JP_OS_OTHER_THREADS_H

#include <stdbool.h>
#include <stdint.h>

/* 0 if the thread has ended. */
uint64_t jp_other_cpu_ns(uint32_t thread);

/* Whether a thread whose CPU clock has not advanced has surely not run. */
bool jp_other_has_exact_clocks(void);

/* What the scheduler has counted over a thread's life. What it does not count is 0. */
typedef struct {
    uint64_t queued_ns;           /* runnable without a processor; each wait counts when it ends */
    uint64_t blocks, preemptions; /* its voluntary and involuntary context switches */
} jp_schedule;

jp_schedule jp_other_schedule(uint32_t thread);

#endif
