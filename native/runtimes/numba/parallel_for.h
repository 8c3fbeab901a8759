/* Following the launches of Numba's thread pools. Not for handlers. */
#ifndef JP_NUMBA_PARALLEL_FOR_H
#define JP_NUMBA_PARALLEL_FOR_H

#include "base/platform.h"

/* Returns a stand-in for a Numba pool's `parallel_for`, under which workers' samples show the
 * stack of the thread that launched them. */
JP_EXPORT uintptr_t jp_numba_follow_launches(uintptr_t pools_parallel_for);

#endif
