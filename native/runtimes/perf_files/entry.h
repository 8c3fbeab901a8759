/* What is kept of an entry of a perf map or a jitdump. It follows its region in memory. All of this
 * is handler-safe. */
#ifndef JP_PERF_FILES_ENTRY_H
#define JP_PERF_FILES_ENTRY_H

#include "runtimes/perf_files/evidence.h"

/* When an entry was written. Times are monotonic ns. */
typedef struct {
    uint64_t earliest, latest; /* equal if it has a timestamp */
    uint64_t map_size;         /* of this process's perf map with it; 0 if it is from elsewhere */
} jp_entry_time;

/* Code is compared in chunks, so that patched code still mostly agrees. */
enum { JP_CHUNK_BYTES = 8 };
typedef uint16_t jp_chunk_digest;

typedef struct {
    jp_annotations annotations;
    jp_cursor cfi;
    const jp_chunk_digest *digests; /* NULL if its code could not be read */
    uint64_t name_hash, code_hash;
    jp_entry_time began;
    bool is_from_jitdump;

    const struct jp_dialect *dialect; /* or NULL; it alone sets the flags that follow */
    bool is_builtin;                  /* it may lie inside the runtime's library */
    bool has_no_rules;
    bool is_interpreted; /* one function's copy of the interpreter's entry, or its bytecode */
    bool is_shared_interpreter; /* runs the functions that have no such copy */

    /* These change, under JP_LOCK_ANNOUNCED. */
    bool has_ended;
    jp_entry_time ended;
    jp_moment last_sampled;
} jp_entry;

static inline jp_entry *jp_entry_of(const jp_region *region) {
    return (jp_entry *)(region + 1);
}

static inline bool jp_frame_is_announced(const jp_frame *frame) {
    return frame->kind == JP_FRAME_REGION &&
           (frame->region->layer == JP_LAYER_BUILTINS || frame->region->layer > JP_LAYER_LIBRARIES);
}

enum jp_order { JP_BEFORE, JP_UNORDERED, JP_AFTER };

/* Whether the entry was written before or after that moment. */
enum jp_order jp_entry_order(const jp_entry_time *written, jp_moment moment);

/* Writes one digest for each chunk of the code, of which the last may be short. */
void jp_entry_digest(const uint8_t *code, size_t size, jp_chunk_digest *digests);

enum jp_code_comparison { JP_CODE_NOT_COMPARED, JP_CODE_SAME, JP_CODE_PATCHED, JP_CODE_REPLACED };

/* How the window compares with the entry's code, as far as that reaches. */
enum jp_code_comparison jp_entry_compare(const jp_region *region, const jp_code_window *window);

#endif
