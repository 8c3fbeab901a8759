/* Between own_threads.c and each platform, which also has the last three of own_threads.h. */
#ifndef JP_OS_OWN_THREADS_SYSTEM_H
#define JP_OS_OWN_THREADS_SYSTEM_H

#include "os/own_threads.h"

/* The platform's. The first starts a thread that calls jp_own_run, or returns an errno value. */
int jp_own_spawn(enum jp_own_thread which);
void jp_own_await_end(enum jp_own_thread which);

void jp_own_run(enum jp_own_thread which);
const char *jp_own_name(enum jp_own_thread which);

#endif
