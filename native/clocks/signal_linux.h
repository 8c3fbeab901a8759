/* The sampling signal, and what a clock must put in it. */
#ifndef JP_CLOCKS_SIGNAL_LINUX_H
#define JP_CLOCKS_SIGNAL_LINUX_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

/* glibc keeps this one, SIGSETXID, for itself: a program can neither handle, block nor await it,
 * and no runtime uses it. It queues, so ours cannot displace one of glibc's.
 * ThreadSanitizer must know of every handler, and cannot set one for it. */
#ifdef __SANITIZE_THREAD__
#define JP_SIGNAL 63
#else
#define JP_SIGNAL 33
#endif

/* As the kernel has them. glibc's functions leave its own signals out. */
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

/* Changes the calling thread's mask, and returns the old one. Handler-safe. */
jp_signal_set jp_signal_mask(int how, jp_signal_set set);

enum jp_signal_purpose {
    JP_SIGNAL_SAMPLES = 0x6a700001, /* a sample of so many periods, and a timer's overruns */
    JP_SIGNAL_TICKS,                /* a sample if the thread has been in the kernel */
    JP_SIGNAL_RETURN,               /* see jp_signal_sample_return */
    JP_SIGNAL_WAKES,                /* nothing */
};

static inline union sigval jp_signal_value(enum jp_signal_purpose purpose, uint32_t periods) {
    return (union sigval){.sival_ptr = (void *)((uintptr_t)purpose << 32 | periods)};
}

/* Makes ours the handler, unless it is. It stays, since the default action ends the process, and it
 * passes glibc's signals on. The process must have had a second thread. False if it cannot. */
bool jp_signal_claim(void);

/* False, with errno set, if it was not sent. Handler-safe. */
bool jp_signal_send(uint32_t thread, enum jp_signal_purpose purpose, uint32_t periods);

/* Samples the calling thread as if it were still in `function`, called from the frame at `sp`.
 * Handler-safe. */
void jp_signal_sample_return(uintptr_t function, uintptr_t sp, uint32_t periods);

enum jp_cpu_clock { JP_TICKS_IN_ALL, JP_TICKS_IN_USER_CODE, JP_EXACT_CPU_TIME };

/* The kernel's MAKE_THREAD_CPUCLOCK. Thread 0 is the caller. */
static inline clockid_t jp_thread_clock(uint32_t thread, enum jp_cpu_clock clock) {
    enum { PER_THREAD = 4 };
    return (clockid_t)(~thread << 3 | PER_THREAD | clock);
}

#endif
