/* Regions that were registered, rather than loaded. Not for handlers. */
#ifndef JP_REGISTRY_GENERATED_CODE_H
#define JP_REGISTRY_GENERATED_CODE_H

#include "registry/region.h"

/* What only jitprof's own adapters say of code. */
typedef struct {
    const char *symbol, *signature; /* or NULL */
    jp_image *image;                /* or NULL */
    const uint8_t *copy;            /* or NULL; read for rules in place of the code itself */
    bool is_plumbing;
    bool was_found;   /* by an adapter, so whatever its author registers wins */
    bool is_function; /* its frame is the virtual function below */
    uint64_t function_id;
} jp_code_extras;

/* As jitprof_register_code. It copies the texts, and takes a reference to the image. */
JP_EXPORT jitprof_region *jp_code_register(const jitprof_code *code, const jp_code_extras *extras);

/* Private from here on: Python does not see the rest. */

/* Under JP_LOCK_CODE. */
struct jitprof_region {
    jp_region *current;
    struct jitprof_region *older, *newer;
    bool is_unobserved;
};

/* `observer` is called, under JP_LOCK_CODE, for every open region now and for each one that is
 * registered or updated from now on. NULL stops it. Regions that the worker registers are deferred
 * to its next call on another thread. */
void jp_code_set_observer(void (*observer)(const jp_region *region));

/* Takes a new region's rules from call-frame information, which must last as long as the region.
 * False, and no change, if that is damaged or memory has run out. */
bool jp_code_adopt_cfi(jp_region *region, jp_cursor cfi);

/* Whether the description makes sense. If not, it sets the error. */
bool jp_code_is_sound(const jitprof_code *code);

#endif
