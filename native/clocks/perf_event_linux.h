/* A perf event that signals a thread as it runs user code. Only the worker calls this, but for the
 * first function. */
#ifndef JP_CLOCKS_PERF_EVENT_LINUX_H
#define JP_CLOCKS_PERF_EVENT_LINUX_H

#include "clocks/thread_slots_linux.h"

typedef struct {
    bool is_open;
    int descriptor;
    uint32_t thread;
    jp_thread_slot *slot; /* which tells the handler the period */
    uint64_t mean_period;
    uint32_t events_seen, events_at_change; /* the slot's count */
} jp_event;

/* Whether this process may open one. The sandbox must have been refreshed. */
bool jp_event_is_available(void);

/* If the system refuses, the result is not open and errno is set. */
jp_event jp_event_open(uint32_t thread, jp_thread_slot *slot, uint64_t mean_period_ns);

/* Changes the period if that is due, so that it does not alias with periodic work. */
void jp_event_jitter(jp_event *event);

/* It need not be open. */
void jp_event_close(jp_event *event);

/* Opening an event claims SIGIO if the program has not. Call this once all are closed. */
void jp_event_release_sigio(void);

#endif
