/* `-X perf` is for Linux. */
#include "runtimes/cpython/resume_points.h"

uintptr_t jp_perf_stub_original(uintptr_t address, jp_memory *memory) {
    (void)address, (void)memory;
    return 0;
}
