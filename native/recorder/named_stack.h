/* A sample with its names, as jitprof.h hands it to C. Not for handlers. */
#ifndef JP_RECORDER_NAMED_STACK_H
#define JP_RECORDER_NAMED_STACK_H

#include "base/buffer.h"
#include "sampling/sampler.h"

typedef struct {
    jitprof_stack stack;
    jp_buffer frames; /* of jitprof_frame, whose strings it owns */
} jp_named_stack;

/* Copies what it needs, so the sample's regions may go afterwards. */
void jp_named_stack_make(const jp_sample *sample, jp_named_stack *named);

/* Calls back with the innermost `depth` frames, or all if that is 0, and frees the stack. */
void jp_named_stack_deliver(jp_named_stack *named, size_t depth, jitprof_stack_callback callback,
                            void *data);

#endif
