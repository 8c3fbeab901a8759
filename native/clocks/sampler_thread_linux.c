/* Time is cut into periods, with one poll at a uniformly random moment of each, so a thread that
 * runs throughout gets exactly one sample a period. A poll that is due during the previous one is
 * displaced, which favours some phases of the period. The periods' ends therefore drift at random,
 * so that no work stays in step with those phases. */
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
    /* Threads that have not run for so long are polled at longer intervals. */
    IDLE_AFTER_NS = 2000000000,
    IDLE_INTERVAL_NS = 4000000,
    /* Polls of active and of idle threads may have 1/N of the time. */
    ACTIVE_SHARE = 5,
    IDLE_SHARE = 100,
    /* A later poll is biased: the scheduler held it up, and tends to act on a tick. */
    LATE_NS = 100000,
    SWITCH_NS = 20000,     /* from one thread to another, at most */
    MOST_DRIFT_NS = 25000, /* of each period's end, either way */
    /* A thread that has run so long without an unbiased poll is sampled wherever it stands. */
    MOST_POLLS_MISSED = 8,
    /* How far the samples may be from the CPU clock before they are corrected. */
    SLACK_PERIODS = 8,
    /* Corrections are gradual and rounded at random. Otherwise they would all fall at one phase of
     * the thread's CPU clock. */
    POLLS_TO_CORRECT = 4,
    MOST_USER_NS_IN_CALL = 10000000, /* the longest tick */
    COARSE_CLOCK_SLACK_NS = 20000000,
    MOST_EXCESS_NS = 50000000, /* time that is owed beyond the slack and this is left unsampled */
};

static struct {
    _Atomic uint64_t period; /* or 0 to sleep; the thread acts on it under JP_LOCK_WATCHES */
    _Atomic bool must_end;   /* orders nothing */
} control;

/* An interval of whole periods, and the moment of its poll. Monotonic ns. */
typedef struct {
    uint64_t length, end, due;
    uint64_t last_cost;
} schedule;

/* One poll of all the active threads, or of all the idle ones. */
typedef struct {
    const schedule *schedule;
    int64_t period;
    uint64_t woke_at, now;
    bool has_coarse_clocks; /* as under gVisor, where they move in ticks */
} poll_round;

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
        ends_with_eintr(thread, &sleep) && jp_other_cpu_ns(thread) == slot->polling.cpu)
        atomic_store(&slot->waits_unguarded, true);
}

/* Whether a thread that awaits a processor has lost it to this very poll. */
static bool is_displaced(uint32_t thread, const struct jp_poll_state *polling, uint64_t ran,
                         const poll_round *poll) {
    uint64_t gap = poll->now - polling->polled_at;
    if (ran + SWITCH_NS + poll->schedule->last_cost > gap)
        return true;
    uint64_t theirs = jp_other_last_ran_ns(thread);
    jp_os_thread_cpu_ns(); /* this brings our own time of last running up to date */
    uint64_t awake_for = jp_os_monotonic_ns() - poll->woke_at;
    return theirs && jp_other_last_ran_ns(jp_own_id(JP_SAMPLER)) - theirs < awake_for + SWITCH_NS;
}

static enum activity activity_of(uint32_t thread, jp_thread_slot *slot, uint64_t ran,
                                 const poll_round *poll) {
    if (!poll->has_coarse_clocks && jp_other_cpu_ns(thread) > slot->polling.cpu)
        return RUNNING;
    char state = jp_other_state(thread);
    if (state == 'S')
        note_unguarded_wait(thread, slot);
    if (state != 'R')
        return ASLEEP;
    return poll->has_coarse_clocks || is_displaced(thread, &slot->polling, ran, poll) ? RUNNING
                                                                                      : PREEMPTED;
}

/* An unbiased poll stands for its interval. To weigh it by the CPU time since the last sample would
 * give the end of each burst of work to the start of the next. */
static int64_t unbiased_weight(struct jp_poll_state *polling, const poll_round *poll) {
    int64_t weight = (int64_t)poll->schedule->length;
    int64_t slack = SLACK_PERIODS * poll->period + IDLE_INTERVAL_NS + weight +
                    (poll->has_coarse_clocks ? COARSE_CLOCK_SLACK_NS : 0);
    int64_t unseen = (int64_t)(polling->cpu - polling->cpu_at_unbiased_poll);
    if (polling->has_missed_poll && unseen > weight)
        weight = unseen;
    if (polling->owed > weight + slack + MOST_EXCESS_NS)
        polling->owed = weight + slack + MOST_EXCESS_NS;
    int64_t left = polling->owed - weight;
    int64_t excess = left > slack ? left - slack : left < -slack ? left + slack : 0;
    return weight + excess / POLLS_TO_CORRECT;
}

/* A handler's longjmp, or an exec in a child of vfork, leaves a call with its guard still set. User
 * time then passes in what seems to be one call. Returns the periods that were deferred in it. */
