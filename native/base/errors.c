#include "base/errors.h"

#include <stdarg.h>
#include <stdio.h>

#include "include/jitprof.h"

/* Any use of JP_THREAD_LOCAL puts all of the library's thread-locals in a space of about 1.6 KB
 * that every dlopened library shares, so this has to be short. */
static _Thread_local char message[200];

int jp_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return -1;
}

const char *jitprof_error(void) {
    return message;
}
