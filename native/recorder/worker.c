/* The worker's life is a series of phases, in each of which the clocks and the set of sinks stay
 * the same. A phase is a series of rounds, each of which drains the sampler into the sinks.
 */
#include "recorder/worker.h"

#include <errno.h>

#include "arch/protection_keys.h"
#include "base/bytes.h"
#include "base/errors.h"
#include "clocks/clock.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "recorder/blocked_threads.h"
#include "registry/registry.h"
#include "sampling/code_source.h"
#include "sampling/long_sleep.h"

enum {
    ROUND_NS = 10000000,
    LONG_ROUND_NS = 64000000,
    LONG_ROUND_PERIODS = 64, /* after which a clock needs its jitter */
    /* Rounds for new threads may have 1/N of the time, plus this credit for a burst. */
    NEW_THREADS_SHARE = 25,
    NEW_THREADS_CREDIT_NS = 100000000,
    LONGEST_THREAD_DELAY_NS = 50000000,
    /* These tasks grow with the threads, so each may have 1/N of the time. */
    LISTING_SHARE = 200,
    INSPECTING_SHARE = 200,
    JITTER_SHARE = 50,
    LONGEST_BACKOFF_NS = 250000000,
};

enum request { KEEP_GOING, CHANGE_SINKS, EXIT };

static struct {
    /* Under JP_LOCK_CONTROL. */
    bool has_thread;
    size_t added_count;         /* sinks that have not been handed back, whether ended or not */
    jp_sink *joining, *leaving; /* what a request is about, or NULL */

    _Atomic enum request request;             /* storing it publishes `joining` and `leaving` */
    _Atomic bool has_new_thread, wants_flush; /* hints for the next round; they order nothing */

    /* The thread's own while it runs, and otherwise under JP_LOCK_CONTROL. */
    jp_sink *sinks;               /* those that have not ended */
    bool has_sampler, has_clocks; /* whether these are open */
    bool inspects;                /* blocked threads can be inspected */
    bool inspects_each_round;     /* a dump waits for them, so there is no backing off */
    bool is_sure_of_threads;      /* this round is for a new one */
    uint64_t cpu_counted;         /* the program's CPU time that the sinks have been told of */
} worker;

JP_ZERO_ON_FORK(worker);

/* Rounds */

/* Only differences of this mean anything. */
static uint64_t program_cpu_ns(void) {
    uint64_t own = jp_os_thread_cpu_ns() + jp_clock_own_cpu_ns();
    return jp_os_process_cpu_ns() - own;
}

static void count_cpu(void) {
    uint64_t now = program_cpu_ns();
    if ((int64_t)(now - worker.cpu_counted) <= 0) /* its two clocks are not read at one moment */
        return;
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        sink->cpu_ns += now - worker.cpu_counted;
    worker.cpu_counted = now;
}

static void dispatch(void *unused, uint32_t tag, const void *message, size_t size) {
    (void)unused;
    if (tag == JP_TAG_SAMPLES && jp_evidence_of(message)) /* a reader may change its message */
        jp_late_names->review((jp_sample *)message);
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_read(sink, tag, message, size);
}

/* Whatever refers to a message is taken before the rings are drained, and used afterwards. */
static void collect(void) {
    jp_region *retired = jp_registry_take_retired();
    const jp_code_updates *updates = jp_late_names ? jp_late_names->take_updates() : NULL;
    jp_heap_events events = jp_heap_take_events();
    jp_sampler_drain(dispatch, NULL);
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        if (updates)
            jp_encoder_name_late(&sink->encoder, updates);
        if (sink->totals && !sink->error && !jp_alloc_totals_apply(sink->totals, events))
            sink->error = ENOMEM;
    }
    jp_registry_free_retired(retired);
}

static void flush(bool is_forced) {
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        if (is_forced || jp_sink_elapsed_ns(sink) >= sink->next_flush) {
            count_cpu();
            jp_sink_flush(sink);
        }
    }
}

