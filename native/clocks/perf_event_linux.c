#include "clocks/perf_event_linux.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bytes.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/other_threads_linux.h"
#include "os/sandbox_linux.h"
#include "os/signals_linux.h"

/* A change costs about as much as a signal. */
enum { PERIODS_BETWEEN_CHANGES = 32 };

static bool has_claimed_sigio;

/* 3 to 9% off the mean, so that between changes it drifts through work of the mean period. */
static uint64_t random_period(uint64_t mean) {
    uint64_t chance = jp_mix(jp_os_monotonic_ns());
    uint64_t offset = mean / PERIODS_BETWEEN_CHANGES + (chance >> 1) % (mean / 16);
    return chance & 1 ? mean + offset : mean - offset;
}

static int open_disabled(uint32_t thread, uint64_t period_ns) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = period_ns,
        .disabled = 1,
        /* Even where it is allowed: a signal raised inside a system call can interrupt it. */
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    return (int)syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

bool jp_event_is_available(void) {
    /* The kernel looks for the thread after it has checked the caller's rights. */
    enum { NO_THREAD = INT32_MAX };
    return jp_sandbox_allows(JP_PERF_EVENTS) && open_disabled(NO_THREAD, JP_NS_PER_SECOND) < 0 &&
           errno == ESRCH;
}

/* If the user's queue of signals is full, the kernel sends SIGIO in the place of an event's, and
 * that would end the process. One from another process still does. */
static void absorb_sigio(int signal, siginfo_t *info, void *context) {
    (void)context;
    if (info->si_code != SI_KERNEL) {
        jp_event_release_sigio();
        raise(signal);
    }
}

static void claim_sigio(void) {
    struct sigaction now,
        ours = {.sa_sigaction = absorb_sigio, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    if (!has_claimed_sigio && sigaction(SIGIO, NULL, &now) == 0 && now.sa_handler == SIG_DFL)
        sigaction(SIGIO, &ours, NULL);
    has_claimed_sigio = true;
}

void jp_event_release_sigio(void) {
    struct sigaction now;
    if (has_claimed_sigio && sigaction(SIGIO, NULL, &now) == 0 && now.sa_sigaction == absorb_sigio)
        signal(SIGIO, SIG_DFL);
    has_claimed_sigio = false;
}

jp_event jp_event_open(uint32_t thread, jp_thread_slot *slot, uint64_t mean_period_ns) {
    uint64_t period = random_period(mean_period_ns);
    int descriptor = open_disabled(thread, period);
    if (descriptor < 0)
        return (jp_event){0};
    claim_sigio();
    atomic_store(&slot->event_period, period);
    struct f_owner_ex owner = {F_OWNER_TID, (pid_t)thread};
    if (fcntl(descriptor, F_SETOWN_EX, &owner) || fcntl(descriptor, F_SETSIG, JP_SIGNAL) ||
        fcntl(descriptor, F_SETFL, O_ASYNC) || ioctl(descriptor, PERF_EVENT_IOC_ENABLE, 0)) {
        close(descriptor);
        return (jp_event){0};
    }
    uint32_t events = atomic_load(&slot->events);
    return (jp_event){true, descriptor, thread, slot, mean_period_ns, events, events};
}

void jp_event_jitter(jp_event *event) {
    uint32_t events = event->is_open ? atomic_load(&event->slot->events) : event->events_seen;
    if (events == event->events_seen)
        return;
    event->events_seen = events;
    /* A change in its sleep would take samples from whatever the thread does first on waking. */
    if (events - event->events_at_change < PERIODS_BETWEEN_CHANGES ||
        !jp_other_is_running(event->thread))
        return;
    uint64_t period = random_period(event->mean_period);
    if (ioctl(event->descriptor, PERF_EVENT_IOC_PERIOD, &period) == 0)
        atomic_store(&event->slot->event_period, period);
    event->events_at_change = events;
}

void jp_event_close(jp_event *event) {
    if (event->is_open)
        close(event->descriptor);
    event->is_open = false;
}

JP_CALL_ON_FORK(jp_event_release_sigio);
