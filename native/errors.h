/* The message behind jitprof_error. */
#ifndef JP_ERRORS_H
#define JP_ERRORS_H

/* Sets this thread's message, and returns -1. */
__attribute__((format(printf, 1, 2))) int jp_fail(const char *format, ...);

#endif