static uint32_t end_stale_guard(uint32_t thread, jp_thread_slot *slot) {
    uint32_t deferred = jp_guard_deferred(slot);
    uint64_t user = jp_time_read(jp_thread_clock(thread, JP_TICKS_IN_USER_CODE));
    if (!deferred)
        slot->polling.user_at_deferral = user;
    bool is_stale = user > slot->polling.user_at_deferral + MOST_USER_NS_IN_CALL;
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

static void poll_thread(uint32_t thread, jp_thread_slot *slot, const poll_round *poll) {
    struct jp_poll_state *polling = &slot->polling;
    uint64_t cpu = jp_other_cpu_ns(thread), ran = cpu > polling->cpu ? cpu - polling->cpu : 0;
    polling->cpu += ran;
    polling->owed += (int64_t)ran;
    enum activity activity =
        ran || poll->has_coarse_clocks ? activity_of(thread, slot, ran, poll) : ASLEEP;
    bool is_late = poll->now > poll->schedule->due + LATE_NS,
         is_unbiased = activity == RUNNING && !is_late;
    uint64_t unsampled = polling->cpu - polling->cpu_at_sample;
    int64_t weight = 0;
    if (is_unbiased)
        weight = unbiased_weight(polling, poll);
    else if (activity != ASLEEP && unsampled >= MOST_POLLS_MISSED * poll->schedule->length)
        weight = (int64_t)unsampled < polling->owed ? (int64_t)unsampled : polling->owed;
    int64_t periods = (weight + (int64_t)(jp_mix(cpu) % (uint64_t)poll->period)) / poll->period;
    if (periods > 0 && take_sample(thread, slot, (uint32_t)periods)) {
        polling->owed -= periods * poll->period;
        polling->cpu_at_sample = polling->cpu;
    }
    polling->has_missed_poll = is_late && !weight;
    if (!polling->has_missed_poll)
        polling->cpu_at_unbiased_poll = polling->cpu;
    polling->polled_at = poll->now;
    if (ran && poll->now >= polling->active_until)
        polling->active_from = poll->schedule->end; /* this poll stands for the time until then */
    if (ran)
        polling->active_until = poll->now + IDLE_AFTER_NS;
}

/* Polls the active or the idle threads. Returns whether any thread is active afterwards. */
static bool poll_threads(const poll_round *poll, bool is_for_active) {
    bool has_active = false;
    jp_thread_slot *slot;
    for (size_t index = 0; (slot = jp_thread_slot_at(index)); index++) {
        uint32_t thread = atomic_load(&slot->polled_id);
        if (!thread)
            continue;
        struct jp_poll_state *polling = &slot->polling;
        uint64_t start = atomic_load(&slot->cpu_at_start);
        if (atomic_load(&slot->is_newly_polled) && atomic_exchange(&slot->is_newly_polled, false))
            *polling = (struct jp_poll_state){start, start, start, .polled_at = poll->now,
                                              .active_until = poll->now + IDLE_AFTER_NS};
        bool is_active = poll->now < polling->active_until;
        if (is_active == is_for_active && poll->now >= polling->active_from)
            poll_thread(thread, slot, poll);
        has_active |= poll->now < polling->active_until;
    }
    return has_active;
}

static void advance(schedule *schedule, uint64_t period_ns, uint64_t least_length, uint64_t now) {
    schedule->length = least_length > period_ns ? least_length / period_ns * period_ns : period_ns;
    uint64_t start = schedule->end + schedule->length > now ? schedule->end : now;
    uint64_t drift = period_ns / 4 < MOST_DRIFT_NS ? period_ns / 4 : MOST_DRIFT_NS;
    uint64_t random = jp_mix(now);
    uint64_t length = schedule->length - drift + jp_mix(random) % (2 * drift + 1);
    schedule->end = start + length;
    schedule->due = start + random % length;
}

/* Makes the poll if it is due. One that was slow only once does not lengthen the interval. */
static void poll_if_due(schedule *schedule, poll_round poll, bool is_for_active, bool *has_active) {
    poll.schedule = schedule;
    poll.now = jp_os_monotonic_ns();
    if (poll.now < schedule->due)
        return;
    *has_active = poll_threads(&poll, is_for_active);
    uint64_t now = jp_os_monotonic_ns(), cost = now - poll.now;
    uint64_t usual = cost < schedule->last_cost ? cost : schedule->last_cost;
    schedule->last_cost = cost;
    advance(schedule, (uint64_t)poll.period,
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
    poll_round poll = {.has_coarse_clocks = !jp_other_has_exact_clocks()};
    schedule active = {0}, idle = {0};
    bool has_active = false;
    while (!atomic_load(&control.must_end)) {
        poll.woke_at = jp_os_monotonic_ns();
        jp_os_lock(JP_LOCK_WATCHES);
        uint64_t period_ns = atomic_load(&control.period);
        if (period_ns != (uint64_t)poll.period)
            active = idle = (schedule){0};
        poll.period = (int64_t)period_ns;
        if (period_ns) {
            poll_if_due(&idle, poll, false, &has_active);
            poll_if_due(&active, poll, true, &has_active);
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
    atomic_store(&control.must_end, false);
    atomic_store(&control.period, 0);
    return jp_sandbox_allows(JP_QUEUED_SIGNALS) && jp_own_start(JP_SAMPLER, NULL, run) == 0;
}

void jp_sampler_thread_end(void) {
    if (!jp_own_id(JP_SAMPLER))
        return;
    atomic_store(&control.must_end, true);
    jp_own_wake(JP_SAMPLER);
    jp_own_join(JP_SAMPLER);
}

void jp_sampler_thread_set_period(uint64_t period_ns) {
    jp_os_lock(JP_LOCK_WATCHES);
    atomic_store(&control.period, period_ns);
    jp_os_unlock(JP_LOCK_WATCHES);
    jp_own_wake(JP_SAMPLER);
}

void jp_sampler_thread_add(jp_thread_slot *slot, uint32_t thread) {
    atomic_store(&slot->is_newly_polled, true);
    atomic_store(&slot->polled_id, thread);
    jp_own_wake(JP_SAMPLER);
}

void jp_sampler_thread_remove(jp_thread_slot *slot, uint32_t thread) {
    atomic_compare_exchange_strong(&slot->polled_id, &thread, 0); /* it may be another's by now */
}
