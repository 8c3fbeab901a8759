/* The thread that a stack is being taken of: the one that the caller has suspended, or else the
 * caller's own. */
#ifndef JP_SAMPLING_THREAD_SUSPENDING_H
#define JP_SAMPLING_THREAD_SUSPENDING_H

#include "os/suspension.h"
#include "sampling/sampler.h"

/* As jp_target_inspect. Before `look`, `thread` gets the stack and what the target has shown. */
void jp_subject_inspect(const jp_target *target, jp_thread *thread,
                        void (*look)(const jp_suspended_state *, void *context), void *context);

/* Handler-safe. */
JP_EXPORT const void *jp_subject_read(jp_local local);

/* A thread that the clocks cover, or NULL. For the worker. */
const jp_target *jp_clock_target(uint32_t thread);

#endif
