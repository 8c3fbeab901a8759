/* Calling regions' offset hooks and frames hooks, and the functions of jitprof.h that those call.
 * All of it is handler-safe. */
#ifndef JP_UNWIND_REGION_HOOKS_H
#define JP_UNWIND_REGION_HOOKS_H

#include "unwind/guest_frames.h"

/* What hooks have reported of one thread's stack. */
typedef struct jp_hook_results {
    struct jp_hook_results *outer; /* a handler may interrupt a snapshot */
    jp_memory *memory;
    size_t asked_count, noted_count;
    jitprof_registers asked[4]; /* a walk keeps no frame pointers */
    jp_guest_stack *stack;      /* NULL outside a frames hook */
    uintptr_t anchor;
    jitprof_state state;
    struct {
        const jp_region *region;
        _Alignas(16) uint8_t bytes[JITPROF_NOTES_SIZE];
    } noted[4];
} jp_hook_results;

/* For a thread that is about to suspend another. It alone is not handler-safe. */
void jp_hooks_prepare_thread(void);

/* Call the first before a walk, and the second after it. The second asks the frames hooks, and
 * returns the stack pointer of the frame that gave stack->state. */
void jp_hooks_begin(jp_hook_results *results, jp_memory *memory);
uintptr_t jp_hooks_finish(jp_hook_results *results, const jp_registers *leaf, const jp_walk *walk,
                          jp_guest_stack *stack);

/* The rule for a frame whose region has an offset hook. If the hook disowns the frame and another
 * region lies under the hook's, the frame is that one's, and *region is changed to it. */
jp_rule jp_hooks_find_rule(const jp_region **region, const jitprof_registers *at, jp_memory *memory,
                           jp_rule_scratch *scratch);

/* Lets `function` use jitprof_read, outside any walk. */
void jp_hooks_with_reads(void (*function)(void *data), void *data);

#endif
