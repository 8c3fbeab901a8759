/* One thread of ours wakes about once a period and reads the others' CPU clocks. It suspends only
 * those that have run. The CPU time of one that is found waiting goes to the next sample that finds
 * it running, so CPU time never lands on a wait. */
#include "clocks/clock.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/format.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/other_threads.h"
#include "os/own_threads.h"
#include "sampling/thread_suspending.h"

enum {
    LONGEST_SLEEP_NS = 10000000, /* so that a stop is quick at any rate */
    /* A thread that has stood still for n rounds is skipped for n/4 more, up to this long. */
    LONGEST_SKIP_NS = 16000000,
    /* Time that found no sample for this long is left unsampled, not piled on the next one. */
    MOST_PERIODS_OWED = 8,
    /* Being suspended costs a waiting thread up to this much, which is not the program's doing. */
    SUSPENSION_COST_NS = 30000,
};

typedef struct {
    jp_target target;
    jp_thread thread;
    uint64_t cpu_ns, read_at, ran_at;
    int64_t owed_ns;
    bool was_disturbed; /* it was suspended while it waited */
} polled_thread;

static struct {
    jp_buffer threads; /* sorted by id. The worker changes it, under JP_LOCK_WATCHES. */
    uint64_t period_ns;
    bool has_thread;             /* the sampler's */
    _Atomic bool is_stopping;    /* these two order nothing */
    _Atomic uint64_t own_cpu_ns; /* of all the sampler's threads so far */
} clocks;

JP_ZERO_ON_FORK(clocks);

size_t jp_clock_thread_count(void) {
    return clocks.threads.size / sizeof(polled_thread);
}

/* The sampler's side */

static void sample(const jp_suspended_state *state, void *context) {
    polled_thread *polled = context;
    polled->was_disturbed = state->activity == JP_WAITS;
    if (polled->was_disturbed)
        return;
    int64_t period = (int64_t)clocks.period_ns, periods = (polled->owed_ns + period / 2) / period;
    polled->owed_ns -= periods * period;
    jp_sampler_take(&polled->thread, &state->registers, (uint32_t)periods);
}

static bool may_be_skipped(const polled_thread *polled, uint64_t now, uint64_t cpu_step) {
    uint64_t still_for = polled->read_at - polled->ran_at;
    uint64_t skip = still_for > 2 * cpu_step ? still_for / 4 : 0;
    return now - polled->read_at < (skip < LONGEST_SKIP_NS ? skip : LONGEST_SKIP_NS);
}

static void poll_thread(polled_thread *polled, uint64_t now, uint64_t cpu_step) {
    if (may_be_skipped(polled, now, cpu_step))
        return;
    uint64_t cpu_ns = jp_target_cpu_ns(&polled->target);
    polled->read_at = now;
    /* It has ended, but is listed for as long as we hold it. The next listing lets it go. */
    if (!cpu_ns)
        polled->cpu_ns = 0;
    if (cpu_ns <= polled->cpu_ns)
        return;
    uint64_t ran = cpu_ns - polled->cpu_ns;
    bool is_our_cost = polled->was_disturbed && ran < SUSPENSION_COST_NS;
    polled->cpu_ns = cpu_ns;
    polled->was_disturbed = false;
    if (is_our_cost)
        return;
    int64_t most = (int64_t)(MOST_PERIODS_OWED * (clocks.period_ns + cpu_step));
    polled->owed_ns = (polled->owed_ns < most ? polled->owed_ns : most) + (int64_t)ran;
    polled->ran_at = now;
    if (polled->owed_ns >= (int64_t)(clocks.period_ns + 1) / 2)
        jp_suspended_inspect(&polled->target, &polled->thread, sample, polled);
}

/* Sleeps of random length cannot alias with periodic work. */
static uint64_t sleep_after_round(uint64_t began) {
    uint64_t period = clocks.period_ns < LONGEST_SLEEP_NS ? clocks.period_ns : LONGEST_SLEEP_NS;
    uint64_t now = jp_os_monotonic_ns(), took = now - began;
    uint64_t round = period - period / 4 + jp_mix(now) % (period / 2 + 1);
    /* Rounds may have half of one processor. */
    uint64_t sleep = round > 2 * took ? round - took : took;
    return sleep < LONGEST_SLEEP_NS ? sleep : LONGEST_SLEEP_NS;
}

