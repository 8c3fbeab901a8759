/* While a program does nothing new, the worker sleeps for several rounds at a time, since waking
 * is most of what it costs. Whatever cannot wait that long ends the sleep. */
#ifndef JP_SAMPLING_LONG_SLEEP_H
#define JP_SAMPLING_LONG_SLEEP_H

#include <stdbool.h>

/* Ends a long sleep, or else prevents the next one. Handler-safe. It makes no system call where
 * threads are suspended, since the worker never begins a long sleep there. */
void jp_long_sleep_interrupt(void);

/* For the worker. False if it has been interrupted since the last call. */
bool jp_long_sleep_begin(void);

/* For the worker, as it wakes from a long sleep. */
void jp_long_sleep_end(void);

#endif