/* Does a task, and returns how long it must back off to take only its share of the time. */
static uint64_t backoff_after(void (*task)(void), uint64_t share) {
    uint64_t cpu_before = jp_os_thread_cpu_ns();
    task();
    return jp_os_backoff_ns(cpu_before, share, LONGEST_BACKOFF_NS);
}

static uint64_t time_left(void) {
    uint64_t least = UINT64_MAX;
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        uint64_t left = jp_sink_time_left(sink);
        least = left < least ? left : least;
    }
    return least;
}

static void refresh_clocks(void) {
    jp_clock_refresh(worker.is_sure_of_threads);
}

static void inspect_threads(void) {
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_inspect(sink);
}

static uint64_t lesser(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

/* Lengths are random, so that rounds cannot alias with a program's periodic waits. */
static uint64_t random_length(uint64_t mean, uint64_t now) {
    return mean / 2 + jp_mix(now) % mean;
}

static bool tracks_memory(void) {
    jp_sink *sink = worker.sinks;
    while (sink && !sink->totals)
        sink = sink->next;
    return sink != NULL;
}

/* 0 unless a round that long would only delay the encoding of samples. */
static uint64_t long_round_ns(uint64_t now) {
    if (!worker.has_clocks || worker.inspects || tracks_memory() || !jp_clock_is_steady())
        return 0;
    uint64_t length = random_length(LONG_ROUND_NS, now);
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        uint64_t elapsed = jp_sink_elapsed_ns(sink);
        if (sink->ops->read || elapsed >= sink->next_flush) /* someone may wait for each sample */
            return 0;
        length = lesser(length, sink->next_flush - elapsed);
        length = lesser(length, LONG_ROUND_PERIODS * sink->encoder.period_ns);
    }
    return length > ROUND_NS ? length : 0;
}

typedef struct { /* monotonic times */
    uint64_t round_end, next_jitter, next_listing, next_inspection, next_for_threads;
} schedule;

/* Until a round is due, or the worker is woken. That does not move `round_end`. */
static void await_round(schedule *plan, uint64_t left) {
    uint64_t now = jp_os_monotonic_ns();
    bool has_thread = atomic_load(&worker.has_new_thread), has_ended = now >= plan->round_end;
    uint64_t long_round = has_ended && !has_thread ? long_round_ns(now) : 0;
    if (long_round && jp_long_sleep_begin()) {
        jp_own_sleep(JP_WORKER, lesser(left, long_round));
        jp_long_sleep_end();
        return;
    }
    if (has_ended)
        plan->round_end = now + random_length(ROUND_NS, now);
    uint64_t end = now + lesser(left, plan->round_end - now);
    if (!has_thread)
        jp_own_sleep(JP_WORKER, end - now);
    /* A round for a new thread waits for its share of the time. */
    end = lesser(end, plan->next_for_threads);
    while (atomic_load(&worker.has_new_thread) && atomic_load(&worker.request) == KEEP_GOING &&
           (now = jp_os_monotonic_ns()) < end) {
        jp_own_sleep(JP_WORKER, end - now);
        if (tracks_memory()) /* it may have been woken to make room for allocations */
            return;
    }
}

static void run_round(schedule *plan) {
    uint64_t now = jp_os_monotonic_ns();
    bool has_new_thread =
        now >= plan->next_for_threads && atomic_exchange(&worker.has_new_thread, false);
    uint64_t cpu_before = has_new_thread ? jp_os_thread_cpu_ns() : 0;
    worker.is_sure_of_threads = has_new_thread;
    if (worker.has_clocks && now >= plan->next_jitter)
        plan->next_jitter = now + backoff_after(jp_clock_jitter, JITTER_SHARE);
    if (worker.has_clocks && (has_new_thread || now >= plan->next_listing))
        plan->next_listing = now + backoff_after(refresh_clocks, LISTING_SHARE);
    if (worker.inspects &&
        (worker.inspects_each_round || (now >= plan->next_inspection && now >= plan->round_end)))
        plan->next_inspection = now + backoff_after(inspect_threads, INSPECTING_SHARE);
    jp_sampler_add_slots(jp_clock_thread_count());
    jp_libraries_refresh();
    jp_code_sources_notify(JP_EACH_ROUND);
    collect();
    flush(atomic_exchange(&worker.wants_flush, false));
    if (has_new_thread) {
        uint64_t unused = now - lesser(now, plan->next_for_threads);
        plan->next_for_threads =
            now - lesser(unused, NEW_THREADS_CREDIT_NS) +
            jp_os_backoff_ns(cpu_before, NEW_THREADS_SHARE, LONGEST_THREAD_DELAY_NS);
    }
}

