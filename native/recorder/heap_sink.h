/* The heap sink stays in memory, and knows which allocations are live. Allocations are sampled for
 * as long as there is one. Nothing here is for handlers. */
#ifndef JP_RECORDER_HEAP_SINK_H
#define JP_RECORDER_HEAP_SINK_H

#include "recorder/sink.h"

enum jp_heap_sink_user { JP_FOR_PYTHON_API = 1, JP_FOR_C_API = 2 };

/* It lasts from the first user's start to the last one's stop. Returns 0 or an errno value. */
JP_EXPORT int jp_heap_sink_start(enum jp_heap_sink_user user);
JP_EXPORT void jp_heap_sink_stop(enum jp_heap_sink_user user);

/* Private from here on: Python does not see the rest. */

/* A sink that copies all that the heap sink knows into `kept`, and then ends. It fails to open with
 * JP_NOT_TRACKING if there is no heap sink. The caller owns it; NULL when out of memory. */
jp_sink *jp_heap_dump_new(void);

#endif
