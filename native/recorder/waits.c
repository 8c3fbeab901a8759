/* A thread that is off the processor is either in a wait or preempted at work. A wait lasts until
 * the thread runs again, so the run queue holds both kinds.
 *
 * The clocks say exactly how long it was off the processor, and polls of it say what for. A poll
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
    /* A long wait is cut into samples of this length, so a killed process loses no more. */
    LONGEST_SAMPLE_NS = 750000000,
    /* More than this cannot be chance, such as short waits that fell between the polls. */
    MOST_POLLS_MISSED = 5,
    /* The polls' random error is carried forward and corrected, but not onto much later code. */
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
    uint64_t seen_at, cpu; /* its clocks at the last poll */
    jp_schedule schedule;
    int64_t unplaced;                   /* off the processor, and in none of the sums below */
    int64_t seen_preempted, was_queued; /* by the polls and by the scheduler, less past delays */
    int64_t delay;                      /* for its next sample to carry */
    int64_t undecided; /* until a sample from after `undecided_since` shows what it went on to */
    uint64_t undecided_since;
    uint64_t waited, waited_until; /* what `node` has gained and has not been given yet */
    int64_t margin;                /* its assumed life before the first poll, and after the last */
    uintptr_t lock_holder;         /* its name when it holds the GIL, or 0 */
    jp_interpreter_position position;
} tracker;

/* What is left of a period stays for the next wait, so that the total holds. */
static void write_wait(jp_encoder *encoder, tracker *tracker) {
    uint64_t periods = (tracker->waited + encoder->period_ns / 2) / encoder->period_ns;
    if (periods)
        jp_encoder_add(encoder, tracker->thread, tracker->node, tracker->waited_until,
                       (uint32_t)periods);
    tracker->unplaced += (int64_t)(tracker->waited - periods * encoder->period_ns);
    tracker->waited = 0;
}

static void place_time(jp_encoder *encoder, tracker *tracker, uint64_t now) {
    if (tracker->unplaced > 0) {
        tracker->waited += (uint64_t)tracker->unplaced;
        tracker->waited_until = now;
        tracker->unplaced = 0;
    }
    if (tracker->waited >= LONGEST_SAMPLE_NS)
        write_wait(encoder, tracker);
}

/* Never negative. */
static int64_t at_most(int64_t time, int64_t most) {
    int64_t less = time < most ? time : most;
    return less > 0 ? less : 0;
}

static void add_delay(tracker *tracker, int64_t time) {
    tracker->delay += time;
    tracker->unplaced -= time;
    tracker->seen_preempted -= time;
    tracker->was_queued -= at_most(time, tracker->was_queued);
}

static void decide(tracker *tracker, enum activity activity) {
    tracker->unplaced += tracker->undecided;
    tracker->seen_preempted += activity == WORKS ? tracker->undecided : 0;
    tracker->undecided = 0;
}

/* What lies between two polls of a thread. */
typedef struct {
    int64_t gap, ran;
    uint64_t blocks, preemptions;
    bool never_waited; /* false if the system does not say */
} interval;

/* The chance that a thread in the run queue was preempted there, and has not just woken. */
static double chance_of_preemption(const tracker *tracker, const interval *since) {
    if (since->blocks)
        return (double)since->preemptions / (double)(since->blocks + since->preemptions);
    bool has_not_run = tracker->schedule.blocks && !since->preemptions;
    return has_not_run && tracker->activity == WAITS ? 0 : 1;
}

/* Of a thread that is runnable and has no processor. */
static enum activity activity_in_queue(const tracker *tracker, const interval *since) {
    if (chance_of_preemption(tracker, since) == 0)
        return WAITS;
    if (!tracker->lock_holder)
        return since->blocks ? UNDECIDED : WORKS;
    jp_lock_state gil = jp_interpreter_get()->lock_state();
    bool has_kept_gil = gil.is_held || !since->blocks;
    return gil.last_holder == tracker->lock_holder && has_kept_gil ? WORKS : UNDECIDED;
}

static uint64_t rise(uint64_t before, uint64_t after) {
    return after > before ? after - before : 0; /* a count that could not be read is 0 */
}

static interval read_schedule(tracker *tracker, uint64_t now, uint64_t cpu) {
    jp_schedule before = tracker->schedule, after = jp_other_schedule(tracker->thread);
    tracker->was_queued += (int64_t)rise(before.queued_ns, after.queued_ns);
    tracker->schedule = after;
    interval since = {.gap = (int64_t)(now - tracker->seen_at),
                      .ran = (int64_t)(cpu - tracker->cpu),
                      .blocks = rise(before.blocks, after.blocks),
                      .preemptions = rise(before.preemptions, after.preemptions)};
    since.never_waited =
        (after.blocks || after.preemptions) && !since.blocks && tracker->activity != WAITS;
    return since;
}

