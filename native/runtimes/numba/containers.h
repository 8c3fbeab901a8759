/* Sampling Numba's allocations. Not for handlers. */
#ifndef JP_NUMBA_CONTAINERS_H
#define JP_NUMBA_CONTAINERS_H

#include <stdbool.h>

#include "base/platform.h"

/* Raw blocks that are asked for by the library at this address are Numba's. */
JP_EXPORT void jp_heap_locate_numba(uintptr_t address);

/* Either may be called twice over. The first takes any address in Numba's `_helperlib`, and returns
 * false if that library's calls cannot be redirected. */
JP_EXPORT bool jp_numba_containers_hook(uintptr_t address);
JP_EXPORT void jp_numba_containers_unhook(void);

#endif
