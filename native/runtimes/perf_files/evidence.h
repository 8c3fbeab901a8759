/* Gathering what a sample notes about code that may be announced later, or may have been replaced.
 */
#ifndef JP_EVIDENCE_H
#define JP_EVIDENCE_H

#include "sampling/code_source.h"

/* A perf map has no timestamps, so its size is the `map_size` of a jp_moment. */
#define JP_MAP_SIZE_UNKNOWN UINT64_MAX

/* The `gather` of jp_late_namer. */
bool jp_evidence_gather(jp_frame *frames, size_t count, jp_memory *memory, jp_evidence *evidence);

/* Sets the perf map's path, while no handler runs: at the load, and in a forked child. */
void jp_evidence_set_map(const char *path);

/* From now on, samples of announced code note the map's size too. */
void jp_evidence_expect_map(void);

static inline bool jp_frame_is_unknown_code(const jp_frame *frame) {
    return frame->kind == JP_FRAME_GAP && frame->offset == JP_GAP_UNKNOWN_CODE;
}

static inline jp_frame jp_unknown_code_frame(uintptr_t address) {
    return (jp_frame){.code = address, .offset = JP_GAP_UNKNOWN_CODE, .kind = JP_FRAME_GAP};
}

#endif