/* Takes what the poll says was no wait out of the unplaced time. */
static void set_delay_aside(tracker *tracker, const interval *since, uint64_t now) {
    int64_t off = since->gap - since->ran;
    tracker->seen_preempted += tracker->activity == WORKS ? off : -since->ran;
    if (tracker->activity == UNDECIDED) {
        tracker->undecided_since = tracker->undecided ? tracker->undecided_since : now;
        int64_t maybe_work = (int64_t)((double)since->gap * chance_of_preemption(tracker, since));
        tracker->undecided += maybe_work;
        tracker->unplaced -= maybe_work;
    } else if (tracker->activity == WORKS && since->never_waited) {
        add_delay(tracker,
                  off); /* the scheduler's count lacks what a virtual machine's host took */
    }
    /* Where the system does not count queued time, only what cannot be chance is delay.
     */
    int64_t most = tracker->schedule.queued_ns
                       ? tracker->was_queued
                       : tracker->seen_preempted - since->gap * MOST_POLLS_MISSED;
    add_delay(tracker, at_most(at_most(most, tracker->seen_preempted), tracker->unplaced));

    tracker->was_queued = at_most(tracker->was_queued, LONGEST_CARRY_NS + tracker->undecided);
    if (tracker->seen_preempted < -LONGEST_CARRY_NS)
        tracker->seen_preempted = -LONGEST_CARRY_NS;
    if (tracker->activity == WAITS && tracker->seen_preempted > LONGEST_CARRY_NS)
        tracker->seen_preempted = LONGEST_CARRY_NS;
}

/* Linux does not tell the registers of a thread that has woken and not yet run. */
static void add_unseen_wait(jp_encoder *encoder, tracker *tracker, int64_t time, uint64_t now) {
    uint64_t periods = (uint64_t)time / encoder->period_ns;
    uint32_t node = jp_encoder_gap_node(encoder, JP_GAP_NOT_SEEN);
    if (periods)
        jp_encoder_add(encoder, tracker->thread, node, now, (uint32_t)periods);
    tracker->unplaced -= (int64_t)(periods * encoder->period_ns);
}

static void poll_again(jp_encoder *encoder, tracker *tracker, uint64_t now, uint64_t cpu) {
    interval since = read_schedule(tracker, now, cpu);
    uint32_t node = jp_blocked_inspect(encoder, tracker->thread, cpu, &tracker->position);
    if (node)
        tracker->activity = WAITS;
    else if (jp_other_cpu_ns(tracker->thread) != cpu)
        tracker->activity = WORKS;
    else
        tracker->activity = activity_in_queue(tracker, &since);
    tracker->cpu = cpu;
    tracker->unplaced -= since.ran;
    set_delay_aside(tracker, &since, now);

    /* A short gap must not count the waits that a long one hid as excess. */
    int64_t off = since.gap - since.ran, excess = tracker->unplaced - since.gap * MOST_POLLS_MISSED;
    bool only_woke = tracker->activity == WAITS && since.ran < (int64_t)encoder->period_ns;
    if (node && node != tracker->node) {
        write_wait(encoder, tracker);
        tracker->node = node;
    }
    if (node || tracker->is_asleep) {
        place_time(encoder, tracker, now);
    } else if (tracker->activity == WAITS && excess > LONGEST_CARRY_NS) {
        add_unseen_wait(encoder, tracker, excess, now);
    } else {
        write_wait(encoder, tracker);
        if (!tracker->schedule.queued_ns)
            add_delay(tracker, at_most(excess, off));
    }
    tracker->is_asleep = node || (tracker->is_asleep && only_woke);
}

static bool is_paused(const jp_waits *waits) {
    return waits->obeys_pauses && jp_sampler_is_paused();
}

static tracker begin_tracking(uint32_t thread, uint64_t now) {
    return (tracker){.thread = thread,
                     .seen_at = now,
                     .cpu = jp_other_cpu_ns(thread),
                     .schedule = jp_other_schedule(thread)};
}

static uint32_t take_periods_of_delay(const jp_encoder *encoder, tracker *tracker) {
    int64_t periods = tracker->delay > 0 ? tracker->delay / (int64_t)encoder->period_ns : 0;
    tracker->delay -= periods * (int64_t)encoder->period_ns;
    return (uint32_t)periods;
}

