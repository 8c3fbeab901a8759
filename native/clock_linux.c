/* A CPU timer sees all of a thread's time, but fires only on the kernel's tick, 100 to 1000 times a
 * second. A perf event keeps any rate, but without privileges it is blind to time in the kernel.
 * So above the tick rate a thread gets both. The timer samples only kernel time, because ticks
 * cannot be moved out of step with work that repeats. */
#include "clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "buffer.h"
#include "bytes.h"
#include "deaf_threads_linux.h"
#include "event_linux.h"
#include "format.h"
#include "os_posix.h"
#include "other_threads.h"
#include "own_threads.h"
#include "signal_linux.h"
#include "time_posix.h"

enum { NONE = -1 };

typedef struct {
    uint32_t thread;
    int timer;
    jp_event event;
    enum jp_hearing hearing; /* it has a clock only while it hears */
    uint64_t cpu_ns;         /* when that was last known */
} thread_clock;

static struct {
    jp_buffer threads; /* of thread_clock, sorted by thread */
    jp_plan plan;
    uint32_t own_thread, newest_thread, skips_left, kinds;
    int load_average; /* a descriptor, if the worker has a table of its own */
    size_t events_left, next_to_check;
} clocks;

static int start_timer(uint32_t thread, enum jp_cpu_clock clock, union sigval value, uint64_t first,
                       uint64_t interval) {
    struct sigevent notice = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = JP_SIGNAL, .sigev_value = value};
    notice._sigev_un._tid = (pid_t)thread;
    int timer;
    if (syscall(SYS_timer_create, jp_thread_clock(thread, clock), &notice, &timer) != 0)
        return NONE;
    struct itimerspec times = {jp_time_split(interval), jp_time_split(first)};
    syscall(SYS_timer_settime, timer, 0, &times, NULL);
    return timer;
}

static void stop_clock(thread_clock *clock) {
    if (clock->timer != NONE)
        syscall(SYS_timer_delete, clock->timer);
    clock->timer = NONE;
    clocks.events_left += clock->event.is_open;
    jp_event_close(&clock->event);
}

static void start_clock(thread_clock *clock) {
    uint32_t thread = clock->thread;
    if (clocks.events_left > 0)
        clock->event = jp_event_open(thread, clocks.plan.interval);
    if (clock->event.is_open) {
        clocks.events_left--;
        /* Any interval shorter than a tick fires on every tick. */
        clock->timer = start_timer(thread, JP_TICKS_IN_ALL, jp_signal_for_ticks(thread), 1,
                                   clocks.plan.tick / 2);
    } else {
        /* A random phase gives a thread that lives less than a period its chance of a sample. */
        uint64_t first = 1 + jp_mix(jp_os_monotonic_ns()) % clocks.plan.interval;
        clock->timer = start_timer(thread, JP_EXACT_CPU_TIME, jp_signal_for_periods(), first,
                                   clocks.plan.interval);
    }
    if (clock->timer != NONE)
        clocks.kinds |= clock->event.is_open ? JP_USED_PERF_EVENT : JP_USED_CPU_TIMER;
}

static size_t clock_count(void) {
    return clocks.threads.size / sizeof(thread_clock);
}

static thread_clock *clock_at(size_t index) {
    return (thread_clock *)clocks.threads.bytes + index;
}

static void drop_stray_signals(void) {
    jp_signal_drop_pending();
    for (size_t i = 0; i < clock_count(); i++) {
        struct itimerspec times;
        if (clock_at(i)->timer == NONE || syscall(SYS_timer_gettime, clock_at(i)->timer, &times))
            continue;
        times.it_value.tv_nsec |= 1; /* 0 would stop it */
        syscall(SYS_timer_settime, clock_at(i)->timer, 0, &times, NULL);
    }
}

static void follow_hearing(thread_clock *clock) {
    jp_ears ears = jp_ears_of(clock->thread);
    if (ears.hearing == JP_UNDECIDED || ears.hearing == clock->hearing)
        return;
    bool had_clock = clock->hearing == JP_HEARS;
    clock->hearing = ears.hearing;
    (ears.hearing == JP_HEARS ? start_clock : stop_clock)(clock);
    if (had_clock && jp_ears_of(clock->thread).has_stray)
        drop_stray_signals();
}

/* Asking is dear, so it is for a thread that has run for a period and taken no signal. */
static bool may_have_changed(thread_clock *clock) {
    if (clock->hearing == JP_AWAITS) /* on its way out of a wait, it would seem to hear */
        return false;
    uint64_t cpu_ns = jp_other_cpu_ns(clock->thread);
    if (cpu_ns < clock->cpu_ns + clocks.plan.period)
        return false;
    clock->cpu_ns = cpu_ns;
    return !jp_signal_was_heard(clock->thread);
}

