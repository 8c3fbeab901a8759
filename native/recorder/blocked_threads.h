/* The stack of a thread that is blocked, taken without waking it. Only the worker calls this. */
#ifndef JP_RECORDER_BLOCKED_THREADS_H
#define JP_RECORDER_BLOCKED_THREADS_H

#include "os/page_copies.h"
#include "recorder/encoder.h"
#include "sampling/sample_slot.h"

/* Opening fails only for want of memory. */
bool jp_blocked_open(void);
void jp_blocked_close(void);

/* The node of the thread's stack, or 0 if it has run since its CPU clock read `cpu_ns`.
 * `position` starts zeroed, and is the caller's to keep for next time. */
uint32_t jp_blocked_inspect(jp_encoder *encoder, uint32_t thread, uint64_t cpu_ns,
                            jp_interpreter_position *position);

/* Between blocked_threads.c and each platform */

typedef struct {
    jp_sample_slot slot;
    jitprof_state idle, awaits_lock; /* the second is for a wait for the interpreter's lock */
    const jp_encoder *last_encoder;  /* which has the definitions that the interpreter remembers */
    uint32_t thread;                 /* these three are the arguments of jp_blocked_inspect */
    uint64_t cpu_ns;
    jp_interpreter_position *position;
#ifndef JP_SUSPENDS
    jp_page_copies pages;
#endif
} jp_inspection;

/* Leaves a sample in the slot's ring if the thread is blocked throughout, and otherwise nothing. */
void jp_blocked_record(jp_inspection *inspection);

#endif
