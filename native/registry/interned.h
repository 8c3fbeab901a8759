/* Virtual functions that handlers define. They are never freed. */
#ifndef JP_REGISTRY_INTERNED_H
#define JP_REGISTRY_INTERNED_H

#include "registry/functions.h"

/* Makes room for them, before the first hook can run. False when out of memory. Not for handlers.
 */
bool jp_interned_prepare(void);

/* NULL if jitprof_intern_function never gave this id. Handler-safe. */
const jp_function *jp_interned_find(uint64_t id);

#endif
