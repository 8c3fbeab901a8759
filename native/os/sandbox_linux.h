/* What this kernel, and any seccomp filter on the process, lets jitprof do. A filter may kill the
 * process for a call rather than refuse it, so every unusual call is checked here first. */
#ifndef JP_OS_SANDBOX_LINUX_H
#define JP_OS_SANDBOX_LINUX_H

#include <stdbool.h>

enum jp_facility {
    JP_CLOSE_RANGE,
    JP_CPU_TIMERS,
    JP_QUEUED_SIGNALS,
    JP_SOCKETS,
    JP_PRCTL,
    JP_ROBUST_LISTS,
    /* Sandboxes commonly forbid the rest. */
    JP_PERF_EVENTS,
    JP_SCHED_SETATTR,
    JP_PIDFD,
    JP_FACILITY_COUNT,
};

/* By number, so that older headers build them too. */
enum { JP_SYS_PIDFD_OPEN = 434, JP_SYS_CLOSE_RANGE = 436, JP_SYS_PIDFD_GETFD = 438 };

/* Reads the calling thread's filters again. Not for handlers. */
void jp_sandbox_refresh(void);

/* Whether the calls could be made at the last refresh. They may still fail. The first question
 * about a facility under a filter tries it in a child process, so this is not for handlers. */
bool jp_sandbox_allows(enum jp_facility facility);

/* Whether the user's queue of real-time signals was far from full at the last refresh. */
bool jp_sandbox_has_signal_room(void);

/* By the release that uname reports. */
bool jp_kernel_is_at_least(unsigned major, unsigned minor);

#endif
