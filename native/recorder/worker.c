#include "recorder/worker.h"

#include <errno.h>
#include <string.h>

#include "api/binding.h"
#include "arch/protection_keys.h"
#include "base/bytes.h"
#include "clocks/clock.h"
#include "os/fork.h"
#include "os/os.h"
#include "os/own_threads.h"
#include "recorder/blocked_threads.h"
#include "registry/registry.h"
#include "sampling/code_source.h"

enum {
    ROUND_NS = 10000000, /* how long a new thread may go unsampled */
    LONGEST_REST_NS = 250000000,
    /* Listing threads takes longer the more there are; it may have 1/200 of the time. */
    LISTING_SHARE = 200,
    WAITS_SHARE = 200, /* and so does looking at them in wall mode */
    WANDERING_SHARE = 50,
};

enum request { KEEP_GOING, REGROUP, LEAVE };

/* JP_LOCK_CONTROL guards the first four. A running thread has the others to itself. */
static struct {
    bool has_thread;
    size_t added_count;
    jp_sink *joining, *leaving; /* storing a request publishes these */

    jp_sink *sinks;  /* those that have not ended */
    jp_sink *keeper; /* one of them, while allocations are tracked */
    bool has_sampler, has_clocks, has_sleepers, has_roll_call;
    uint64_t cpu_counted;
} worker;

static _Atomic enum request request;
static _Atomic bool has_new_thread, wants_flush; /* these order nothing */

/* The thread's side */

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

static void hand_out(void *unused, uint32_t tag, const void *message, size_t size) {
    (void)unused;
    if (tag == JP_TAG_SAMPLES && jp_evidence_of(message)) /* a reader may change its message */
        jp_late_names->review((jp_sample *)message);
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_read(sink, tag, message, size);
}

static void collect(void) {
    jp_region *retired = jp_registry_take_retired();
    const jp_code_updates *updates = jp_late_names ? jp_late_names->take_updates() : NULL;
    /* In this order, so that each block's stack has been read. */
    jp_heap_events events = worker.keeper ? jp_heap_take_events() : (jp_heap_events){0};
    jp_sampler_drain(hand_out, NULL);
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        if (updates)
            jp_encoder_name_late(&sink->encoder, updates);
        jp_sink_count_blocks(sink, events);
    }
    jp_registry_free_retired(retired);
}

static void flush(bool is_wanted) {
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        if (is_wanted || jp_sink_is_due(sink)) {
            count_cpu();
            jp_sink_flush(sink);
        }
    }
}

/* Does a chore, and returns how long it must rest to take no more than its share of the time. */
static uint64_t rest_after(void (*chore)(void), uint64_t share) {
    uint64_t cpu_before = jp_os_thread_cpu_ns();
    chore();
    uint64_t rest = (jp_os_thread_cpu_ns() - cpu_before) * share;
    return rest < LONGEST_REST_NS ? rest : LONGEST_REST_NS;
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
    jp_clock_refresh(atomic_exchange(&has_new_thread, false));
}

static void look_at_sleepers(void) {
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_look_at_sleepers(sink);
}

/* Until there is a request, or a sink is to end. */
static void run_rounds(void) {
    uint64_t next_wander = 0, next_listing = 0, next_look = 0, round_end = 0;
    for (uint64_t left; (left = time_left()) && atomic_load(&request) == KEEP_GOING;) {
        /* Rounds of random length cannot fall in step with a program's waits. A new thread wakes
         * the worker early, but does not move the end of the round. */
        uint64_t now = jp_os_monotonic_ns();
        if (now >= round_end)
            round_end = now + ROUND_NS / 2 + jp_mix(now) % ROUND_NS;
        jp_own_sleep(JP_WORKER, left < round_end - now ? left : round_end - now);
        if (atomic_load(&request) != KEEP_GOING || !time_left())
            return;
        now = jp_os_monotonic_ns();
        if (worker.has_clocks && now >= next_wander)
            next_wander = now + rest_after(jp_clock_wander, WANDERING_SHARE);
        if (worker.has_clocks && (atomic_load(&has_new_thread) || now >= next_listing))
            next_listing = now + rest_after(refresh_clocks, LISTING_SHARE);
        if (worker.has_sleepers && (worker.has_roll_call || (now >= next_look && now >= round_end)))
            next_look = now + rest_after(look_at_sleepers, WAITS_SHARE);
        jp_sampler_add_lanes(jp_clock_thread_count());
        jp_libraries_refresh();
        jp_code_sources_notify(JP_EACH_ROUND);
        collect();
        flush(atomic_exchange(&wants_flush, false));
    }
}

