#include "base/errors.h"
#include "include/jitprof.h"

int jitprof_start_perf_export(int map, const char *jitdump_folder) {
    (void)map, (void)jitdump_folder;
    return jp_fail("perf is a tool of Linux, and this is another system");
}

int jitprof_stop_perf_export(void) {
    return 0;
}
