/* The message behind jitprof_error. */
#ifndef JP_BASE_ERRORS_H
#define JP_BASE_ERRORS_H

#include "base/platform.h"

/* Sets this thread's message, and returns -1. */
JP_LIKE_PRINTF int jp_fail(const char *format, ...);

#endif
