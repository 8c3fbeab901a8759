/* Signals and CPU clocks as the kernel has them, past glibc's wrappers. Handler-safe. */
#ifndef JP_OS_SIGNALS_LINUX_H
#define JP_OS_SIGNALS_LINUX_H

#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The sampling signal. glibc keeps this one, SIGSETXID, for itself: a program can neither handle,
 * block nor await it, and no runtime uses it. It queues, so ours cannot displace one of glibc's.
 * ThreadSanitizer must know of every handler, and cannot set one for it. */
#ifdef __SANITIZE_THREAD__
#define JP_SIGNAL 63
#else
#define JP_SIGNAL 33
#endif

/* glibc's functions leave its own signals out. */
typedef uint64_t jp_signal_set;
#define JP_SIGNAL_BIT ((jp_signal_set)1 << (JP_SIGNAL - 1))

typedef struct {
    union {
        void (*plain)(int);
        void (*with_context)(int, siginfo_t *, void *);
    } handler;
    uint64_t flags, restorer;
    jp_signal_set mask;
} jp_signal_action;

/* Changes the calling thread's mask, and returns the old one. */
static inline jp_signal_set jp_signal_mask(int how, jp_signal_set set) {
    jp_signal_set old = 0;
    syscall(SYS_rt_sigprocmask, how, &set, &old, sizeof set);
    return old;
}

enum jp_cpu_clock { JP_TICKS_IN_ALL, JP_TICKS_IN_USER_CODE, JP_EXACT_CPU_TIME };

/* The kernel's MAKE_THREAD_CPUCLOCK. Thread 0 is the caller. */
static inline clockid_t jp_thread_clock(uint32_t thread, enum jp_cpu_clock clock) {
    enum { PER_THREAD = 4 };
    return (clockid_t)(~thread << 3 | PER_THREAD | clock);
}

#endif
