/* From what a loader says of a range of code, to a region and the record that describes it. */
#ifndef JP_REGISTRY_LIBRARY_DESCRIPTION_H
#define JP_REGISTRY_LIBRARY_DESCRIPTION_H

#include "registry/libraries.h"

enum { JP_LARGEST_IDENTITY = 512, JP_LONGEST_PATH = 4096 };

/* Bytes that are the same in memory and in the file, and differ between builds. */
typedef struct {
    const uint8_t *bytes;
    size_t size;
    uint64_t file_offset;
    bool is_build_id;
} jp_identity;

typedef struct {
    uintptr_t start;
    size_t size;
    uint64_t address_in_file; /* as its symbols count */
    jp_identity identity;
    const char *path;
} jp_library_code;

/* The region is unlisted, and has no tables yet. Handler-safe. */
void jp_library_describe(const jp_library_code *code, jp_unlisted_library *out);

/* A copy for the registry, or NULL when out of memory. */
jp_region *jp_library_copy(const jp_unlisted_library *described, enum jp_lifetime lifetime);

#endif
