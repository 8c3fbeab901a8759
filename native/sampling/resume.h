/* Going on with a walk that has stopped, by what the interpreter knows. All of it is handler-safe.
 */
#ifndef JP_SAMPLING_RESUME_H
#define JP_SAMPLING_RESUME_H

#include "sampling/interpreter.h"

/* Takes the last walk as far as it can go. Frames that it has to skip become one step, a gap.
 * `interpreter` may be NULL. `position` is NULL for the calling thread. */
void jp_resume_walk(jp_unwinder *unwinder, const jp_interpreter *interpreter,
                    const jp_interpreter_position *position, jp_memory *memory, jp_walk *walk);

/* The empty regions of such steps, by the reason for which a walk can stop. */
extern const jp_region jp_resume_gaps[JP_GAP_NATIVE_FRAMES + 1];

static inline enum jp_gap jp_resume_gap_of(const jp_step *step) {
    uintptr_t distance = (uintptr_t)step->region - (uintptr_t)jp_resume_gaps;
    return distance < sizeof jp_resume_gaps ? distance / sizeof(jp_region) : JP_GAP_NONE;
}

#endif
