#include "os/other_threads_linux.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/proc_linux.h"
#include "os/sandbox_linux.h"
#include "os/signals_linux.h"
#include "os/time_posix.h"

uint64_t jp_other_cpu_ns(uint32_t thread) {
    return jp_time_read(jp_thread_clock(thread, JP_EXACT_CPU_TIME));
}

/* gVisor's clocks advance only in ticks. */
bool jp_other_has_exact_clocks(void) {
    static _Atomic int steps = -1; /* orders nothing */
    if (atomic_load(&steps) < 0) {
        uint64_t first = jp_os_thread_cpu_ns(), second = jp_os_thread_cpu_ns();
        atomic_store(&steps, (second > first) + (jp_os_thread_cpu_ns() > second));
    }
    return atomic_load(&steps) == 2;
}

jp_schedule jp_other_schedule(uint32_t thread) {
    static char text[16 << 10]; /* before the counts come masks with a digit for each four CPUs */
    jp_schedule found = {0};
    if (jp_os_read_about_thread(thread, "schedstat", text, sizeof text))
        sscanf(text, "%*u %" SCNu64, &found.queued_ns);
    jp_os_read_about_thread(thread, "status", text, sizeof text);
    const char *counts = strstr(text, "\nvoluntary_ctxt_switches:");
    if (counts)
        sscanf(counts, "%*s %" SCNu64 " %*s %" SCNu64, &found.blocks, &found.preemptions);
    return found;
}

/* The state follows the name, which may hold anything. */
char jp_other_state(uint32_t thread) {
    char text[128];
    const char *name_end =
        jp_os_read_about_thread(thread, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    return name_end && name_end[1] ? name_end[2] : '\0';
}

uint64_t jp_other_last_ran_ns(uint32_t thread) {
    char text[256];
    uint64_t milliseconds = 0, nanoseconds = 0;
    jp_os_read_about_thread(thread, "sched", text, sizeof text);
    sscanf(jp_proc_field(text, "\nse.exec_start"), " : %" SCNu64 ".%" SCNu64, &milliseconds,
           &nanoseconds);
    return milliseconds * 1000000 + nanoseconds;
}

bool jp_other_is_running(uint32_t thread) {
    return jp_other_state(thread) == 'R';
}

static bool is_blocked(uint32_t thread) {
    char state = jp_other_state(thread);
    return state && state != 'R';
}

/* The file says "running", or else the call's number, its six arguments, the stack pointer and the
 * address. Outside a call, as in a page fault, the number is -1 and there are no arguments. */
bool jp_other_read_blocked(uint32_t thread, jp_blocked_state *sleep) {
    char text[256];
    long call = -1;
    uintptr_t words[8] = {0};
    int count = 3;
    if (jp_os_read_about_thread(thread, "syscall", text, sizeof text))
        count = sscanf(text, "%ld %zx %zx %zx %zx %zx %zx %zx %zx", &call, &words[0], &words[1],
                       &words[2], &words[3], &words[4], &words[5], &words[6], &words[7]);
    else if (!is_blocked(thread)) /* the file is root's once a process has changed its user */
        return false;
    if (count != 3 && count != 9)
        return false;
    *sleep = (jp_blocked_state){
        .call = call, .descriptor = (int)words[0], .awaited = call == SYS_futex ? words[0] : 0};
    jp_registers_set(&sleep->registers, JP_SP, words[count - 3]);
    jp_registers_set(&sleep->registers, JP_IP, words[count - 2]);
    return true;
}

/* glibc keeps each thread's list of robust mutexes in its descriptor. */
uintptr_t jp_other_descriptor(uint32_t thread) {
    uintptr_t list = 0;
    size_t size;
    if (jp_sandbox_allows(JP_ROBUST_LISTS))
        syscall(SYS_get_robust_list, thread, &list, &size);
    return list;
}

/* Static thread-locals lie at a fixed distance from the descriptor. */
intptr_t jp_other_locals_shift(uint32_t thread) {
    uintptr_t own = jp_other_descriptor(0), other = jp_other_descriptor(thread);
    return own && other ? (intptr_t)(other - own) : 0;
}

bool jp_other_blocks_signal(uint32_t thread) {
    char status[4096];
    jp_os_read_about_thread(thread, "status", status, sizeof status);
    return strtoull(jp_proc_field(status, "\nSigBlk:"), NULL, 16) & JP_SIGNAL_BIT;
}