/* No later sample or wait will take what is left, so the last ones do. */
static void end_tracking(jp_encoder *encoder, tracker *tracker) {
    uint32_t periods = take_periods_of_delay(encoder, tracker);
    if (periods && tracker->last_work)
        jp_encoder_add(encoder, tracker->thread, tracker->last_work, tracker->seen_at, periods);
    decide(tracker, WAITS);
    if (tracker->node)
        place_time(encoder, tracker, tracker->seen_at);
    write_wait(encoder, tracker);
}

/* Polls sample a thread's life as they do its waits: one that finds a new thread stands for the
 * whole time since the last. So threads that are shorter than that have their share too. */
static tracker track_new_thread(const jp_waits *waits, uint32_t thread, uint64_t gap) {
    tracker fresh = begin_tracking(thread, jp_os_monotonic_ns());
    if (!gap || !fresh.cpu || is_paused(waits))
        return fresh;
    fresh.margin = (int64_t)gap / 2;
    fresh.node = jp_blocked_inspect(waits->encoder, thread, fresh.cpu, &fresh.position);
    if (fresh.node) {
        fresh.is_asleep = true;
        fresh.activity = WAITS;
        fresh.unplaced = fresh.margin;
        place_time(waits->encoder, &fresh, fresh.seen_at);
    } else { /* its life so far has had no wait that anyone saw */
        fresh.unplaced = fresh.was_queued =
            at_most((int64_t)fresh.schedule.queued_ns, (int64_t)gap);
        fresh.seen_preempted = fresh.unplaced;
    }
    return fresh;
}

static void track_ended_thread(jp_encoder *encoder, tracker *tracker) {
    tracker->unplaced += tracker->activity == WORKS ? 0 : tracker->margin;
    end_tracking(encoder, tracker);
}

static void account(const jp_waits *waits, tracker *tracker) {
    jp_encoder *encoder = waits->encoder;
    uint64_t cpu = jp_other_cpu_ns(tracker->thread), now = jp_os_monotonic_ns();
    if (!cpu || is_paused(waits)) {
        (cpu ? end_tracking : track_ended_thread)(encoder, tracker);
        *tracker = begin_tracking(tracker->thread, now);
        return;
    }
    tracker->unplaced += (int64_t)(now - tracker->seen_at);
    if (tracker->is_asleep) /* its samples from before the wait have been read by now */
        decide(tracker, WAITS);
    if (tracker->is_asleep && cpu == tracker->cpu && jp_other_has_exact_clocks())
        place_time(encoder, tracker, now);
    else
        poll_again(encoder, tracker, now, cpu);
    tracker->seen_at = now;
}

static size_t tracker_count(const jp_waits *waits) {
    return waits->trackers.size / sizeof(tracker);
}

static bool tracks_same_threads(const jp_waits *waits) {
    const tracker *all = (const tracker *)waits->trackers.bytes;
    bool is_same = tracker_count(waits) == jp_clock_thread_count();
    for (size_t i = 0; is_same && i < tracker_count(waits); i++)
        is_same = all[i].thread == jp_clock_thread_at(i);
    return is_same;
}

static void follow_clocks(jp_waits *waits, uint64_t gap) {
    tracker *old = (tracker *)waits->trackers.bytes, *const end = old + tracker_count(waits);
    jp_buffer fresh = {0};
    for (size_t i = 0; i < jp_clock_thread_count(); i++) {
        uint32_t thread = jp_clock_thread_at(i);
        while (old < end && old->thread < thread)
            track_ended_thread(waits->encoder, old++);
        bool is_known = old < end && old->thread == thread;
        tracker kept = is_known ? *old++ : track_new_thread(waits, thread, gap);
        jp_buffer_add(&fresh, &kept, sizeof kept);
    }
    while (old < end)
        track_ended_thread(waits->encoder, old++);
    jp_buffer_free(&waits->trackers);
    waits->trackers = fresh;
}

void jp_waits_account(jp_waits *waits) {
    uint64_t now = jp_os_monotonic_ns(), gap = waits->polled_at ? now - waits->polled_at : 0;
    waits->polled_at = now;
    JP_FOR_EACH(tracker, each, &waits->trackers)
        account(waits, each);
    if (!tracks_same_threads(waits))
        follow_clocks(waits, gap);
}

uint32_t jp_waits_take_delay(jp_waits *waits, const jp_sample *sample, uint32_t node) {
    tracker *found = waits->trackers.size
                         ? bsearch(&sample->thread, waits->trackers.bytes, tracker_count(waits),
                                   sizeof *found, jp_by_thread_id)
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
    JP_FOR_EACH(tracker, each, &waits->trackers)
        end_tracking(waits->encoder, each);
    jp_buffer_free(&waits->trackers);
}
