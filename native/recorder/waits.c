/* A thread that is off the processor is either in a wait or preempted at work. A wait lasts until
 * the thread runs again, so the run queue holds both kinds.
 *
 * The clocks say exactly how long it was off the processor, and looks at it say what for. A look
 * that finds it at work stands for all the time since the last one, and what it did not run of that
 * is its delay, which its next sample carries. The scheduler's count of its time in the run queue
 * bounds the delay. The rest goes to the wait that it is seen in, or else to the one that it was
 * seen in last time, or else to the next. */
#include "recorder/waits.h"

#include <stdlib.h>

#include "clocks/clock.h"
#include "os/os.h"
#include "os/other_threads.h"
#include "recorder/blocked_threads.h"

enum {
    /* A long wait is one sample for each such stretch, so a killed process loses no more. */
    LONGEST_SAMPLE_NS = 750000000,
    /* More than this cannot be chance, such as short waits that fell between the looks. */
    MOST_LOOKS_MISSED = 5,
    /* What the looks have got wrong by chance is made up for, but not by much later code. */
    LONGEST_CARRY_NS = 100000000,
};

enum activity {
    WORKS,
    WAITS,
    /* It is runnable without the GIL: at work that needs none, or on its way to or from a wait. */
    UNDECIDED,
};

/* Times are in ns. */
typedef struct {
    uint32_t thread;
    uint32_t node;      /* of the wait that it was last seen in, or 0 */
    uint32_t last_work; /* the node of its last sample, or 0 */
    bool is_asleep;
    enum activity activity;
    uint64_t seen_at, cpu; /* its clocks at the last look */
    jp_schedule schedule;
    int64_t unplaced;                   /* off the processor, and in none of the sums below */
    int64_t seen_preempted, was_queued; /* by the looks and by the scheduler, less past delays */
    int64_t delay;
    int64_t undecided; /* until a sample from after `undecided_since` shows what it went on to */
    uint64_t undecided_since;
    uint64_t waited, waited_until; /* what `node` has gained and has not been given yet */
    int64_t
        margin; /* how long it is taken to have lived before the first look, and after the last */
    uintptr_t lock_holder; /* its name when it holds the GIL, or 0 */
    jp_interpreter_position position;
} watch;

/* What is left of a period stays for the next wait, so that the total holds. */
static void write_wait(jp_encoder *encoder, watch *watch) {
    uint64_t periods = (watch->waited + encoder->period_ns / 2) / encoder->period_ns;
    if (periods)
        jp_encoder_add(encoder, watch->thread, watch->node, watch->waited_until, (uint32_t)periods);
    watch->unplaced += (int64_t)(watch->waited - periods * encoder->period_ns);
    watch->waited = 0;
}

static void place_time(jp_encoder *encoder, watch *watch, uint64_t now) {
    if (watch->unplaced > 0) {
        watch->waited += (uint64_t)watch->unplaced;
        watch->waited_until = now;
        watch->unplaced = 0;
    }
    if (watch->waited >= LONGEST_SAMPLE_NS)
        write_wait(encoder, watch);
}

/* Never negative. */
static int64_t at_most(int64_t time, int64_t most) {
    int64_t less = time < most ? time : most;
    return less > 0 ? less : 0;
}

static void add_delay(watch *watch, int64_t time) {
    watch->delay += time;
    watch->unplaced -= time;
    watch->seen_preempted -= time;
    watch->was_queued -= at_most(time, watch->was_queued);
}

static void decide(watch *watch, enum activity activity) {
    watch->unplaced += watch->undecided;
    watch->seen_preempted += activity == WORKS ? watch->undecided : 0;
    watch->undecided = 0;
}

/* What lies between two looks at a thread. */
typedef struct {
    int64_t gap, ran;
    uint64_t blocks, preemptions;
    bool never_waited; /* false if the system does not say */
} interval;

/* The chance that a thread in the run queue was preempted there, and has not just woken. */
static double chance_of_preemption(const watch *watch, const interval *since) {
    if (since->blocks)
        return (double)since->preemptions / (double)(since->blocks + since->preemptions);
    bool has_not_run = watch->schedule.blocks && !since->preemptions;
    return has_not_run && watch->activity == WAITS ? 0 : 1;
}

/* Of a thread that is runnable and has no processor. */
static enum activity activity_in_queue(const watch *watch, const interval *since) {
    if (chance_of_preemption(watch, since) == 0)
        return WAITS;
    if (!watch->lock_holder)
        return since->blocks ? UNDECIDED : WORKS;
    jp_lock_state gil = jp_interpreter_get()->lock_state();
    bool has_kept_gil = gil.is_held || !since->blocks;
    return gil.last_holder == watch->lock_holder && has_kept_gil ? WORKS : UNDECIDED;
}

static uint64_t rise(uint64_t before, uint64_t after) {
    return after > before ? after - before : 0; /* a count that could not be read is 0 */
}

