/* The stack of a thread that is blocked, taken without waking it. Only the worker calls this. */
#ifndef JP_RECORDER_BLOCKED_THREADS_H
#define JP_RECORDER_BLOCKED_THREADS_H

#include "recorder/encoder.h"
#include "sampling/interpreter.h"

/* Opening fails only for want of memory. */
bool jp_sleepers_open(void);
void jp_sleepers_close(void);

/* The node of the thread's stack, or 0 if it has run since its CPU clock read `cpu_ns`.
 * `bookmark` is the caller's to keep for next time, and starts zeroed. */
uint32_t jp_sleepers_look(jp_encoder *encoder, uint32_t thread, uint64_t cpu_ns,
                          jp_bookmark *bookmark);

#endif
