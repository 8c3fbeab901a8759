/* Between own_threads_posix.c and the files for Linux and macOS. */
#ifndef JP_OS_OWN_THREADS_POSIX_H
#define JP_OS_OWN_THREADS_POSIX_H

#include <pthread.h>

#include "os/own_threads_system.h"

/* As pthread_create, for a thread that takes no signal. `run` is given `which`. */
int jp_own_create(pthread_t *handle, const pthread_attr_t *attributes, void *(*run)(void *),
                  enum jp_own_thread which);

/* The system's. A descriptor for the program's standard error that the worker can use, or -1. It is
 * only for a moment: a pipe would not end for its reader while the worker held it. */
int jp_own_borrow_stderr(void);

#endif
