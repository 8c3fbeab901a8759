/* Checking a region's rules, and telling perf of regions. */
#ifndef JITPROF_TOOLS_H
#define JITPROF_TOOLS_H

#include "jitprof.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Verifying */

typedef enum {
    JITPROF_RULES_RIGHT = 0,
    JITPROF_RULE_MISSING = 1,
    JITPROF_STACK_OFFSET_WRONG = 2,
    JITPROF_SAVED_FP_WRONG = 3,
    JITPROF_NEVER_ENTERED = 4,
    JITPROF_NOT_FOLLOWED = 5, /* the call could not be stepped to its end */
} jitprof_finding;

/* All but the first field are about the first instruction whose rule is missing or wrong. */
typedef struct {
    jitprof_finding finding;
    jitprof_rule registered, right; /* saved_fp is -1 for "nowhere" */
    uint8_t code[16];               /* from that instruction on */
    size_t code_size;
    void *reserved[4];
} jitprof_verdict;

/* Single-steps call(data) on this thread, and compares the region's rules with the true frame at
 * each instruction. The call always runs to its end. `verdict` may be NULL. */
JITPROF_API int jitprof_verify(const jitprof_region *region, void (*call)(void *data), void *data,
                               jitprof_verdict *verdict);

/* Output for perf */

/* Writes every region, present and future, to /tmp/perf-PID.map if `map` is nonzero, and to
 * jit-PID.dump in `jitdump_folder` unless that is NULL. A forked child writes to neither. */
JITPROF_API int jitprof_start_perf_export(int map, const char *jitdump_folder);

/* It always stops. It fails if a write has failed, which ended that file early. */
JITPROF_API int jitprof_stop_perf_export(void);

#ifdef __cplusplus
}
#endif

#endif
