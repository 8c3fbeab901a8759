/* Time is cut into periods, with one look at a uniformly random moment of each. No work can be in
 * step with that, and a thread that runs throughout gets exactly one sample a period. */
#include "clocks/sampler_thread_linux.h"

#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bytes.h"
#include "clocks/guarded_calls_linux.h"
#include "clocks/signal_linux.h"
#include "os/os.h"
#include "os/other_threads_linux.h"
#include "os/own_threads.h"
#include "os/sandbox_linux.h"
#include "os/time_posix.h"

enum {
    /* Threads that have not run for so long get their looks in longer intervals. */
    IDLE_AFTER_NS = 2000000000,
    IDLE_INTERVAL_NS = 4000000,
    /* Looks at active and at idle threads may have one part in so many of the time. */
    ACTIVE_SHARE = 5,
    IDLE_SHARE = 100,
    /* A later look was held up by the scheduler, which tends to act on a tick. */
    LATE_NS = 100000,
    SWITCH_NS = 20000, /* from one thread to another, at most */
    /* A thread that has run so long without a fair look is sampled wherever it stands. */
    MOST_LOOKS_MISSED = 8,
    /* How far the samples may be from the CPU clock before they are corrected. */
    SLACK_PERIODS = 8,
    MOST_USER_NS_IN_CALL = 10000000, /* the longest tick */
    COARSE_CLOCK_SLACK_NS = 20000000,
    MOST_EXCESS_NS = 50000000, /* time that is owed beyond the slack and this is left unsampled */
};

static _Atomic uint64_t period; /* the thread acts on it under JP_LOCK_WATCHES */
static _Atomic bool must_end;   /* orders nothing */

/* An interval of whole periods, and the moment of its look. Monotonic ns. */
typedef struct {
    uint64_t length, end, due;
    uint64_t last_cost;
} schedule;

typedef struct {
    const schedule *schedule;
    int64_t period;
    uint64_t woke_at, now;
    bool has_coarse_clocks; /* as under gVisor, where they move in ticks */
} look;

enum activity { ASLEEP, RUNNING, PREEMPTED };

static bool is_socket(uint32_t thread, int descriptor) {
    char path[64], target[sizeof "socket:"] = "";
    snprintf(path, sizeof path, "/proc/self/task/%u/fd/%d", thread, descriptor);
    return readlink(path, target, sizeof target - 1) > 0 && strcmp(target, "socket:") == 0;
}

/* Whether a handler can make this wait fail, even with SA_RESTART. A futex may always wake early.
 * A call on a socket fails if the socket has a timeout, which cannot be seen from here. */
static bool ends_with_eintr(uint32_t thread, const jp_blocked_state *sleep) {
    enum { IO_URING_ENTER = 426, EPOLL_PWAIT2 = 441 };
    static const long CALLS[] = {
#ifdef JP_ON_X86_64
        SYS_poll,      SYS_select,          SYS_epoll_wait,      SYS_pause,
#endif
        SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll,           SYS_pselect6,   SYS_epoll_pwait,
        EPOLL_PWAIT2,  SYS_rt_sigsuspend,   SYS_rt_sigtimedwait, SYS_semop,      SYS_semtimedop,
        SYS_msgrcv,    SYS_msgsnd,          SYS_io_getevents,    IO_URING_ENTER, SYS_accept,
        SYS_accept4,   SYS_connect,         SYS_recvfrom,        SYS_recvmsg,    SYS_recvmmsg,
        SYS_sendto,    SYS_sendmsg,         SYS_sendmmsg};
    long call = sleep->call;
    if (call == SYS_read || call == SYS_readv || call == SYS_write || call == SYS_writev)
        return is_socket(thread, sleep->descriptor);
    for (size_t i = 0; i < JP_COUNT(CALLS); i++)
        if (CALLS[i] == call)
            return true;
    return false;
}

/* A thread that makes such calls itself has no guard, so it must get another clock. */
static void note_unguarded_wait(uint32_t thread, jp_thread_slot *slot) {
    jp_blocked_state sleep;
    if (!jp_guard_is_in_call(slot) && jp_other_read_blocked(thread, &sleep) &&
        ends_with_eintr(thread, &sleep) && jp_other_cpu_ns(thread) == slot->watch.cpu)
        atomic_store(&slot->waits_unguarded, true);
}

/* Whether a thread that awaits a processor has lost it to this very look. */
static bool is_displaced(uint32_t thread, const struct jp_watch *watch, uint64_t ran,
                         const look *look) {
    uint64_t gap = look->now - watch->looked_at;
    if (ran + SWITCH_NS + look->schedule->last_cost > gap)
        return true;
    uint64_t theirs = jp_other_last_ran_ns(thread);
    jp_os_thread_cpu_ns(); /* which brings our own up to date */
    uint64_t awake_for = jp_os_monotonic_ns() - look->woke_at;
    return theirs && jp_other_last_ran_ns(jp_own_id(JP_SAMPLER)) - theirs < awake_for + SWITCH_NS;
}

