/* What Linux reports of another thread. Only jitprof's own threads call this. */
#ifndef JP_OS_OTHER_THREADS_LINUX_H
#define JP_OS_OTHER_THREADS_LINUX_H

#include "arch/registers.h"
#include "os/other_threads.h"
#include "os/proc_linux.h"

typedef struct {
    jp_registers registers; /* the stack pointer and the address, both 0 if the kernel hides them */
    long call;              /* the system call's number, or -1 */
    int descriptor;         /* the call's first argument, for calls that take a file */
    uintptr_t awaited;      /* the lock that it waits for, or 0 */
} jp_blocked_state;

/* 'R' if it can run, 'S' in a sleep that a signal ends, 0 if it has ended, and so on. */
char jp_other_state(uint32_t thread);

/* When it was last known to run, by its processor's own clock; 0 if the kernel does not say. */
uint64_t jp_other_last_ran_ns(uint32_t thread);

/* True too while the thread waits for a processor. */
bool jp_other_is_running(uint32_t thread);

/* False unless the thread is blocked. */
bool jp_other_read_blocked(uint32_t thread, jp_blocked_state *sleep);

/* Whether it blocks JP_SIGNAL. */
bool jp_other_blocks_signal(uint32_t thread);

/* An address in glibc's descriptor of the thread, which is at the top of its stack unless it is the
 * main one. 0 if that is not known. */
uintptr_t jp_other_descriptor(uint32_t thread);

/* How far the thread's thread-locals lie from the caller's; 0 if that is not known. */
intptr_t jp_other_locals_shift(uint32_t thread);

#endif