static void check_hearing(void) {
    enum { CHECKS_A_ROUND = 8 };
    for (size_t i = 0; i < clock_count(); i++)
        if (clock_at(i)->hearing == JP_UNDECIDED)
            follow_hearing(clock_at(i));
    for (size_t i = 0; i < clock_count() && i < CHECKS_A_ROUND; i++) {
        thread_clock *clock = clock_at(clocks.next_to_check++ % clock_count());
        if (may_have_changed(clock))
            follow_hearing(clock);
    }
}

static int by_thread(const void *left, const void *right) {
    uint32_t a = ((const thread_clock *)left)->thread, b = ((const thread_clock *)right)->thread;
    return (a > b) - (a < b);
}

static void add_thread(uint32_t thread, void *threads) {
    thread_clock clock = {.thread = thread, .timer = NONE, .hearing = JP_UNDECIDED};
    if (thread != clocks.own_thread && thread != jp_own_id(JP_SERVER) &&
        thread != jp_own_id(JP_JITDUMP_READER))
        jp_buffer_add(threads, &clock, sizeof clock);
}

static int list_threads(jp_buffer *threads) {
    int error = jp_os_list_numbered("/proc/self/task", add_thread, threads);
    if (error)
        return error;
    if (threads->size)
        qsort(threads->bytes, threads->size / sizeof(thread_clock), sizeof(thread_clock),
              by_thread);
    return threads->failed ? ENOMEM : 0;
}

/* Keeps the clocks of the threads in `wanted`, and stops the rest. */
static void cover(jp_buffer wanted) {
    thread_clock *old = (thread_clock *)clocks.threads.bytes, *new = (thread_clock *)wanted.bytes;
    size_t old_count = clocks.threads.size / sizeof *old, passed = 0;
    for (size_t i = 0; i < wanted.size / sizeof *new; i++) {
        while (passed < old_count && old[passed].thread < new[i].thread)
            stop_clock(&old[passed++]);
        if (passed < old_count && old[passed].thread == new[i].thread)
            new[i] = old[passed++];
    }
    while (passed < old_count)
        stop_clock(&old[passed++]);
    jp_buffer_free(&clocks.threads);
    clocks.threads = wanted;
}

static int refresh(void) {
    jp_buffer threads = {0};
    int error = list_threads(&threads);
    if (error)
        jp_buffer_free(&threads);
    else
        cover(threads);
    return error;
}

static size_t events_allowed(void) {
    struct rlimit descriptors;
    if (clocks.plan.period >= clocks.plan.tick)
        return 0; /* the timer alone keeps this rate */
    return getrlimit(RLIMIT_NOFILE, &descriptors) == 0 ? descriptors.rlim_cur / 2 : 0;
}

static uint64_t tick_ns(void) {
    struct timespec tick;
    return clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0 ? (uint64_t)tick.tv_nsec : 0;
}

int jp_clock_start(uint64_t period_ns) {
    clocks.threads = (jp_buffer){0}; /* in a forked child, these were the parent's */
    clocks.plan = jp_signal_plan(period_ns, tick_ns());
    clocks.own_thread = jp_os_thread_id();
    clocks.kinds = 0;
    clocks.events_left = events_allowed();
    clocks.load_average =
        jp_own_has_descriptors(JP_WORKER) ? open("/proc/loadavg", O_RDONLY | O_CLOEXEC) : NONE;
    jp_signal_claim();
    /* Every thread of the program may block the signal for now, so try the clocks on this one. */
    thread_clock trial = {.thread = clocks.own_thread, .timer = NONE};
    int error = refresh();
    check_hearing();
    if (!clocks.kinds)
        start_clock(&trial);
    stop_clock(&trial);
    return error || clocks.kinds ? error : ENOTSUP;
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
    /* Listing is several times dearer. It still happens now and then, to notice threads that have
     * ended, and in case a container makes the file up. */
    enum { MOST_SKIPS = 20 };
    uint32_t newest = newest_thread_anywhere();
    jp_signal_claim(); /* the program may have set a handler of its own */
    if (newest != clocks.newest_thread) {
        /* An id is given out a moment before its thread is listed, so look next time too. */
        clocks.skips_left = 0;
        refresh();
    } else if (is_sure_of_change || newest < clocks.own_thread || clocks.skips_left-- == 0) {
        clocks.skips_left = MOST_SKIPS;
        refresh();
    }
    clocks.newest_thread = newest;
    check_hearing();
}

void jp_clock_wander(void) {
    for (size_t i = 0; i < clock_count(); i++)
        if (jp_signal_is_heard(clock_at(i)->thread))
            jp_event_wander(&clock_at(i)->event);
}

size_t jp_clock_thread_count(void) {
    return clock_count();
}

uint32_t jp_clock_thread_at(size_t index) {
    return index < clock_count() ? clock_at(index)->thread : 0;
}

uint32_t jp_clock_kinds(void) {
    return clocks.kinds;
}

uint64_t jp_clock_own_cpu_ns(void) {
    return 0;
}

void jp_clock_stop(void) {
    cover((jp_buffer){0});
    jp_signal_release();
    if (clocks.load_average != NONE)
        close(clocks.load_average);
}