static enum activity activity_of(uint32_t thread, jp_thread_slot *slot, uint64_t ran,
                                 const look *look) {
    if (!look->has_coarse_clocks && jp_other_cpu_ns(thread) > slot->watch.cpu)
        return RUNNING;
    char state = jp_other_state(thread);
    if (state == 'S')
        note_unguarded_wait(thread, slot);
    if (state != 'R')
        return ASLEEP;
    return look->has_coarse_clocks || is_displaced(thread, &slot->watch, ran, look) ? RUNNING
                                                                                    : PREEMPTED;
}

/* A fair look stands for its interval. To weigh it by the CPU time since the last sample would give
 * the end of each burst of work to the start of the next. */
static int64_t fair_weight(struct jp_watch *watch, const look *look) {
    int64_t weight = (int64_t)look->schedule->length;
    int64_t slack = SLACK_PERIODS * look->period + IDLE_INTERVAL_NS + weight +
                    (look->has_coarse_clocks ? COARSE_CLOCK_SLACK_NS : 0);
    int64_t unseen = (int64_t)(watch->cpu - watch->cpu_at_fair_look);
    if (watch->has_missed_look && unseen > weight)
        weight = unseen;
    if (watch->owed > weight + slack + MOST_EXCESS_NS)
        watch->owed = weight + slack + MOST_EXCESS_NS;
    int64_t left = watch->owed - weight;
    return weight + (left > slack ? (left - slack) / 2 : left < -slack ? left + slack : 0);
}

/* A handler's longjmp, or an exec in a child of vfork, leaves a call with its guard still set. User
 * time then passes in what seems to be one call. Returns the periods that were deferred in it. */
static uint32_t end_stale_guard(uint32_t thread, jp_thread_slot *slot) {
    uint32_t deferred = jp_guard_deferred(slot);
    uint64_t user = jp_time_read(jp_thread_clock(thread, JP_TICKS_IN_USER_CODE));
    if (!deferred)
        slot->watch.user_at_deferral = user;
    bool is_stale = user > slot->watch.user_at_deferral + MOST_USER_NS_IN_CALL;
    return is_stale && jp_guard_abandon(slot, deferred) ? deferred : 0;
}

static bool take_sample(uint32_t thread, jp_thread_slot *slot, uint32_t periods) {
    periods += jp_guard_is_in_call(slot) ? end_stale_guard(thread, slot) : 0;
    if (!jp_guard_hold(slot))
        return jp_guard_defer(slot, periods);
    bool is_sent = jp_signal_send(thread, JP_SIGNAL_SAMPLES, periods);
    jp_guard_release(slot, is_sent);
    return is_sent;
}

static void look_at(uint32_t thread, jp_thread_slot *slot, const look *look) {
    struct jp_watch *watch = &slot->watch;
    uint64_t cpu = jp_other_cpu_ns(thread), ran = cpu > watch->cpu ? cpu - watch->cpu : 0;
    watch->cpu += ran;
    watch->owed += (int64_t)ran;
    enum activity activity =
        ran || look->has_coarse_clocks ? activity_of(thread, slot, ran, look) : ASLEEP;
    bool is_late = look->now > look->schedule->due + LATE_NS,
         is_fair = activity == RUNNING && !is_late;
    uint64_t unsampled = watch->cpu - watch->cpu_at_sample;
    int64_t weight = 0;
    if (is_fair)
        weight = fair_weight(watch, look);
    else if (activity != ASLEEP && unsampled >= MOST_LOOKS_MISSED * look->schedule->length)
        weight = (int64_t)unsampled < watch->owed ? (int64_t)unsampled : watch->owed;
    int64_t periods = (weight + look->period / 2) / look->period;
    if (periods > 0 && take_sample(thread, slot, (uint32_t)periods)) {
        watch->owed -= periods * look->period;
        watch->cpu_at_sample = watch->cpu;
    }
    watch->has_missed_look = is_late && !weight;
    if (!watch->has_missed_look)
        watch->cpu_at_fair_look = watch->cpu;
    watch->looked_at = look->now;
    if (ran && look->now >= watch->active_until)
        watch->active_from = look->schedule->end; /* this look stands for the time until then */
    if (ran)
        watch->active_until = look->now + IDLE_AFTER_NS;
}