/* There is one set of clocks. The program's own recording sets their rate, or else the keenest
 * client. Only a roll call, which lasts a few samples, may raise it. */
static uint32_t choose_rate(void) {
    uint32_t own = 0, clients = 0, least = 0;
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        uint32_t *rate = sink->path ? &own : sink->options & JP_ROLL_CALL ? &least : &clients;
        *rate = sink->rate > *rate ? sink->rate : *rate;
    }
    uint32_t rate = own ? own : clients;
    return rate > least ? rate : least;
}

static void fail_those_that_sample(int error) {
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        sink->error = sink->rate && !sink->error ? error : sink->error;
}

static void start_clocks(uint64_t period_ns) {
    bool needs_sleepers = false, is_watched = false;
    worker.has_roll_call = false;
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next) {
        needs_sleepers |= jp_sink_needs_sleepers(sink);
        is_watched |= sink->rate && !sink->path;
        worker.has_roll_call |= (sink->options & JP_ROLL_CALL) != 0;
    }
    jp_sampler_watch(is_watched);
    worker.has_clocks = period_ns != 0;
    if (worker.has_clocks && jp_clock_start(period_ns))
        fail_those_that_sample(JP_NO_CLOCK);
    if (worker.has_clocks && worker.has_sampler)
        jp_sampler_add_lanes(jp_clock_thread_count());
    worker.has_sleepers = needs_sleepers && jp_sleepers_open();
    if (needs_sleepers && !worker.has_sleepers)
        fail_those_that_sample(ENOMEM);
}

static void stop_clocks(void) {
    if (worker.has_sleepers)
        jp_sleepers_close();
    if (worker.has_clocks)
        jp_clock_stop();
    worker.has_sleepers = worker.has_clocks = false;
}

static bool open_sampler(void) {
    if (!worker.has_sampler && (worker.has_sampler = jp_sampler_open()))
        jp_registry_hold(true);
    return worker.has_sampler;
}

static void close_sampler(void) {
    if (!worker.has_sampler)
        return;
    jp_sampler_refuse_samples();
    jp_sampler_close();
    if (jp_late_names)
        jp_late_names->drop_updates();
    jp_registry_hold(false);
    worker.has_sampler = false;
}

static void stop_tracking(void) {
    jp_heap_close();
    worker.keeper = NULL;
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        if (sink->ledger) /* it would never hear of its blocks' frees */
            jp_ledger_close(sink->ledger);
}

static void end_sinks(const jp_sink *leaving, bool all_that_are_done) {
    for (jp_sink **link = &worker.sinks, *sink; (sink = *link);) {
        if (sink == leaving || sink->error || (all_that_are_done && !jp_sink_time_left(sink))) {
            *link = sink->next;
            if (sink == worker.keeper)
                stop_tracking();
            jp_sink_end(sink, sink == leaving);
        } else {
            link = &sink->next;
        }
    }
    if (!worker.sinks)
        close_sampler();
}

static void open_sink(jp_sink *sink) {
    bool is_keeper = sink->options & JP_IS_KEEPER;
    bool needs_keeper = !sink->path && !is_keeper && sink->options & (JP_WITH_MEMORY | JP_HOLDERS);
    if (needs_keeper && !worker.keeper) {
        sink->error = JP_NOT_TRACKING;
    } else if (sink->options & JP_HOLDERS) {
        collect();
        jp_sink_copy_holders(sink, worker.keeper);
    } else {
        if (is_keeper && !jp_heap_open())
            sink->error = ENOMEM;
        worker.keeper = is_keeper ? sink : worker.keeper;
        jp_sink_open(sink);
    }
}

