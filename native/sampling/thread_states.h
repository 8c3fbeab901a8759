/* Changing the state of a thread from another one, for the Python binding. */
#ifndef JP_SAMPLING_THREAD_STATES_H
#define JP_SAMPLING_THREAD_STATES_H

#include "base/platform.h"
#include "include/jitprof.h"

/* A number for the calling thread that no other will ever have; 0 when out of memory. */
JP_EXPORT uint64_t jp_guest_thread_number(void);

/* It does nothing if that thread has ended, or has set a state other than `old_state`. */
JP_EXPORT void jp_guest_replace_state(uint64_t thread_number, jitprof_state old_state,
                                      jitprof_state new_state);

#endif
