/* What the system calls the executable memory at an address. Not for handlers. */
#ifndef JP_OS_MAPPING_NAMES_H
#define JP_OS_MAPPING_NAMES_H

#include "base/buffer.h"

/* A recent copy of the system's list. It starts zeroed. */
typedef struct {
    jp_buffer text, ranges;
    uint64_t read_at, took; /* ns */
} jp_mapping_names;

/* Empty for anonymous memory, and NULL where there is no code. It lasts until the next call. */
const char *jp_mapping_names_find(jp_mapping_names *mappings, uintptr_t address);

/* Leaves it ready for use again. */
static inline void jp_mapping_names_free(jp_mapping_names *mappings) {
    jp_buffer_free(&mappings->text);
    jp_buffer_free(&mappings->ranges);
}

#endif