static interval read_schedule(watch *watch, uint64_t now, uint64_t cpu) {
    jp_schedule before = watch->schedule, after = jp_other_schedule(watch->thread);
    watch->was_queued += (int64_t)rise(before.queued_ns, after.queued_ns);
    watch->schedule = after;
    interval since = {.gap = (int64_t)(now - watch->seen_at),
                      .ran = (int64_t)(cpu - watch->cpu),
                      .blocks = rise(before.blocks, after.blocks),
                      .preemptions = rise(before.preemptions, after.preemptions)};
    since.never_waited =
        (after.blocks || after.preemptions) && !since.blocks && watch->activity != WAITS;
    return since;
}

/* Takes what the look says was no wait out of the unplaced time. */
static void set_delay_aside(watch *watch, const interval *since, uint64_t now) {
    int64_t off = since->gap - since->ran;
    watch->seen_preempted += watch->activity == WORKS ? off : -since->ran;
    if (watch->activity == UNDECIDED) {
        watch->undecided_since = watch->undecided ? watch->undecided_since : now;
        int64_t maybe_work = (int64_t)((double)since->gap * chance_of_preemption(watch, since));
        watch->undecided += maybe_work;
        watch->unplaced -= maybe_work;
    } else if (watch->activity == WORKS && since->never_waited) {
        add_delay(watch, off); /* the scheduler's count lacks what a virtual machine's host took */
    }
    /* Where the system does not count the time in its queue, only what cannot be chance is delay.
     */
    int64_t most = watch->schedule.queued_ns
                       ? watch->was_queued
                       : watch->seen_preempted - since->gap * MOST_LOOKS_MISSED;
    add_delay(watch, at_most(at_most(most, watch->seen_preempted), watch->unplaced));

    watch->was_queued = at_most(watch->was_queued, LONGEST_CARRY_NS + watch->undecided);
    if (watch->seen_preempted < -LONGEST_CARRY_NS)
        watch->seen_preempted = -LONGEST_CARRY_NS;
    if (watch->activity == WAITS && watch->seen_preempted > LONGEST_CARRY_NS)
        watch->seen_preempted = LONGEST_CARRY_NS;
}

/* Linux does not tell the registers of a thread that has woken and not yet run. */
static void add_unseen_wait(jp_encoder *encoder, watch *watch, int64_t time, uint64_t now) {
    uint64_t periods = (uint64_t)time / encoder->period_ns;
    uint32_t node = jp_encoder_gap_node(encoder, JP_GAP_NOT_SEEN);
    if (periods)
        jp_encoder_add(encoder, watch->thread, node, now, (uint32_t)periods);
    watch->unplaced -= (int64_t)(periods * encoder->period_ns);
}

static void look_again(jp_encoder *encoder, watch *watch, uint64_t now, uint64_t cpu) {
    interval since = read_schedule(watch, now, cpu);
    uint32_t node = jp_blocked_inspect(encoder, watch->thread, cpu, &watch->position);
    if (node)
        watch->activity = WAITS;
    else if (jp_other_cpu_ns(watch->thread) != cpu)
        watch->activity = WORKS;
    else
        watch->activity = activity_in_queue(watch, &since);
    watch->cpu = cpu;
    watch->unplaced -= since.ran;
    set_delay_aside(watch, &since, now);

    /* A short gap must not count the waits that a long one hid as excess. */
    int64_t off = since.gap - since.ran, excess = watch->unplaced - since.gap * MOST_LOOKS_MISSED;
    bool only_woke = watch->activity == WAITS && since.ran < (int64_t)encoder->period_ns;
    if (node && node != watch->node) {
        write_wait(encoder, watch);
        watch->node = node;
    }
    if (node || watch->is_asleep) {
        place_time(encoder, watch, now);
    } else if (watch->activity == WAITS && excess > LONGEST_CARRY_NS) {
        add_unseen_wait(encoder, watch, excess, now);
    } else {
        write_wait(encoder, watch);
        if (!watch->schedule.queued_ns)
            add_delay(watch, at_most(excess, off));
    }
    watch->is_asleep = node || (watch->is_asleep && only_woke);
}

static bool is_paused(const jp_waits *waits) {
    return waits->obeys_pauses && jp_sampler_is_paused();
}

static watch begin_watch(uint32_t thread, uint64_t now) {
    return (watch){.thread = thread,
                   .seen_at = now,
                   .cpu = jp_other_cpu_ns(thread),
                   .schedule = jp_other_schedule(thread)};
}

static uint32_t take_periods_of_delay(const jp_encoder *encoder, watch *watch) {
    int64_t periods = watch->delay > 0 ? watch->delay / (int64_t)encoder->period_ns : 0;
    watch->delay -= periods * (int64_t)encoder->period_ns;
    return (uint32_t)periods;
}

