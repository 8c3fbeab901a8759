/* Setting a hook that other threads may call at once, through a pointer that is not ours. */
#ifndef JP_BASE_PUBLISH_H
#define JP_BASE_PUBLISH_H

#include <stdatomic.h>

#include "base/platform.h"

#ifdef JP_ON_AARCH64
#include <errno.h>
#include <time.h>
#endif

/* Call it between storing what a hook reads and storing the hook. Its callers load the pointer with
 * no barrier, so on arm64 the hook's own loads may run ahead of that. A barrier in each call would
 * be slow; this waits until every load that is under way has finished instead. Not for handlers. */
static inline void jp_publish_for_hook(void) {
#ifdef JP_ON_AARCH64
    __asm__ volatile("dmb ish" ::: "memory"); /* GCC refuses C's fence under ThreadSanitizer */
    struct timespec left = {.tv_nsec = 100000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
#else
    atomic_signal_fence(memory_order_release); /* x86-64 keeps stores in order */
#endif
}

#endif
