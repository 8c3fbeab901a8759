/* What a sample notes about code that may be announced later, or may have been replaced. By this an
 * entry that is read afterwards is told from that of other code at the same address. */
#ifndef JP_PERF_FILES_EVIDENCE_H
#define JP_PERF_FILES_EVIDENCE_H

#include "sampling/sampler.h"

#define JP_MAP_SIZE_UNKNOWN UINT64_MAX

/* A perf map has no timestamps, so its size serves as its clock. */
typedef struct {
    uint64_t time; /* monotonic ns */
    uint64_t map_size;
} jp_moment;

/* The machine code around an address of unknown code. */
typedef struct {
    uintptr_t address;
    uintptr_t start; /* of the bytes; 0 if there are none */
    uint8_t bytes[64];
} jp_code_window;

typedef struct {
    jp_moment moment;
    size_t count;
    struct jp_unknown_frame {
        jp_code_window window;
        const jp_region *walked_as; /* the entry whose code had been replaced, or NULL */
    } frames[4];                    /* the innermost */
} jp_evidence;

/* Turns frames whose announced code has been replaced into unknown code. `frames` is leaf first.
 * False if the sample needs no evidence. Handler-safe, inside the registry. */
bool jp_evidence_gather(jp_frame *frames, size_t count, jp_memory *memory, jp_evidence *evidence);

/* Sets the perf map's path, while no handler runs: at the load, and in a forked child. */
void jp_evidence_set_map(const char *path);

/* From now on, samples of announced code note the map's size too. */
void jp_evidence_expect_map(void);

/* The sample's evidence, or NULL. */
static inline const jp_evidence *jp_evidence_of(const jp_sample *sample) {
    return sample->has_evidence ? (const jp_evidence *)(sample->frames + sample->count) : NULL;
}

/* What was noted about the unknown code at this address, which may be only the address. */
static inline struct jp_unknown_frame jp_evidence_at(const jp_evidence *evidence,
                                                     uintptr_t address) {
    for (size_t i = 0; i < evidence->count; i++)
        if (evidence->frames[i].window.address == address)
            return evidence->frames[i];
    return (struct jp_unknown_frame){.window.address = address};
}

static inline bool jp_frame_is_unknown_code(const jp_frame *frame) {
    return frame->kind == JP_FRAME_GAP && frame->offset == JP_GAP_UNKNOWN_CODE;
}

static inline jp_frame jp_unknown_code_frame(uintptr_t address) {
    return (jp_frame){.code = address, .offset = JP_GAP_UNKNOWN_CODE, .kind = JP_FRAME_GAP};
}

#endif