/* Looks at the active or the idle threads. Returns whether any thread is active afterwards. */
static bool look_at_all(const look *look, bool is_for_active) {
    bool has_active = false;
    jp_thread_slot *slot;
    for (size_t index = 0; (slot = jp_thread_slot_at(index)); index++) {
        uint32_t thread = atomic_load(&slot->watched);
        if (!thread)
            continue;
        struct jp_watch *watch = &slot->watch;
        uint64_t start = atomic_load(&slot->cpu_at_start);
        if (atomic_load(&slot->is_newly_watched) && atomic_exchange(&slot->is_newly_watched, false))
            *watch = (struct jp_watch){start, start, start, .looked_at = look->now,
                                       .active_until = look->now + IDLE_AFTER_NS};
        bool is_active = look->now < watch->active_until;
        if (is_active == is_for_active && look->now >= watch->active_from)
            look_at(thread, slot, look);
        has_active |= look->now < watch->active_until;
    }
    return has_active;
}

static void advance(schedule *schedule, uint64_t period_ns, uint64_t least_length, uint64_t now) {
    schedule->length = least_length > period_ns ? least_length / period_ns * period_ns : period_ns;
    uint64_t start = schedule->end + schedule->length > now ? schedule->end : now;
    schedule->end = start + schedule->length;
    schedule->due = start + jp_mix(now) % schedule->length;
}

/* Has the look if it is due. One that was slow only once does not lengthen the interval. */
static void follow(schedule *schedule, look look, bool is_for_active, bool *has_active) {
    look.schedule = schedule;
    look.now = jp_os_monotonic_ns();
    if (look.now < schedule->due)
        return;
    *has_active = look_at_all(&look, is_for_active);
    uint64_t now = jp_os_monotonic_ns(), cost = now - look.now;
    uint64_t usual = cost < schedule->last_cost ? cost : schedule->last_cost;
    schedule->last_cost = cost;
    advance(schedule, (uint64_t)look.period,
            is_for_active ? usual * ACTIVE_SHARE : IDLE_INTERVAL_NS + usual * IDLE_SHARE, now);
}

/* Since Linux 6.12, a thread with a short slice preempts the others when it wakes. */
static void ask_to_wake_on_time(void) {
    enum { KEEP_POLICY = 8, SHORTEST_SLICE_NS = 100000 };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice, priority;
        uint64_t runtime, deadline, period;
    } attributes = {sizeof attributes, .flags = KEEP_POLICY, .runtime = SHORTEST_SLICE_NS};
    if (jp_sandbox_allows(JP_SCHED_SETATTR))
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    if (jp_sandbox_allows(JP_PRCTL))
        prctl(PR_SET_TIMERSLACK, 1);
}

static void run(void) {
    jp_own_answer(JP_SAMPLER);
    ask_to_wake_on_time();
    look look = {.has_coarse_clocks = !jp_other_has_exact_clocks()};
    schedule active = {0}, idle = {0};
    bool has_active = false;
    while (!atomic_load(&must_end)) {
        look.woke_at = jp_os_monotonic_ns();
        jp_os_lock(JP_LOCK_WATCHES);
        uint64_t period_ns = atomic_load(&period);
        if (period_ns != (uint64_t)look.period)
            active = idle = (schedule){0};
        look.period = (int64_t)period_ns;
        if (period_ns) {
            follow(&idle, look, false, &has_active);
            follow(&active, look, true, &has_active);
        }
        jp_os_unlock(JP_LOCK_WATCHES);
        uint64_t due = has_active && active.due < idle.due ? active.due : idle.due;
        uint64_t now = jp_os_monotonic_ns();
        if (!period_ns || due > now)
            jp_own_sleep(JP_SAMPLER, period_ns ? due - now : 0);
    }
}

bool jp_sampler_thread_start(void) {
    if (jp_own_id(JP_SAMPLER))
        return true;
    atomic_store(&must_end, false);
    atomic_store(&period, 0);
    return jp_sandbox_allows(JP_QUEUED_SIGNALS) && jp_own_start(JP_SAMPLER, run) == 0;
}

void jp_sampler_thread_end(void) {
    if (!jp_own_id(JP_SAMPLER))
        return;
    atomic_store(&must_end, true);
    jp_own_wake(JP_SAMPLER);
    jp_own_join(JP_SAMPLER);
}

void jp_sampler_thread_set_period(uint64_t period_ns) {
    jp_os_lock(JP_LOCK_WATCHES);
    atomic_store(&period, period_ns);
    jp_os_unlock(JP_LOCK_WATCHES);
    jp_own_wake(JP_SAMPLER);
}

void jp_sampler_thread_watch(jp_thread_slot *slot, uint32_t thread) {
    atomic_store(&slot->is_newly_watched, true);
    atomic_store(&slot->watched, thread);
    jp_own_wake(JP_SAMPLER);
}

void jp_sampler_thread_unwatch(jp_thread_slot *slot, uint32_t thread) {
    atomic_compare_exchange_strong(&slot->watched, &thread, 0); /* it may be another's by now */
}
