#include "os/other_threads.h"

#include "clocks/clock.h"

uint64_t jp_other_cpu_ns(uint32_t thread) {
    const jp_target *target = jp_clock_target(thread);
    return target ? jp_target_cpu_ns(target) : 0;
}

bool jp_other_has_exact_clocks(void) {
    return jp_targets_cpu_step_ns() == 0;
}

jp_schedule jp_other_schedule(uint32_t thread) {
    (void)thread;
    return (jp_schedule){0};
}
