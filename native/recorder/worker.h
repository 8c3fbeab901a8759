/* The thread that does everything between the handlers and the sinks. So a recording goes on while
 * a kernel holds the GIL, and outlives any death of the process. It runs while there is a sink.
 * All but the last two need JP_LOCK_CONTROL. */
#ifndef JP_RECORDER_WORKER_H
#define JP_RECORDER_WORKER_H

#include "recorder/sink.h"

/* Returns 0, or why the sink could not begin; then it has not been added. */
int jp_worker_add(jp_sink *sink);

/* Ends the sink, unless it has ended, and hands it back. */
void jp_worker_remove(jp_sink *sink);

void jp_worker_suspend(void);
void jp_worker_bring_back(void);

void jp_worker_flush_soon(void);
void jp_worker_notice_thread(void);

#endif
