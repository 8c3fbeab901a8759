/* Judging a region's rule at one instruction against the true frame. Handler-safe. */
#ifndef JP_VERIFY_CHECK_RULE_H
#define JP_VERIFY_CHECK_RULE_H

#include "include/jitprof.h"
#include "registry/region.h"

/* The caller's stack and frame pointers, as they were when it made its call. */
typedef struct {
    uintptr_t sp, fp;
} jp_true_caller;

typedef struct {
    const jp_registers *registers;
    bool interrupted; /* if not, the frame is making a call and its address is a return address */
    jp_true_caller caller;
    jp_memory *memory;
} jp_true_frame;

/* Sets the verdict's finding and, for a fault, its two rules, less their code offsets. */
void jp_verify_rule(const jp_region *region, const jp_true_frame *frame, jp_rule_scratch *scratch,
                    jitprof_verdict *verdict);

#endif
