/* One stack of each thread: the next sample of one that runs, and a walk of one that is blocked. No
 * signal is sent for it, since that could cut a wait short. */
#ifndef JP_RECORDER_THREAD_DUMP_H
#define JP_RECORDER_THREAD_DUMP_H

#include "recorder/sink.h"

/* A sink that writes to `kept`, and ends when it has those stacks. The caller owns it, and sets its
 * rate; NULL when out of memory. Not for handlers. */
jp_sink *jp_thread_dump_new(void);

#endif
