/* What jitprof has itself written for perf. Not for handlers. */
#ifndef JP_PERF_EXPORT_PERF_EXPORT_H
#define JP_PERF_EXPORT_PERF_EXPORT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/cursor.h"

/* Whether it wrote the line at this offset of a perf map, which it may share with runtimes. Ask of
 * each line in turn, passing the answer for the one before. */
bool jp_perf_export_has_written(uint64_t offset, jp_cursor line, bool has_written_previous);

#endif
