/* Regions that were registered, rather than loaded. Not for handlers. */
#ifndef JP_REGISTRY_GENERATED_CODE_H
#define JP_REGISTRY_GENERATED_CODE_H

#include "registry/region.h"

/* Under JP_LOCK_CODE. */
struct jitprof_region {
    jp_region *current;
    struct jitprof_region *older, *newer;
    bool is_unobserved;
};

/* `observer` is called, under JP_LOCK_CODE, for every open region now and for each one that is
 * registered or updated from now on. NULL stops it. It hears of the worker's regions at its next
 * call on another thread. */
void jp_code_set_observer(void (*observer)(const jp_region *region));

/* Whether the description makes sense. If not, it sets the error. */
bool jp_code_is_sound(const jitprof_code *code);

#endif
