/* All the code in the process. Readers take no lock; a removed region is freed only when none of
 * them can still hold it. Regions of one layer never overlap. */
#ifndef JP_REGISTRY_REGISTRY_H
#define JP_REGISTRY_REGISTRY_H

#include "registry/region.h"

/* Readers. Handler-safe. What they find is valid until they leave. */

/* Leave with the ticket that entering gave. They nest. */
JP_EXPORT unsigned jp_registry_enter(void);
JP_EXPORT void jp_registry_leave(unsigned ticket);

/* The region of the first layer that has one at this address, or NULL. */
JP_EXPORT const jp_region *jp_registry_find(uintptr_t address);

/* What `region` hides at this address, or NULL. */
const jp_region *jp_registry_find_under(const jp_region *region, uintptr_t address);

/* A number that changes whenever an answer about regions of this lifetime may have gone stale.
 * Modulo JP_STAMP_STEP it is the lifetime. Read it before jp_registry_find. */
enum { JP_STAMP_STEP = 4 };
uint64_t jp_registry_stamp(enum jp_lifetime lifetime);

/* Writers. Not for handlers, nor between entering and leaving. */

/* Adds `region` and removes `old`, which may be NULL, or does neither. It takes `region` over even
 * then. Returns 0, EEXIST for an overlap with any region but `old`, or ENOMEM. */
int jp_registry_replace(jp_region *old, jp_region *region);

/* The registry frees the region once no reader can hold it. */
void jp_registry_remove(jp_region *region);

/* The first region of a layer in this range. Whoever alone writes that layer need not enter. */
jp_region *jp_registry_find_in(enum jp_layer layer, uintptr_t start, uintptr_t end);

/* Returns once every reader that had entered has left. */
void jp_registry_await_readers(void);

/* Samples point to regions until they are written. So while a recorder holds the registry, it
 * alone frees removed regions: it takes them, writes the samples it has, and then frees them. */
void jp_registry_hold(bool held);
bool jp_registry_is_held(void);
jp_region *jp_registry_take_retired(void);
void jp_registry_free_retired(jp_region *retired);

#endif
