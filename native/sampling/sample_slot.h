/* Builds samples: native, interpreted and pushed frames in one stack. All of it is handler-safe. */
#ifndef JP_SAMPLING_SAMPLE_SLOT_H
#define JP_SAMPLING_SAMPLE_SLOT_H

#include "sampling/register_sample.h"
#include "sampling/sampler.h"
#include "unwind/region_hooks.h"

enum {
    JP_DEEPEST_WALK = 1 << 15,
    /* A deeper stack keeps this many frames, half from each end. */
    JP_DEEPEST_SAMPLE = 2048,
    /* The walks of launchers leave this many of the sampled thread's steps in place. */
    JP_KEPT_STEPS = 1 << 12,
};

/* All that one handler needs, so that it shares nothing with another. It starts zeroed. Its pages
 * are untouched, and free, until samples need them. */
typedef struct {
    jp_ring ring;
    jp_unwinder unwinder;
    /* The last sampled thread's walk, up to its first gap. It is valid if it has fewer steps than
     * JP_KEPT_STEPS, and until the caller leaves the registry. */
    jp_walk first_walk;
    jp_step steps[JP_KEPT_STEPS + JP_DEEPEST_WALK];
    jp_guest_frame interpreted[JP_DEEPEST_WALK], pushed[JP_DEEPEST_WALK], reported[JP_DEEPEST_WALK];
    jp_hook_results hooks;
    jp_register_counts register_counts;
    jp_frame frames[2 * JP_DEEPEST_SAMPLE];
} jp_sample_slot;

/* One thread's part of a sample: the sampled thread's, or that of a launcher above it. */
typedef struct {
    const jp_registers *registers;
    jp_stack *stack;
    jp_page_copies *copies;                  /* NULL unless the thread may wake at any moment */
    const jp_interpreter_position *position; /* NULL for the calling thread */
    jp_guest_mark guest;
    const jp_pool_task *task;
    uintptr_t lowest_sp; /* frames below this are left out */
    uintptr_t callee;    /* a library's function to show in their place, or 0 */
} jp_segment;

/* Puts a sample in the slot's ring, after the definitions that it needs; false if there is no room.
 * `head` has its time, thread and periods, and a state if that is to win over the thread's own.
 * The caller has entered the registry. */
bool jp_sample_record(jp_sample_slot *slot, const jp_segment *segment, const jp_sample *head,
                      enum jp_purpose purpose);

#endif
