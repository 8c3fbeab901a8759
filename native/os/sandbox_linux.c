#include "os/sandbox_linux.h"

#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/proc_linux.h"
#include "os/signals_linux.h"

/* Each of these fails for its arguments. The first two are real where filters look at them. */
static const struct {
    enum jp_facility facility;
    long number, first, second;
} CALLS[] = {
    {JP_CLOSE_RANGE, JP_SYS_CLOSE_RANGE, 1, 0},
    {JP_CPU_TIMERS, SYS_timer_create, -1, -1},
    {JP_CPU_TIMERS, SYS_timer_settime, -1, -1},
    {JP_CPU_TIMERS, SYS_timer_delete, -1, -1},
    {JP_QUEUED_SIGNALS, SYS_rt_tgsigqueueinfo, 0, 0},
    {JP_SOCKETS, SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK},
    {JP_SOCKETS, SYS_bind, -1, -1},
    {JP_SOCKETS, SYS_listen, -1, -1},
    {JP_SOCKETS, SYS_accept4, -1, -1},
    {JP_SOCKETS, SYS_connect, -1, -1},
    {JP_SOCKETS, SYS_getsockopt, -1, SOL_SOCKET},
    {JP_SOCKETS, SYS_sendto, -1, -1},
    {JP_SOCKETS, SYS_recvfrom, -1, -1},
    {JP_PRCTL, SYS_prctl, PR_SET_NAME, 0},
    {JP_PRCTL, SYS_prctl, PR_SET_TIMERSLACK, 1},
    {JP_ROBUST_LISTS, SYS_get_robust_list, -1, -1},
    {JP_PERF_EVENTS, SYS_perf_event_open, 0, -1},
    {JP_PERF_EVENTS, SYS_ioctl, -1, PERF_EVENT_IOC_PERIOD},
    {JP_SCHED_SETATTR, SYS_sched_setattr, -1, 0},
    {JP_PIDFD, JP_SYS_PIDFD_OPEN, -1, -1},
    {JP_PIDFD, JP_SYS_PIDFD_GETFD, -1, -1},
};

enum verdict { UNTRIED, ALLOWED, FORBIDDEN, UNKNOWN };

/* None of these orders anything. Two threads may try a facility at once, with the same result. */
static struct {
    _Atomic unsigned filters_at_load, filters;
    _Atomic bool has_signal_room;
    _Atomic uint8_t verdicts[JP_FACILITY_COUNT];
} sandbox;

bool jp_kernel_is_at_least(unsigned major, unsigned minor) {
    struct utsname system;
    unsigned own_major = 0, own_minor = 0;
    if (uname(&system) == 0)
        sscanf(system.release, "%u.%u", &own_major, &own_minor);
    return own_major > major || (own_major == major && own_minor >= minor);
}

void jp_sandbox_refresh(void) {
    enum { SIGNALS_TO_SPARE = 1024 };
    char status[4096];
    unsigned mode = 0, count = 0;
    unsigned long queued = 0, limit = 0;
    jp_os_read_about_thread(jp_os_thread_id(), "status", status, sizeof status);
    sscanf(jp_proc_field(status, "\nSeccomp:"), "%u", &mode);
    sscanf(jp_proc_field(status, "\nSeccomp_filters:"), "%u", &count); /* since Linux 5.9 */
    sscanf(jp_proc_field(status, "\nSigQ:"), "%lu/%lu", &queued, &limit);
    atomic_store(&sandbox.filters, count ? count : mode != 0);
    atomic_store(&sandbox.has_signal_room, queued + SIGNALS_TO_SPARE < limit);
}

static int make_calls(void *facility) {
    /* With this limit, Linux calls no core handler either. */
    struct rlimit core = {1, 1};
    if (setrlimit(RLIMIT_CORE, &core) != 0)
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (size_t i = 0; i < JP_COUNT(CALLS); i++)
        if (CALLS[i].facility == (uintptr_t)facility)
            syscall(CALLS[i].number, CALLS[i].first, CALLS[i].second, 0, 0, 0, 0);
    return 0;
}

/* The child has no exit signal, so the program neither is notified of it nor can wait for it. */
static enum verdict try_in_child(enum jp_facility facility) {
    enum { STACK_BYTES = 64 << 10 };
    /* Sharing memory is far cheaper, but a core dump used to kill every process that shared it. */
    int flags = jp_kernel_is_at_least(5, 16) ? CLONE_VM | CLONE_VFORK : 0, status = -1;
    uint8_t *stack = jp_pages_map(STACK_BYTES);
    if (!stack)
        return UNKNOWN;
    jp_signal_set before = jp_signal_mask(SIG_BLOCK, ~(jp_signal_set)0);
    pid_t child = clone(make_calls, stack + STACK_BYTES, flags, (void *)(uintptr_t)facility);
    if (child > 0)
        waitpid(child, &status, __WCLONE);
    jp_signal_mask(SIG_SETMASK, before);
    jp_pages_unmap(stack, STACK_BYTES);
    return child <= 0 ? UNKNOWN : status == 0 ? ALLOWED : FORBIDDEN;
}

bool jp_sandbox_allows(enum jp_facility facility) {
    unsigned count = atomic_load(&sandbox.filters);
    if (!count)
        return true;
    uint8_t verdict = atomic_load(&sandbox.verdicts[facility]);
    /* A program that sandboxes itself may well forbid new processes too, so nothing is tried. */
    if (count != atomic_load(&sandbox.filters_at_load))
        verdict = verdict == FORBIDDEN ? FORBIDDEN : UNKNOWN;
    else if (verdict == UNTRIED)
        atomic_store(&sandbox.verdicts[facility], verdict = try_in_child(facility));
    return verdict == ALLOWED || (verdict == UNKNOWN && facility < JP_PERF_EVENTS);
}

bool jp_sandbox_has_signal_room(void) {
    return atomic_load(&sandbox.has_signal_room);
}

JP_AT_LOAD(count_filters) {
    jp_sandbox_refresh();
    atomic_store(&sandbox.filters_at_load, atomic_load(&sandbox.filters));
}