/* Until there is a request, or a sink is to end. */
static void run_rounds(void) {
    schedule plan = {0};
    for (uint64_t left; (left = time_left()) && atomic_load(&worker.request) == KEEP_GOING;) {
        await_round(&plan, left);
        if (atomic_load(&worker.request) == KEEP_GOING && time_left())
            run_round(&plan);
    }
}

/* Phases */

/* 0 if no sink wants samples. */
static uint64_t choose_period_ns(void) {
    uint32_t highest[JP_RATE_CLAIM_COUNT] = {0};
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        if (sink->rate > highest[sink->ops->rate_claim])
            highest[sink->ops->rate_claim] = sink->rate;
    uint32_t rate = highest[JP_SETS_RATE] ? highest[JP_SETS_RATE] : highest[JP_PROPOSES_RATE];
    rate = rate > highest[JP_RAISES_RATE] ? rate : highest[JP_RAISES_RATE];
    return rate ? JP_NS_PER_SECOND / rate : 0;
}

static void fail_sinks_that_sample(int error) {
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        sink->error = sink->rate && !sink->error ? error : sink->error;
}

static void start_clocks(uint64_t period_ns) {
    bool must_inspect = false, samples_in_pauses = false;
    worker.inspects_each_round = false;
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        must_inspect |= jp_sink_inspects(sink);
        samples_in_pauses |= sink->rate && !sink->ops->obeys_pauses;
        worker.inspects_each_round |= sink->ops->inspect != NULL;
    }
    jp_sampler_sample_in_pauses(samples_in_pauses);
    worker.has_clocks = period_ns != 0;
    if (worker.has_clocks && jp_clock_start(period_ns))
        fail_sinks_that_sample(JP_NO_CLOCK);
    if (worker.has_clocks && worker.has_sampler)
        jp_sampler_add_slots(jp_clock_thread_count());
    worker.inspects = must_inspect && jp_blocked_open();
    if (must_inspect && !worker.inspects)
        fail_sinks_that_sample(ENOMEM);
}

static void stop_clocks(void) {
    if (worker.inspects)
        jp_blocked_close();
    if (worker.has_clocks)
        jp_clock_stop();
    worker.inspects = worker.has_clocks = false;
}

static bool open_sampler(void) {
    if (!worker.has_sampler && (worker.has_sampler = jp_sampler_open()))
        jp_registry_hold(true);
    return worker.has_sampler;
}

static void close_sampler(void) {
    if (!worker.has_sampler)
        return;
    jp_sampler_close();
    if (jp_late_names)
        jp_late_names->drop_updates();
    jp_registry_hold(false);
    worker.has_sampler = false;
}

/* Ends `leaving` and the sinks that have failed, and if asked those that have no time left. */
static void end_sinks(const jp_sink *leaving, bool ends_complete) {
    for (jp_sink **link = &worker.sinks, *sink; (sink = *link);) {
        if (sink == leaving || sink->error || (ends_complete && !jp_sink_time_left(sink))) {
            *link = sink->next;
            jp_sink_end(sink, sink == leaving);
        } else {
            link = &sink->next;
        }
    }
    if (!worker.sinks)
        close_sampler();
}

