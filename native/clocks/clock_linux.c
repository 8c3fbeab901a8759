/* Each thread gets the first of these that it can have:
 *
 * 1. A perf event for its user code, and a CPU timer for its time in the kernel, to which an
 *    unprivileged event is blind. Neither signal can cut a system call short.
 * 2. The sampler thread, whose signals are kept out of the C library's interruptible calls.
 * 3. The CPU timer alone. It fires only on the kernel's tick, so it aliases with periodic work. */
#include "clocks/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/bytes.h"
#include "base/format.h"
#include "clocks/guarded_calls_linux.h"
#include "clocks/perf_event_linux.h"
#include "clocks/sampler_thread_linux.h"
#include "clocks/signal_linux.h"
#include "clocks/signal_stacks_linux.h"
#include "clocks/weights_linux.h"
#include "os/fork.h"
#include "os/os_posix.h"
#include "os/other_threads_linux.h"
#include "os/own_threads.h"
#include "os/sandbox_linux.h"
#include "os/time_posix.h"

enum {
    NONE = -1,
    /* The C library blocks every signal for a moment as a thread starts. */
    ROUNDS_TO_UNBLOCK = 3,
};

typedef struct {
    uint32_t thread;
    uint32_t kind; /* a JP_USED_* flag, or 0 without a clock */
    int timer;
    jp_event event;
    jp_thread_slot *slot;
    unsigned tries_left; /* to give it a clock before it has run */
    bool lacks_room;     /* for a signal's frame on its stack */
    bool has_run;        /* since it was listed */
    uint64_t cpu_ns;     /* when it was last known whether it takes signals */
} thread_clock;

/* The worker's, from a start to the next. */
static struct {
    jp_buffer threads;     /* of thread_clock, sorted by thread */
    uint64_t period, tick; /* of sampling, and of the kernel; in ns */
    uint32_t kinds;        /* the JP_USED_* flags so far */
    int load_average;      /* the descriptor of that file, if the worker has a table of its own */
    uint32_t newest_thread, skips_left; /* by which a refresh skips listing the threads */
    uint32_t starts_listed;             /* the count of thread starts at the last listing */
    size_t events_left;                 /* how many more perf events it may open */
    size_t next_to_check;               /* threads are checked for a blocked signal in turn */
    bool has_safe_timers, uses_sampler_thread;
    bool has_read_sandbox; /* in this round */
    jp_buffer stacks;      /* for jp_signal_stacks_room, in this round */
} clocks;

JP_ZERO_ON_FORK(clocks);

/* Before these versions, and under gVisor, which claims to be older, a CPU timer's signal is raised
 * at the tick and not on the way back to user code. It can then interrupt a system call. */
static bool has_safe_timers(void) {
#ifdef JP_ON_X86_64
    return jp_kernel_is_at_least(5, 10);
#else
    return jp_kernel_is_at_least(5, 16);
#endif
}

static bool start_timer(thread_clock *clock, enum jp_cpu_clock kind, union sigval value,
                        uint64_t first, uint64_t interval) {
    struct sigevent notice = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = JP_SIGNAL, .sigev_value = value};
    notice._sigev_un._tid = (pid_t)clock->thread;
    if (!clocks.has_safe_timers || !jp_sandbox_allows(JP_CPU_TIMERS) ||
        syscall(SYS_timer_create, jp_thread_clock(clock->thread, kind), &notice, &clock->timer))
        return false;
    struct itimerspec times = {jp_time_split(interval), jp_time_split(first)};
    syscall(SYS_timer_settime, clock->timer, 0, &times, NULL);
    return true;
}

static void stop_clock(thread_clock *clock) {
    if (clock->timer != NONE)
        syscall(SYS_timer_delete, clock->timer);
    clock->timer = NONE;
    clocks.events_left += clock->event.is_open;
    jp_event_close(&clock->event);
    if (clock->kind == JP_USED_SAMPLER_THREAD)
        jp_sampler_thread_remove(clock->slot, clock->thread);
    clock->kind = 0;
}

/* Returns 0 or an errno value. */
static int start_event(thread_clock *clock) {
    if (!clocks.events_left || !clocks.has_safe_timers || !jp_sandbox_allows(JP_PERF_EVENTS) ||
        !jp_sandbox_has_signal_room())
        return ENOTSUP;
    clock->event = jp_event_open(clock->thread, clock->slot, clocks.period);
    if (!clock->event.is_open)
        return errno;
    clocks.events_left--;
    /* Any interval shorter than a tick fires on every tick. */
    if (start_timer(clock, JP_TICKS_IN_ALL, jp_signal_value(JP_SIGNAL_TICKS, 0), 1,
                    clocks.tick / 2))
        return 0;
    stop_clock(clock);
    return jp_other_cpu_ns(clock->thread) ? ENOTSUP : ESRCH;
}

