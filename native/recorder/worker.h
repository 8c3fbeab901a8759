/* The thread that does everything between the handlers and the sinks. It needs no lock of the
 * program's, so a recording is written even while the program is stuck. It runs while there is a
 * sink. Nothing here is for handlers. */
#ifndef JP_RECORDER_WORKER_H
#define JP_RECORDER_WORKER_H

#include "recorder/sink.h"

/* Has every sink written at the next round. */
JP_EXPORT void jp_recorder_flush_soon(void);

/* Has a thread that has just started sampled now, and not only from the next round. */
JP_EXPORT void jp_recorder_notice_thread(void);

/* Private from here on: Python does not see the rest. */

/* Lends the sink to the worker. Returns 0, or why it could not begin; then it has not been added.
 * It needs JP_LOCK_CONTROL, as does the next. */
int jp_worker_add(jp_sink *sink);

/* Ends the sink, unless it has ended, and hands it back. */
void jp_worker_remove(jp_sink *sink);

/* The first writes every sink and ends the thread. The second starts it again if any is left. */
void jp_worker_suspend(void);
void jp_worker_resume(void);

#endif