static void begin_phase(jp_sink *joining) {
    if (joining) {
        joining->next = worker.sinks;
        worker.sinks = joining;
        joining->error = open_sampler() ? 0 : ENOMEM;
    }
    /* This may be slow, so it comes before the clocks fill the rings. */
    if (joining && !joining->error) {
        jp_code_sources_notify(JP_BEFORE_RECORDING);
        jp_sampler_forget_definitions();
    }
    /* The clocks come before the file, so that their failure leaves an earlier recording alone. */
    uint64_t period_ns = choose_period_ns();
    start_clocks(period_ns);
    if (joining && !joining->error)
        jp_sink_open(joining);
    if (joining && !joining->error)
        collect(); /* the new sink must not get samples whose definitions it has missed */
    end_sinks(NULL, false);
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_begin_phase(sink, period_ns);
    worker.cpu_counted = program_cpu_ns();
}

static void end_phase(const jp_sink *leaving) {
    if (worker.inspects) {
        inspect_threads();
        collect();
    }
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_waits_stop(&sink->waits);
    stop_clocks();
    count_cpu();
    if (worker.has_sampler)
        collect();
    if (worker.has_sampler && jp_late_names && jp_late_names->finish())
        collect();
    end_sinks(leaving, true);
    flush(true); /* the next phase may have another period */
}

static void work(void) {
    jp_keys_allow_reading();
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        if (sink->ops->resume)
            sink->error = sink->ops->resume(sink);
    for (enum request asked = CHANGE_SINKS; asked != EXIT;) {
        begin_phase(asked == CHANGE_SINKS ? worker.joining : NULL);
        if (asked == CHANGE_SINKS)
            jp_own_answer(JP_WORKER);
        if (worker.sinks)
            run_rounds();
        else
            stop_clocks();
        while (!worker.sinks && atomic_load(&worker.request) == KEEP_GOING)
            jp_own_sleep(JP_WORKER, 0);
        asked = atomic_exchange(&worker.request, KEEP_GOING);
        end_phase(asked == KEEP_GOING ? NULL : worker.leaving);
    }
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        if (sink->ops->suspend)
            sink->ops->suspend(sink);
}

/* The program's side */

static int start_thread(void) {
    atomic_store(&worker.request, KEEP_GOING);
    int error = jp_own_start(JP_WORKER, jp_clock_open, work);
    worker.has_thread = !error;
    return error;
}

/* Returns once the thread has done it. */
static void ask(enum request request) {
    atomic_store(&worker.request, request);
    jp_own_wake(JP_WORKER);
    (request == EXIT ? jp_own_join : jp_own_await_answer)(JP_WORKER);
    worker.has_thread = request != EXIT;
    if (request == EXIT)
        jp_clock_close();
}

static void resume(void) {
    int error = worker.has_thread || !worker.sinks ? 0 : start_thread();
    if (!error)
        return;
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        sink->error = error;
    end_sinks(NULL, false);
}

int jp_worker_add(jp_sink *sink) {
    int error = 0;
    worker.joining = sink;
    if (worker.has_thread)
        ask(CHANGE_SINKS);
    else
        error = start_thread();
    worker.joining = NULL;
    if (error)
        return error;
    worker.added_count++;
    if (sink->has_begun)
        return 0;
    jp_worker_remove(sink);
    return sink->error;
}

void jp_worker_remove(jp_sink *sink) {
    resume(); /* only the thread can write the last records */
    worker.leaving = sink;
    worker.added_count--;
    if (worker.has_thread)
        ask(worker.added_count ? CHANGE_SINKS : EXIT);
    worker.leaving = NULL;
}

void jp_worker_suspend(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    if (worker.has_thread)
        ask(EXIT);
    jp_os_unlock(JP_LOCK_CONTROL);
}

void jp_worker_resume(void) {
    jp_os_lock(JP_LOCK_CONTROL);
    resume();
    jp_os_unlock(JP_LOCK_CONTROL);
}

void jp_recorder_flush_soon(void) {
    atomic_store(&worker.wants_flush, true);
    jp_long_sleep_interrupt();
}

void jp_recorder_notice_thread(void) {
    if (!atomic_exchange(&worker.has_new_thread, true))
        jp_own_wake(JP_WORKER);
}
