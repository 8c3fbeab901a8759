/* The sampling signal, and what a clock must put in it. */
#ifndef JP_CLOCKS_SIGNAL_LINUX_H
#define JP_CLOCKS_SIGNAL_LINUX_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "os/signals_linux.h"

enum jp_signal_purpose {
    JP_SIGNAL_SAMPLES = 0x6a700001, /* a sample of so many periods, and a timer's overruns */
    JP_SIGNAL_TICKS,                /* a sample if the thread has been in the kernel */
    JP_SIGNAL_RETURN,               /* see jp_signal_sample_return */
    JP_SIGNAL_WAKES,                /* no sample; it only interrupts one of our own threads */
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

#endif