static bool start_polling(thread_clock *clock) {
    /* The trial signal fails where RLIMIT_SIGPENDING is 0. */
    if (!clocks.uses_sampler_thread && jp_sampler_thread_start() &&
        jp_signal_send(jp_own_id(JP_SAMPLER), JP_SIGNAL_WAKES, 0) &&
        jp_guard_start() != JP_NOT_INTERPOSED) {
        clocks.uses_sampler_thread = true;
        jp_sampler_thread_set_period(clocks.period);
    }
    if (!clocks.uses_sampler_thread || atomic_load(&clock->slot->waits_unguarded))
        return false;
    jp_sampler_thread_add(clock->slot, clock->thread);
    return true;
}

/* A random phase gives a thread that lives less than a period its chance of a sample. */
static bool start_timer_alone(thread_clock *clock) {
    return start_timer(clock, JP_EXACT_CPU_TIME, jp_signal_value(JP_SIGNAL_SAMPLES, 1),
                       1 + jp_mix(jp_os_monotonic_ns()) % clocks.period, clocks.period);
}

/* The program may add a seccomp filter, or fill the queue of signals, at any time. */
static void read_sandbox(void) {
    if (!clocks.has_read_sandbox)
        jp_sandbox_refresh();
    clocks.has_read_sandbox = true;
}

static void start_clock(thread_clock *clock) {
    clock->slot = jp_thread_slot_for(clock->thread, JP_LARGE_SIGNAL_STACK);
    enum jp_stack_room room =
        clock->slot ? jp_signal_stacks_room(clock->thread, clock->slot, &clocks.stacks)
                    : JP_LACKS_ROOM;
    clock->lacks_room = room == JP_LACKS_ROOM;
    if (clock->lacks_room || (room == JP_HAS_ROOM_SO_FAR && !clock->has_run))
        return;
    read_sandbox();
    jp_weights_begin(clock->slot, clock->thread);
    int error = start_event(clock);
    if (error == ESRCH) /* the thread is ending */
        return;
    clock->kind = !error                     ? JP_USED_PERF_EVENT
                  : start_polling(clock)     ? JP_USED_SAMPLER_THREAD
                  : start_timer_alone(clock) ? JP_USED_CPU_TIMER
                                             : 0;
    clocks.kinds |= clock->kind;
}

size_t jp_clock_thread_count(void) {
    return clocks.threads.size / sizeof(thread_clock);
}

static thread_clock *clock_at(size_t index) {
    return (thread_clock *)clocks.threads.bytes + index;
}

/* Only a raw system call can block the signal. It would then pile up, so the clock stops. */
static void review(thread_clock *clock) {
    bool is_blocked = jp_other_blocks_signal(clock->thread);
    if (clock->event.is_open)
        read_sandbox();
    if (is_blocked || (clock->event.is_open && !jp_sandbox_has_signal_room()))
        stop_clock(clock);
    if (!is_blocked && !clock->kind && !clock->lacks_room)
        start_clock(clock);
    clock->cpu_ns = jp_other_cpu_ns(clock->thread);
    clock->tries_left = is_blocked && clock->tries_left ? clock->tries_left - 1 : 0;
}

/* A review is slow, so it is only for a thread that has run for a while and taken no signal. */
static bool needs_review(thread_clock *clock) {
    uint64_t cpu_ns = jp_other_cpu_ns(clock->thread);
    if (cpu_ns < clock->cpu_ns + 2 * clocks.period)
        return false;
    clock->cpu_ns = cpu_ns;
    clock->has_run = true;
    return !clock->kind || !atomic_exchange(&clock->slot->has_signalled, false);
}

static void review_clocks(void) {
    enum { CHECKS_A_ROUND = 8 };
    JP_FOR_EACH(thread_clock, clock, &clocks.threads) {
        if (clock->kind == JP_USED_SAMPLER_THREAD && atomic_load(&clock->slot->waits_unguarded)) {
            stop_clock(clock);
            clock->tries_left = ROUNDS_TO_UNBLOCK;
        }
        if (clock->tries_left)
            review(clock);
    }
    for (size_t i = 0; i < jp_clock_thread_count() && i < CHECKS_A_ROUND; i++) {
        thread_clock *clock = clock_at(clocks.next_to_check++ % jp_clock_thread_count());
        if (needs_review(clock))
            review(clock);
    }
    clocks.has_read_sandbox = false;
    jp_buffer_free(&clocks.stacks);
}

static void add_thread(uint32_t thread, void *threads) {
    thread_clock clock = {.thread = thread, .timer = NONE, .tries_left = ROUNDS_TO_UNBLOCK};
    if (!jp_own_includes(thread))
        jp_buffer_add(threads, &clock, sizeof clock);
}

/* Keeps the clocks of the threads in `wanted`, and stops the rest. */
static void sync_clocks(jp_buffer wanted) {
    size_t old_count = jp_clock_thread_count(), passed = 0;
    JP_FOR_EACH(thread_clock, fresh, &wanted) {
        while (passed < old_count && clock_at(passed)->thread < fresh->thread)
            stop_clock(clock_at(passed++));
        if (passed < old_count && clock_at(passed)->thread == fresh->thread)
            *fresh = *clock_at(passed++);
    }
    while (passed < old_count)
        stop_clock(clock_at(passed++));
    jp_buffer_free(&clocks.threads);
    clocks.threads = wanted;
}

