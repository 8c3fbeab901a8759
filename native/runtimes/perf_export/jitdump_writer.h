/* Writing a jitdump. Not for handlers. */
#ifndef JP_PERF_EXPORT_JITDUMP_WRITER_H
#define JP_PERF_EXPORT_JITDUMP_WRITER_H

#include "registry/region.h"
#include "runtimes/perf_export/shared_file.h"

/* Carries on with this process's last jitdump, if that is the one in `folder`. */
int jp_jitdump_open(jp_perf_file *file, const char *folder);

void jp_jitdump_add(jp_perf_file *file, const jp_region *region, const char *name);

#endif
