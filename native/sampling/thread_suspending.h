/* The thread that a stack is being taken of: the one that the caller has suspended, or else the
 * caller's own. */
#ifndef JP_SAMPLING_THREAD_SUSPENDING_H
#define JP_SAMPLING_THREAD_SUSPENDING_H

#include "os/suspension.h"
#include "sampling/sampler.h"

/* As jp_target_inspect. Before `inspect`, `thread` gets the stack and what the target has
 * published. */
void jp_suspended_inspect(const jp_target *target, jp_thread *thread,
                          void (*inspect)(const jp_suspended_state *, void *context),
                          void *context);

/* The value of one of that thread's thread-locals. Handler-safe. */
JP_EXPORT const void *jp_suspended_read_local(jp_local local);

#endif
