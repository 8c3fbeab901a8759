/* Between own_threads_posix.c and the files for Linux and macOS. */
#ifndef JP_OS_OWN_THREADS_POSIX_H
#define JP_OS_OWN_THREADS_POSIX_H

#include <stddef.h>

#include "os/own_threads_system.h"

/* Starts a thread that takes no signal, or returns an errno value. `run` is given `which`. */
int jp_own_create(enum jp_own_thread which, size_t stack_bytes, void *(*run)(void *));

/* The system's. Whether the kernel still counts this thread as one of the process's. */
bool jp_own_is_counted(uint32_t thread);

/* The system's. A descriptor for the program's standard error that the worker can use, or -1. It is
 * only for a moment: a pipe would not end for its reader while the worker held it. */
int jp_own_borrow_stderr(void);

#endif
