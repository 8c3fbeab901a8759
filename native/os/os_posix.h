/* os_posix.c has the part of os.h that Linux and macOS share. Each of them has these too. */
#ifndef JP_OS_OS_POSIX_H
#define JP_OS_OS_POSIX_H

#include <pthread.h>

#include "os/os.h"

/* Visits the entries of a folder whose names are numbers. Returns 0 or an errno value. */
int jp_os_list_numbered(const char *folder, void (*visit)(uint32_t number, void *context),
                        void *context);

/* False if another thread still has the lock after `ns`. */
bool jp_os_lock_within(pthread_mutex_t *lock, uint64_t ns);

#endif
