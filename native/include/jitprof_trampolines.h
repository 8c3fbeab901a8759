#ifndef JITPROF_TRAMPOLINES_H
#define JITPROF_TRAMPOLINES_H

#include "jitprof.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Trampolines: a named frame around a call */

/* An address to call in place of `target`, or NULL on failure. `stack_bytes` is the size of the
 * arguments that the ABI puts on the stack: with too few, the target reads junk. `stack_alignment`
 * is the largest alignment among them, or 0 if none needs more than 16. */
JITPROF_API void *jitprof_make_trampoline(uint64_t function_id, const void *target,
                                          size_t stack_bytes, size_t stack_alignment);

/* Calls that are under way return as usual. Start no more: the address will be reused. */
JITPROF_API int jitprof_close_trampoline(void *address);

#ifdef __cplusplus
}
#endif

#endif
