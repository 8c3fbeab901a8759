/* How the core reports failures. Not for handlers. */
#ifndef JP_BASE_ERRORS_H
#define JP_BASE_ERRORS_H

#include "base/platform.h"

/* Results beside 0 and errno values. */
enum jp_refusal {
    JP_ALREADY_RECORDING = -1,
    JP_NOT_A_RECORDING = -2,
    JP_NOT_A_REGULAR_FILE = -3,
    JP_FILE_IN_USE = -4,
    JP_NO_CLOCK = -5,
    JP_FOLDER_NOT_PRIVATE = -6,
    JP_SHARES_DESCRIPTORS = -7,
    JP_NOT_TRACKING = -8,
    JP_CANNOT_KEEP_EARLIER = -9,
    JP_SOCKETS_FORBIDDEN = -10,
};

/* Private from here on: Python does not see the rest. */

/* Sets this thread's message for jitprof_error, and returns -1. */
JP_LIKE_PRINTF int jp_fail(const char *format, ...);

#endif
