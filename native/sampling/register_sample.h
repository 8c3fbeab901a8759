/* What the registers of generated code say of its strides, trip counts and operands, without the
 * program's data: each value is cut down to a few bits. All of it is handler-safe. */
#ifndef JP_SAMPLING_REGISTER_SAMPLE_H
#define JP_SAMPLING_REGISTER_SAMPLE_H

#include "sampling/ring.h"
#include "sampling/sampler.h"
#include "unwind/unwind.h"

/* How many samples each piece of code has had, by a hash of its place. It starts zeroed. */
typedef struct {
    uint32_t samples[1024];
} jp_register_counts;

/* Puts a record in `ring` for some of the samples that interrupt code with a signature: ever fewer
 * as one place gets more. `walk` is that of `registers`. */
void jp_register_sample_add(jp_register_counts *counts, jp_ring *ring, jp_thread *thread,
                            const jp_registers *registers, const jp_walk *walk);

#endif
