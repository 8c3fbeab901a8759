/* This process's mappings, in rising order. Not for handlers. */
#ifndef JP_OS_MAPPINGS_LINUX_H
#define JP_OS_MAPPINGS_LINUX_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uintptr_t start, end;
    uint64_t inode;
    char access[5];   /* such as "r-xp" */
    const char *path; /* empty if it has none */
} jp_mapping;

typedef void (*jp_mapping_visitor)(const jp_mapping *mapping, void *context);

/* Both return false if the list cannot be read. The second visits only executable mappings. */
bool jp_mappings_visit_all(jp_mapping_visitor visit, void *context);
bool jp_mappings_visit(jp_mapping_visitor visit, void *context);

#endif
