/* Writing a jitdump. Not for handlers. */
#ifndef JP_PERF_EXPORT_JITDUMP_WRITER_H
#define JP_PERF_EXPORT_JITDUMP_WRITER_H

#include "registry/region.h"
#include "runtimes/perf_export/shared_file.h"

/* Opens the jitdump in `folder`, or continues it if this process wrote it last. Fails as jp_fail
 * does. */
int jp_jitdump_open(jp_perf_file *file, const char *folder);

/* Appends the region's lines and code. A failure is kept in file->error. */
void jp_jitdump_add(jp_perf_file *file, const jp_region *region, const char *name);

#endif