static void run_rounds(void) {
    enum { ROUNDS_BETWEEN_COUNTS = 16 };
    uint64_t cpu_step = jp_targets_cpu_step_ns(), cpu_before = atomic_load(&clocks.own_cpu_ns);
    jp_pacer_open();
    jp_own_answer(JP_SAMPLER);
    for (unsigned round = 0; !atomic_load(&clocks.is_stopping); round++) {
        uint64_t began = jp_os_monotonic_ns();
        jp_os_lock(JP_LOCK_WATCHES);
        JP_FOR_EACH(polled_thread, each, &clocks.threads)
            poll_thread(each, began, cpu_step);
        jp_os_unlock(JP_LOCK_WATCHES);
        if (round % ROUNDS_BETWEEN_COUNTS == 0)
            atomic_store(&clocks.own_cpu_ns, cpu_before + jp_os_thread_cpu_ns());
        jp_pacer_sleep(sleep_after_round(began));
    }
    jp_pacer_close();
    atomic_store(&clocks.own_cpu_ns, cpu_before + jp_os_thread_cpu_ns());
}

/* The worker's side */

static polled_thread *find(uint32_t thread) {
    return jp_clock_thread_count() ? bsearch(&thread, clocks.threads.bytes, jp_clock_thread_count(),
                                             sizeof(polled_thread), jp_by_thread_id)
                                   : NULL;
}

/* What a new thread has run before it is listed stays unsampled. */
static void keep_polling(const jp_target *target, jp_buffer *fresh) {
    const polled_thread *old = find(target->id);
    uint64_t now = jp_os_monotonic_ns();
    polled_thread kept =
        old ? *old : (polled_thread){.cpu_ns = jp_target_cpu_ns(target), .ran_at = now};
    kept.target = *target;
    kept.read_at = old ? old->read_at : now;
    if (kept.cpu_ns && !jp_own_includes(target->id))
        jp_buffer_add(fresh, &kept, sizeof kept);
    if (!kept.cpu_ns || jp_own_includes(target->id) || fresh->failed)
        jp_target_close(target);
}

static void poll_only(jp_buffer targets) {
    size_t count = targets.size / sizeof(jp_target);
    jp_buffer fresh = {0};
    if (count)
        qsort(targets.bytes, count, sizeof(jp_target), jp_by_thread_id);
    jp_os_lock(JP_LOCK_WATCHES);
    JP_FOR_EACH(jp_target, target, &targets)
        keep_polling(target, &fresh);
    jp_buffer old = clocks.threads;
    clocks.threads = fresh;
    jp_os_unlock(JP_LOCK_WATCHES);
    JP_FOR_EACH(polled_thread, each, &old)
        jp_target_close(&each->target);
    jp_buffer_free(&old);
    jp_buffer_free(&targets);
}

static int refresh(void) {
    jp_buffer targets = {0};
    int error = jp_targets_list(&targets);
    poll_only(targets);
    return error;
}

/* The sampler's thread lives only while the clocks run. */
void jp_clock_open(void) {
}

void jp_clock_close(void) {
}

int jp_clock_start(uint64_t period_ns) {
    clocks.period_ns = period_ns;
    atomic_store(&clocks.is_stopping, false);
    int error = jp_own_start(JP_SAMPLER, NULL, run_rounds);
    clocks.has_thread = !error;
    return error ? error : refresh();
}

void jp_clock_refresh(bool is_sure_of_change) {
    (void)is_sure_of_change;
    refresh();
}

bool jp_clock_is_steady(void) {
    return false;
}

/* There is nothing to do: each of the sampler's sleeps has a random length. */
void jp_clock_jitter(void) {
}

uint32_t jp_clock_thread_at(size_t index) {
    return ((polled_thread *)clocks.threads.bytes)[index].target.id;
}

const jp_target *jp_clock_target(uint32_t thread) {
    const polled_thread *found = find(thread);
    return found ? &found->target : NULL;
}

uint32_t jp_clock_kinds(void) {
    return JP_USED_SAMPLER_THREAD;
}

uint64_t jp_clock_own_cpu_ns(void) {
    return atomic_load(&clocks.own_cpu_ns);
}

void jp_clock_stop(void) {
    atomic_store(&clocks.is_stopping, true);
    if (clocks.has_thread)
        jp_own_join(JP_SAMPLER);
    clocks.has_thread = false;
    poll_only((jp_buffer){0});
}

/* Here, os/other_threads.h knows only the threads that the clocks cover. */

uint64_t jp_other_cpu_ns(uint32_t thread) {
    const jp_target *target = jp_clock_target(thread);
    return target ? jp_target_cpu_ns(target) : 0;
}

bool jp_other_has_exact_clocks(void) {
    return jp_targets_cpu_step_ns() == 0;
}

jp_schedule jp_other_schedule(uint32_t thread) {
    (void)thread;
    return (jp_schedule){0};
}