static void begin_stretch(jp_sink *joining) {
    if (joining) {
        joining->next = worker.sinks;
        worker.sinks = joining;
        joining->error = open_sampler() ? 0 : ENOMEM;
    }
    /* Before the clocks, while the rings hold next to nothing. */
    if (joining && !joining->error) {
        jp_code_sources_notify(JP_BEFORE_RECORDING);
        jp_sampler_define_anew();
    }
    uint32_t rate = choose_rate();
    uint64_t period_ns = rate ? JP_NS_PER_SECOND / rate : 0;
    /* Clocks first: a refusal must not cost the user an earlier recording. */
    start_clocks(period_ns);
    if (joining && !joining->error)
        open_sink(joining);
    if (joining && !joining->error)
        collect(); /* its samples from before the definitions began are not for the new sink */
    end_sinks(NULL, false);
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_begin_stretch(sink, period_ns);
    worker.cpu_counted = program_cpu_ns();
}

static void end_stretch(const jp_sink *leaving) {
    if (worker.has_sleepers) {
        look_at_sleepers();
        collect();
    }
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_end_stretch(sink);
    stop_clocks();
    count_cpu();
    if (worker.has_sampler)
        collect();
    if (worker.has_sampler && jp_late_names && jp_late_names->finish())
        collect();
    end_sinks(leaving, true);
    flush(true); /* the next stretch may have another period */
}

static void await_request(void) {
    while (atomic_load(&request) == KEEP_GOING)
        jp_own_sleep(JP_WORKER, 0);
}

static void work(void) {
    jp_keys_allow_reading();
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_open(sink);
    for (enum request asked = REGROUP; asked != LEAVE;) {
        begin_stretch(asked == REGROUP ? worker.joining : NULL);
        if (asked == REGROUP)
            jp_own_answer(JP_WORKER);
        if (worker.sinks) {
            run_rounds();
        } else {
            stop_clocks();
            await_request();
        }
        asked = atomic_exchange(&request, KEEP_GOING);
        end_stretch(asked == KEEP_GOING ? NULL : worker.leaving);
    }
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        jp_sink_let_go(sink);
}

/* The program's side */

static int start_thread(void) {
    atomic_store(&request, KEEP_GOING);
    jp_clock_open();
    int error = jp_own_start(JP_WORKER, work);
    worker.has_thread = !error;
    if (error)
        jp_clock_close();
    return error;
}

static void ask(enum request what) {
    atomic_store(&request, what);
    jp_own_wake(JP_WORKER);
    (what == LEAVE ? jp_own_join : jp_own_await_answer)(JP_WORKER);
    worker.has_thread = what != LEAVE;
    if (what == LEAVE)
        jp_clock_close();
}

int jp_worker_add(jp_sink *sink) {
    int error = 0;
    worker.joining = sink;
    if (worker.has_thread)
        ask(REGROUP);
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
    jp_worker_bring_back(); /* a file needs its last record */
    worker.leaving = sink;
    worker.added_count--;
    if (worker.has_thread)
        ask(worker.added_count ? REGROUP : LEAVE);
    worker.leaving = NULL;
}

void jp_worker_suspend(void) {
    if (worker.has_thread)
        ask(LEAVE);
}

void jp_worker_bring_back(void) {
    int error = worker.has_thread || !worker.sinks ? 0 : start_thread();
    if (!error)
        return;
    for (jp_sink *sink = worker.sinks; sink; sink = sink->next)
        sink->error = error;
    end_sinks(NULL, false);
}

void jp_worker_flush_soon(void) {
    atomic_store(&wants_flush, true);
}

void jp_worker_notice_thread(void) {
    atomic_store(&has_new_thread, true);
    jp_own_wake(JP_WORKER);
}

/* The thread may have been anywhere in its buffers, so the child drops them without freeing. */
static void forget_parent(void) {
    memset(&worker, 0, sizeof worker);
}

JP_CALL_ON_FORK(forget_parent);
