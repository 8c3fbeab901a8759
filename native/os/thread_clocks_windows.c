/* A thread's times move only with the system's tick, 64 times a second. Its count of cycles is
 * exact, and runs at the steady rate of the time-stamp counter. Wine has only the times. */
#include "os/system_windows.h"

#include <intrin.h>

#include "os/os.h"
#include "os/suspension.h"

static INIT_ONCE is_measured = INIT_ONCE_STATIC_INIT;
static double ns_per_cycle; /* 0 where cycles are not counted */

typedef struct {
    uint64_t ns, cycles;
} moment;

static moment loaded_at;

/* Of a few tries, the one that was least interrupted. */
static moment now(void) {
    moment best = {0};
    for (uint64_t tries = 0, least = UINT64_MAX; tries < 5; tries++) {
        uint64_t before = __rdtsc(), ns = jp_os_monotonic_ns(), took = __rdtsc() - before;
        if (took < least)
            least = took, best = (moment){ns, before + took / 2};
    }
    return best;
}

static BOOL CALLBACK measure(INIT_ONCE *once, void *parameter, void **context) {
    enum { LONG_ENOUGH_NS = 2000000 }; /* for an error of 1 in 10,000 */
    (void)once, (void)parameter, (void)context;
    ULONG64 cycles;
    if (!QueryThreadCycleTime(GetCurrentThread(), &cycles) || !cycles)
        return TRUE;
    while (jp_os_monotonic_ns() - loaded_at.ns < LONG_ENOUGH_NS)
        jp_os_yield();
    moment later = now();
    ns_per_cycle = (double)(later.ns - loaded_at.ns) / (double)(later.cycles - loaded_at.cycles);
    return TRUE;
}

static bool counts_cycles(void) {
    InitOnceExecuteOnce(&is_measured, measure, NULL, NULL);
    return ns_per_cycle > 0;
}

static uint64_t sum_ns(uint64_t cycles, FILETIME kernel, FILETIME user) {
    return (uint64_t)((double)cycles * ns_per_cycle) + jp_windows_ns(kernel) + jp_windows_ns(user);
}

uint64_t jp_windows_thread_cpu_ns(HANDLE thread) {
    ULONG64 cycles = 0;
    FILETIME began, ended, kernel = {0}, user = {0};
    if (counts_cycles())
        QueryThreadCycleTime(thread, &cycles);
    else
        GetThreadTimes(thread, &began, &ended, &kernel, &user);
    return sum_ns(cycles, kernel, user);
}

uint64_t jp_os_thread_cpu_ns(void) {
    return jp_windows_thread_cpu_ns(GetCurrentThread());
}

/* By the same measure as the threads', since our own threads' time is taken off it. */
uint64_t jp_os_process_cpu_ns(void) {
    ULONG64 cycles = 0;
    FILETIME began, ended, kernel = {0}, user = {0};
    if (counts_cycles())
        QueryProcessCycleTime(GetCurrentProcess(), &cycles);
    else
        GetProcessTimes(GetCurrentProcess(), &began, &ended, &kernel, &user);
    return 1 + sum_ns(cycles, kernel, user); /* 0 would mean that it is unknown */
}

uint64_t jp_target_cpu_ns(const jp_target *target) {
    HANDLE thread = (HANDLE)target->handle;
    uint64_t cpu_ns = jp_windows_thread_cpu_ns(thread);
    /* Under Wine the times of a thread that has ended are 0, which spares a call. */
    if ((counts_cycles() || !cpu_ns) && WaitForSingleObject(thread, 0) != WAIT_TIMEOUT)
        return 0;
    return 1 + cpu_ns;
}

uint64_t jp_targets_cpu_step_ns(void) {
    return counts_cycles() ? 0 : JP_NS_PER_SECOND / 64;
}

JP_AT_LOAD(note_time_of_loading) {
    loaded_at = now();
}
