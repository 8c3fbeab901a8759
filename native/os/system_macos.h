/* What the files for macOS share. */
#ifndef JP_OS_SYSTEM_MACOS_H
#define JP_OS_SYSTEM_MACOS_H

#include <mach/mach.h>
#include <pthread.h>
#include <sys/proc_info.h>

#include "os/suspension.h"

/* False once the kernel has forgotten the thread. */
bool jp_macos_read_about_thread(uint32_t thread, struct proc_threadinfo *about);

/* False if the thread has ended. The target takes the port over. */
bool jp_macos_identify(thread_t port, jp_target *target);

/* Whether threads keep their own values where this code looks for them. */
bool jp_macos_knows_blocks(void);

/* Only for the system's calls that check a handle before they use it. */
pthread_t jp_macos_pthread_of(const jp_target *target);

/* Whether a suspended thread's stack and block will stay until it is resumed. Handler-safe. */
bool jp_macos_is_intact(const jp_target *target);

#endif
