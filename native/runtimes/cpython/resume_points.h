/* Getting a native walk past CPython's own generated code, and past whatever else stops it. */
#ifndef JP_CPYTHON_RESUME_POINTS_H
#define JP_CPYTHON_RESUME_POINTS_H

#include "runtimes/cpython/cpython.h"

/* Call it once, with the GIL. With no Python frame above the call, no walk can resume. */
void jp_resume_points_measure(void);

/* These two are for jp_interpreter. */
bool jp_resume_points_find(jp_resume_cursor *cursor, const jp_walk *walk, jp_memory *memory,
                           jp_resume_point *found);
uintptr_t jp_perf_stub_original(uintptr_t address, jp_memory *memory);

/* Call the first once. The second is handler-safe. It gives the region that stands for the JIT's
 * code if `at` is in such code, called by the evaluation loop whose stack pointer is `loop_sp`.
 * `inner_entry` is the entry frame of the next loop towards the leaf, or NULL. */
void jp_jit_prepare(void);
const jp_region *jp_jit_recognise(const jp_position *at, uintptr_t loop_sp,
                                  const PyThreadState *state, const void *inner_entry,
                                  jp_memory *memory);

/* Whether a step has that region. Handler-safe. */
bool jp_jit_is_trace(const jp_step *step);

/* Where a structure can be read, or NULL. Handler-safe. */
static inline const void *jp_view_aligned(jp_memory *memory, const void *pointer, size_t size) {
    return (uintptr_t)pointer % sizeof pointer == 0 ? jp_memory_view(memory, pointer, size) : NULL;
}

#endif
