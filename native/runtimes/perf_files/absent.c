/* Perf maps and jitdumps are Linux's. */
#include "runtimes/perf_files/perf_files.h"

void jp_announced_add_writer(void) {
}

void jp_announced_remove_writer(void) {
}

void jp_announced_expect_change(void) {
}