static int refresh(void) {
    jp_buffer threads = {0};
    clocks.starts_listed = jp_signal_stacks_start_count();
    int error = jp_os_list_numbered("/proc/self/task", add_thread, &threads);
    if (error || threads.failed) {
        jp_buffer_free(&threads);
        return error ? error : ENOMEM;
    }
    if (threads.size)
        qsort(threads.bytes, JP_BUFFER_COUNT(thread_clock, &threads), sizeof(thread_clock),
              jp_by_thread_id);
    sync_clocks(threads);
    return 0;
}

/* In the program's table of descriptors, a forked child could keep an event alive past an exec. */
static size_t events_allowed(void) {
    struct rlimit descriptors;
    bool is_known = getrlimit(RLIMIT_NOFILE, &descriptors) == 0;
    return is_known && jp_own_has_descriptors(JP_WORKER) ? descriptors.rlim_cur / 2 : 0;
}

static uint64_t tick_ns(void) {
    struct timespec tick;
    return clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0 ? (uint64_t)tick.tv_nsec : 0;
}

/* Starting the worker has just refreshed the sandbox, from this thread. */
void jp_clock_open(void) {
    jp_signal_stacks_open();
    /* The worker can start it too, but glibc would then reserve an arena for the worker. */
    if (!has_safe_timers() || !jp_event_is_available())
        jp_sampler_thread_start();
}

void jp_clock_close(void) {
    jp_sampler_thread_end();
    jp_signal_stacks_close();
}

int jp_clock_start(uint64_t period_ns) {
    memset(&clocks, 0, sizeof clocks);
    clocks.period = period_ns;
    clocks.tick = tick_ns();
    clocks.has_safe_timers = has_safe_timers();
    clocks.events_left = events_allowed();
    clocks.load_average =
        jp_own_has_descriptors(JP_WORKER) ? open("/proc/loadavg", O_RDONLY | O_CLOEXEC) : NONE;
    jp_weights_plan(clocks.period, clocks.tick);
    int error = jp_signal_claim() ? refresh() : ENOTSUP;
    review_clocks();
    if (error || clocks.kinds)
        return error;
    /* Every thread of the program may block the signal for now, so try the clocks on this one. */
    thread_clock trial = {.thread = jp_os_thread_id(), .timer = NONE};
    start_clock(&trial);
    stop_clock(&trial);
    return clocks.kinds ? 0 : ENOTSUP;
}

/* The last field of /proc/loadavg is the newest id that the kernel gave to any thread. */
static uint32_t newest_thread_anywhere(void) {
    char text[128];
    ssize_t size = pread(clocks.load_average, text, sizeof text - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    const char *field = strrchr(text, ' ');
    return field ? (uint32_t)atoi(field) : 0;
}

void jp_clock_refresh(bool is_sure_of_change) {
    /* Listing the threads costs several times as much as that read. It still happens now and then,
     * to notice threads that have ended, and in case a container fakes the file. */
    enum { MOST_SKIPS = 20 };
    uint32_t newest = newest_thread_anywhere();
    jp_signal_claim(); /* a second copy of the C library may have set its own handler */
    if (clocks.uses_sampler_thread)
        jp_guard_start(); /* for a library that was still being loaded */
    if (newest != clocks.newest_thread) {
        /* An id is given out a moment before its thread is listed, so list next time too. */
        clocks.skips_left = 0;
        refresh();
    } else if (is_sure_of_change || clocks.starts_listed != jp_signal_stacks_start_count() ||
               newest < jp_own_id(JP_WORKER) || clocks.skips_left-- == 0) {
        clocks.skips_left = MOST_SKIPS;
        refresh();
    }
    clocks.newest_thread = newest;
    review_clocks();
}

bool jp_clock_is_steady(void) {
    JP_FOR_EACH(thread_clock, clock, &clocks.threads)
        if (clock->tries_left || (!clock->kind && !clock->lacks_room))
            return false;
    return !clocks.uses_sampler_thread && jp_signal_stacks_see_starts() &&
           clocks.starts_listed == jp_signal_stacks_start_count();
}

void jp_clock_jitter(void) {
    JP_FOR_EACH(thread_clock, clock, &clocks.threads)
        jp_event_jitter(&clock->event);
}

uint32_t jp_clock_thread_at(size_t index) {
    return clock_at(index)->thread;
}

uint32_t jp_clock_kinds(void) {
    return clocks.kinds | (jp_weights_have_skid() ? JP_HAS_SKID : 0);
}

uint64_t jp_clock_own_cpu_ns(void) {
    return jp_own_id(JP_SAMPLER) ? jp_other_cpu_ns(jp_own_id(JP_SAMPLER)) : 0;
}

void jp_clock_stop(void) {
    sync_clocks((jp_buffer){0});
    jp_sampler_thread_set_period(0);
    jp_guard_stop();
    jp_event_release_sigio();
    if (clocks.load_average != NONE)
        close(clocks.load_average);
}
