/* Between nanoseconds and the system's clocks. Handler-safe. */
#ifndef JP_OS_TIME_POSIX_H
#define JP_OS_TIME_POSIX_H

#include <time.h>

#include "os/os.h"

/* 0 for a clock that cannot be read. */
static inline uint64_t jp_time_read(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * JP_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline struct timespec jp_time_split(uint64_t ns) {
    return (struct timespec){(time_t)(ns / JP_NS_PER_SECOND), (long)(ns % JP_NS_PER_SECOND)};
}

#endif
