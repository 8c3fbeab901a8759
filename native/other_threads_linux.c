#include "other_threads_linux.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "memory.h"
#include "own_threads.h"
#include "proc_linux.h"
#include "signal_linux.h"
#include "time_posix.h"

/* A write to a pipe is a checked read that no sandbox denies. Only with descriptors of its own can
 * the worker be sure that the program has not given these numbers to a file. */
static int pipe_ends[2];
static bool has_pipe;

void jp_other_open(void) {
    has_pipe = jp_own_has_descriptors(JP_WORKER) && pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK) == 0;
}

void jp_other_close(void) {
    for (int end = 0; has_pipe && end < 2; end++)
        close(pipe_ends[end]);
}

bool jp_other_copy_page(uintptr_t page, void *copy) {
    if (has_pipe) {
        ssize_t size = syscall(SYS_write, pipe_ends[1], page, JP_PAGE);
        return size > 0 && read(pipe_ends[0], copy, JP_PAGE) == JP_PAGE;
    }
    struct iovec to = {copy, JP_PAGE}, from = {(void *)page, JP_PAGE};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == JP_PAGE;
}

uint64_t jp_other_cpu_ns(uint32_t thread) {
    return jp_time_read(jp_thread_clock(thread, JP_EXACT_CPU_TIME));
}

bool jp_other_has_exact_clocks(void) {
    return true;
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
static char state_of(uint32_t thread) {
    char text[128];
    const char *name_end =
        jp_os_read_about_thread(thread, "stat", text, sizeof text) ? strrchr(text, ')') : NULL;
    return name_end && name_end[1] ? name_end[2] : '\0';
}

bool jp_other_is_running(uint32_t thread) {
    return state_of(thread) == 'R';
}

static bool is_blocked(uint32_t thread) {
    char state = state_of(thread);
    return state && state != 'R';
}

/* The file says "running", or else the call's number, its six arguments, the stack pointer and the
 * address. Outside a call, as in a page fault, the number is -1 and there are no arguments. */
bool jp_other_is_asleep(uint32_t thread, jp_sleep *sleep) {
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
    *sleep = (jp_sleep){.awaited = call == SYS_futex ? words[0] : 0};
    jp_registers_set(&sleep->registers, JP_SP, words[count - 3]);
    jp_registers_set(&sleep->registers, JP_IP, words[count - 2]);
    return true;
}

/* The C library keeps each thread's list of robust mutexes in its descriptor, and static
 * thread-locals lie at a fixed distance from that. */
intptr_t jp_other_locals_shift(uint32_t thread) {
    uintptr_t own = 0, other = 0;
    size_t size;
    syscall(SYS_get_robust_list, 0, &own, &size);
    syscall(SYS_get_robust_list, thread, &other, &size);
    return own && other ? (intptr_t)(other - own) : 0;
}
