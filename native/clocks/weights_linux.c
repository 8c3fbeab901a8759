/* A perf event stands for the period that it ends, whatever its jitter. One that falls in the
 * kernel is dropped, and the thread's CPU clock shows how much time has been missed so: the debt.
 * Ticks show where that time went, since a tick that falls in the kernel signals as the call
 * returns. */
#include "clocks/weights_linux.h"

#include "os/signals_linux.h"
#include "os/time_posix.h"

enum {
    /* A tick also takes this part of the debt, so that the total holds. */
    DEBT_PER_TICK = 8,
    /* This part decays at each tick, since time that ticks never see is better left unsampled. */
    DEBT_PER_DECAY = 64,
    /* A tick may come before the events that its call makes the thread miss. */
    MOST_TICKS_AHEAD = 4,
    /* A tick that follows an event so soon, at the same place, fell in that signal's delivery. */
    DELIVERY_NS = 100000,
    /* Skid is reported if it is over 1/N of a thread's time, by so many standard errors. */
    NOTABLE_SKID_SHARE = 20,
    SKID_ERRORS = 3,
    SKID_CHECK_NS = 100000000,
};

static _Atomic int64_t period, tick; /* in ns; set while no clock runs, so they order nothing */
static _Atomic bool has_skid;        /* orders nothing */

static JP_THREAD_LOCAL struct {
    uint64_t cpu_at_start; /* the slot's, which shows when the thread has a new clock */
    int64_t counted;       /* the CPU clock, less the debt */
    int64_t carry;         /* counted, but short of a whole period */
    int64_t kernel, debt;  /* at the last tick */
    int64_t event_period;  /* these three are of the last event */
    uint64_t event_time, event_place;
    int64_t sent, sent_to_calls; /* the time of all sent samples, and of those in system calls */
} self;

static int64_t kernel_time(uint32_t thread) {
    /* In this order, a tick between the two reads can only make it too small. */
    uint64_t all = jp_time_read(jp_thread_clock(thread, JP_TICKS_IN_ALL));
    return (int64_t)(all - jp_time_read(jp_thread_clock(thread, JP_TICKS_IN_USER_CODE)));
}

void jp_weights_plan(uint64_t period_ns, uint64_t tick_ns) {
    atomic_store(&period, (int64_t)period_ns);
    atomic_store(&tick, (int64_t)tick_ns);
    atomic_store(&has_skid, false);
}

void jp_weights_begin(jp_thread_slot *slot, uint32_t thread) {
    atomic_store(&slot->kernel_at_start, (uint64_t)kernel_time(thread));
    atomic_store(&slot->cpu_at_start, jp_time_read(jp_thread_clock(thread, JP_EXACT_CPU_TIME)));
}

static void notice_new_clock(jp_thread_slot *slot) {
    uint64_t start = atomic_load(&slot->cpu_at_start);
    if (start != self.cpu_at_start)
        self = (__typeof__(self)){start, (int64_t)start, atomic_load(&period) / 2,
                                  .kernel = (int64_t)atomic_load(&slot->kernel_at_start)};
}

static uint32_t count(int64_t time) {
    self.counted += time;
    self.carry += time;
    int64_t unit = atomic_load(&period), periods = self.carry / unit;
    self.carry -= periods * unit;
    return (uint32_t)periods;
}

/* The same for two signals if the thread ran no instruction between them. */
static uint64_t place_of(const jp_registers *registers) {
    uint64_t hash = 0;
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
        hash += registers->value[number] * (2 * number + 1);
    return hash;
}

/* Signals queue while they are blocked, and then say nothing of where they are delivered. */
static bool was_queued(const jp_registers *registers) {
    uint64_t now = jp_os_monotonic_ns(), place = place_of(registers);
    bool is_at_once =
        place == self.event_place && (int64_t)(now - self.event_time) < atomic_load(&period) / 4;
    self.event_time = now;
    self.event_place = place;
    return is_at_once;
}

uint32_t jp_weigh_sent(uint32_t periods, const jp_registers *registers) {
    return was_queued(registers) ? 0 : periods;
}

void jp_weights_check_skid(jp_thread_slot *slot, uint32_t periods, bool ends_system_call) {
    notice_new_clock(slot);
    int64_t time = periods * atomic_load(&period);
    self.sent += time;
    self.sent_to_calls += ends_system_call ? time : 0;
    if (self.sent % SKID_CHECK_NS >= time || atomic_load(&has_skid))
        return;
    int64_t excess =
        self.sent_to_calls - (kernel_time(0) - self.kernel) - self.sent / NOTABLE_SKID_SHARE;
    /* The variance of what the ticks count is at most that time, times a tick. */
    if (excess > 0 &&
        excess / (atomic_load(&tick) + 1) * excess > SKID_ERRORS * SKID_ERRORS * self.sent_to_calls)
        atomic_store(&has_skid, true);
}

bool jp_weights_have_skid(void) {
    return atomic_load(&has_skid);
}

uint32_t jp_weigh_event(jp_thread_slot *slot, const jp_registers *registers) {
    notice_new_clock(slot);
    if (was_queued(registers))
        return 0;
    int64_t length = (int64_t)atomic_load(&slot->event_period), before = self.event_period;
    atomic_fetch_add_explicit(&slot->events, 1, memory_order_relaxed);
    self.event_period = length;
    /* The kernel starts a new period afresh, which loses half of the old one on average. */
    return count(length + (length == before ? 0 : before / 2));
}

uint32_t jp_weigh_tick(jp_thread_slot *slot, const jp_registers *registers) {
    notice_new_clock(slot);
    int64_t unit = atomic_load(&period), tick_ns = atomic_load(&tick);
    int64_t kernel = kernel_time(0), in_kernel = kernel - self.kernel;
    /* On average the event is half way through its period. */
    int64_t debt = (int64_t)jp_os_thread_cpu_ns() - self.counted - unit / 2, time = 0;
    if (place_of(registers) == self.event_place &&
        jp_os_monotonic_ns() - self.event_time < DELIVERY_NS)
        in_kernel -= tick_ns;
    if (in_kernel > 0) {
        int64_t missed = debt - self.debt; /* all of a long call, which no signal has interrupted */
        time = missed > tick_ns + unit ? missed : in_kernel + self.debt / DEBT_PER_TICK;
        int64_t most = debt + unit + MOST_TICKS_AHEAD * tick_ns;
        time = time < most ? time : most;
        time = time > 0 ? time : 0;
    }
    int64_t decayed = (debt - time) / DEBT_PER_DECAY;
    self.counted += decayed;
    self.kernel = kernel > self.kernel ? kernel : self.kernel;
    self.debt = debt - time - decayed;
    return count(time);
}
