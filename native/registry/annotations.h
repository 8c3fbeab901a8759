/* What the author of a region has said about its source. It lives as long as the region. */
#ifndef JP_REGISTRY_ANNOTATIONS_H
#define JP_REGISTRY_ANNOTATIONS_H

#include <stdbool.h>

#include "include/jitprof.h"

typedef struct {
    const char *name, *file, *symbol, *signature; /* all but the first may be NULL */
    int first_line;
    bool is_plumbing;
    bool is_function; /* its frame is the virtual function below, as a trampoline's is */
    uint64_t function_id;
    const jitprof_line *lines;
    size_t line_count;
    const jitprof_inlined *inlined;
    size_t inlined_count;
} jp_annotations;

#endif