/* No later sample or wait will take what is left, so the last ones do. */
static void end_watch(jp_encoder *encoder, watch *watch) {
    uint32_t periods = take_periods_of_delay(encoder, watch);
    if (periods && watch->last_work)
        jp_encoder_add(encoder, watch->thread, watch->last_work, watch->seen_at, periods);
    decide(watch, WAITS);
    if (watch->node)
        place_time(encoder, watch, watch->seen_at);
    write_wait(encoder, watch);
}

/* Looks sample a thread's life as they do its waits: one that finds a new thread stands for the
 * whole time since the last. So threads that are shorter than that have their share too. */
static watch meet_thread(const jp_waits *waits, uint32_t thread, uint64_t gap) {
    watch met = begin_watch(thread, jp_os_monotonic_ns());
    if (!gap || !met.cpu || is_paused(waits))
        return met;
    met.margin = (int64_t)gap / 2;
    met.node = jp_blocked_inspect(waits->encoder, thread, met.cpu, &met.position);
    if (met.node) {
        met.is_asleep = true;
        met.activity = WAITS;
        met.unplaced = met.margin;
        place_time(waits->encoder, &met, met.seen_at);
    } else { /* its life so far has had no wait that anyone saw */
        met.unplaced = met.was_queued = at_most((int64_t)met.schedule.queued_ns, (int64_t)gap);
        met.seen_preempted = met.unplaced;
    }
    return met;
}

static void lose_thread(jp_encoder *encoder, watch *watch) {
    watch->unplaced += watch->activity == WORKS ? 0 : watch->margin;
    end_watch(encoder, watch);
}

static void account(const jp_waits *waits, watch *watch) {
    jp_encoder *encoder = waits->encoder;
    uint64_t cpu = jp_other_cpu_ns(watch->thread), now = jp_os_monotonic_ns();
    if (!cpu || is_paused(waits)) {
        (cpu ? end_watch : lose_thread)(encoder, watch);
        *watch = begin_watch(watch->thread, now);
        return;
    }
    watch->unplaced += (int64_t)(now - watch->seen_at);
    if (watch->is_asleep) /* its samples from before the wait have been read by now */
        decide(watch, WAITS);
    if (watch->is_asleep && cpu == watch->cpu && jp_other_has_exact_clocks())
        place_time(encoder, watch, now);
    else
        look_again(encoder, watch, now, cpu);
    watch->seen_at = now;
}

static size_t watch_count(const jp_waits *waits) {
    return waits->watches.size / sizeof(watch);
}

static bool is_in_step(const jp_waits *waits) {
    const watch *all = (const watch *)waits->watches.bytes;
    bool is_same = watch_count(waits) == jp_clock_thread_count();
    for (size_t i = 0; is_same && i < watch_count(waits); i++)
        is_same = all[i].thread == jp_clock_thread_at(i);
    return is_same;
}

static void follow_clocks(jp_waits *waits, uint64_t gap) {
    watch *old = (watch *)waits->watches.bytes, *const end = old + watch_count(waits);
    jp_buffer fresh = {0};
    for (size_t i = 0; i < jp_clock_thread_count(); i++) {
        uint32_t thread = jp_clock_thread_at(i);
        while (old < end && old->thread < thread)
            lose_thread(waits->encoder, old++);
        bool is_known = old < end && old->thread == thread;
        watch kept = is_known ? *old++ : meet_thread(waits, thread, gap);
        jp_buffer_add(&fresh, &kept, sizeof kept);
    }
    while (old < end)
        lose_thread(waits->encoder, old++);
    jp_buffer_free(&waits->watches);
    waits->watches = fresh;
}

void jp_waits_account(jp_waits *waits) {
    uint64_t now = jp_os_monotonic_ns(), gap = waits->looked_at ? now - waits->looked_at : 0;
    waits->looked_at = now;
    JP_FOR_EACH(watch, each, &waits->watches)
        account(waits, each);
    if (!is_in_step(waits))
        follow_clocks(waits, gap);
}

uint32_t jp_waits_take_delay(jp_waits *waits, const jp_sample *sample, uint32_t node) {
    watch *found = waits->watches.size ? bsearch(&sample->thread, waits->watches.bytes,
                                                 watch_count(waits), sizeof *found, jp_by_thread_id)
                                       : NULL;
    if (!found)
        return 0;
    found->last_work = node;
    if (sample->lock_holder)
        found->lock_holder = sample->lock_holder;
    /* Time without the GIL must not go to code that has it. */
    if (found->undecided && sample->time > found->undecided_since)
        decide(found, sample->lock_holder ? WAITS : WORKS);
    return take_periods_of_delay(waits->encoder, found);
}

void jp_waits_stop(jp_waits *waits) {
    JP_FOR_EACH(watch, each, &waits->watches)
        end_watch(waits->encoder, each);
    jp_buffer_free(&waits->watches);
}
