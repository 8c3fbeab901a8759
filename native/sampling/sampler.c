#include "sampling/sampler.h"

#include "api/binding.h"
#include "arch/capture.h"
#include "arch/stack_switch.h"
#include "clocks/clock.h"
#include "os/fork.h"
#include "os/os.h"
#include "registry/registry.h"
#include "sampling/code_source.h"
#include "sampling/sample_slot.h"

enum {
    FAVOURITE_LANES = 8,
    SAMPLE_LANES = 32,
    /* Blocks have lanes of their own, or a burst of them would leave no room for samples. */
    BLOCK_LANES = 8,
    LANE_COUNT = SAMPLE_LANES + BLOCK_LANES,
    /* jitprof needs 3 KB of it. The rest is for the offset hooks of JIT authors. */
    HANDLER_STACK_BYTES = 128 << 10,
};

/* A handler works on a stack of ours, since the thread's own may be nearly full. */
typedef struct {
    _Alignas(JP_PAGE) uint8_t stack[HANDLER_STACK_BYTES];
    jp_lane lane;
} workplace;

/* Claiming a lane acquires, and giving it back releases, everything in it. Each takes 5 MB of
 * address space, so it is mapped only when needed. Storing `place` publishes it. */
static struct {
    _Alignas(64) _Atomic bool busy;
    workplace *_Atomic place;
} claims[LANE_COUNT];

static _Atomic unsigned sample_lanes; /* how many are mapped; raising it publishes them */
static _Atomic bool lacks_lanes;      /* orders nothing */
static _Atomic bool accepting;        /* setting it publishes the first lane */
static _Atomic bool paused, watched;  /* these four order nothing */
static _Atomic uint64_t lost, put_off;

jp_bookmark jp_sampler_bookmark(void) {
    const jp_interpreter *interpreter = jp_lane_interpreter();
    return interpreter ? interpreter->bookmark() : (jp_bookmark){0};
}

static bool claim(unsigned number) {
    return !atomic_exchange_explicit(&claims[number].busy, true, memory_order_acquire);
}

static workplace *place_of(unsigned number) {
    return atomic_load_explicit(&claims[number].place, memory_order_acquire);
}

/* NULL for want of memory. Not for handlers. */
static workplace *map_lane(unsigned number) {
    if (!place_of(number))
        atomic_store(&claims[number].place, jp_pages_map(sizeof(workplace)));
    return place_of(number);
}

/* Threads start their search in a few places only, so that few lanes ever take up memory. */
static int claim_lane(const jp_thread *thread) {
    unsigned count = atomic_load_explicit(&sample_lanes, memory_order_acquire);
    for (unsigned tries = 0; tries < count; tries++) {
        unsigned number = (thread->id % FAVOURITE_LANES + tries) % count;
        if (claim(number))
            return (int)number;
    }
    return -1;
}

static jp_part own_part(jp_thread *thread, const jp_registers *registers) {
    static const jp_duty no_duty = {0};
    return (jp_part){.registers = registers,
                     .stack = &thread->stack,
                     .guest = jp_guest_mark_of(thread->guest),
                     .duty = thread->duty ? thread->duty : &no_duty};
}

typedef struct {
    jp_lane *lane;
    jp_thread *thread;
    const jp_registers *registers;
    uint64_t time;
    bool is_in_pause;
} errand;

static void record(void *context) {
    const errand *errand = context;
    jp_thread *thread = errand->thread;
    jp_part part = own_part(thread, errand->registers);
    part.lowest_sp = thread->returned.sp;
    part.callee = thread->returned.from;
    jp_sample head = {.time = errand->time,
                      .thread = thread->id,
                      .periods = thread->periods_owed,
                      .is_in_pause = errand->is_in_pause};
    if (!jp_lane_record(errand->lane, &part, &head, JP_FOR_SAMPLE)) {
        atomic_fetch_add_explicit(&lost, 1, memory_order_relaxed);
        atomic_store_explicit(&lacks_lanes, true, memory_order_relaxed);
    }
}

void jp_sampler_take(jp_thread *thread, const jp_registers *registers, uint32_t periods) {
    bool is_in_pause = atomic_load_explicit(&paused, memory_order_relaxed);
    if (thread->is_left_out ||
        (is_in_pause && !atomic_load_explicit(&watched, memory_order_relaxed)))
        return;
    uint64_t began = jp_os_monotonic_ns();
    thread->periods_owed += periods;
    /* The rate backs off before a slow handler can keep the thread from its work. The next sample
     * makes up the time. */
    if (began < thread->rest_until) {
        atomic_fetch_add_explicit(&put_off, 1, memory_order_relaxed);
        return;
    }

    const jp_registers *on_own_stack = atomic_load(&thread->left_stack_at);
    registers = on_own_stack ? on_own_stack : registers;
    unsigned ticket = jp_registry_enter();
    bool is_accepted = atomic_load(&accepting);
    int number = is_accepted ? claim_lane(thread) : -1;
    if (number >= 0) {
        workplace *place = place_of((unsigned)number);
        jp_call_on_stack(record, &(errand){&place->lane, thread, registers, began, is_in_pause},
                         place->stack + sizeof place->stack);
        atomic_store_explicit(&claims[number].busy, false, memory_order_release);
    }
    jp_registry_leave(ticket);
    if (is_accepted && number < 0) { /* the next sample makes up the time here too */
        atomic_fetch_add_explicit(&put_off, 1, memory_order_relaxed);
        atomic_store_explicit(&lacks_lanes, true, memory_order_relaxed);
        return;
    }

    /* Samples may have one part in five of the time, on average: two clocks can fire together. One
     * that was slow only once was preempted, or touched new pages. */
    enum { SHARE = 5, CREDIT_NS = 5000000 };
    uint64_t took = jp_os_monotonic_ns() - began;
    uint64_t usual = took < thread->last_took ? took : thread->last_took;
    uint64_t from = thread->rest_until > began - CREDIT_NS ? thread->rest_until : began - CREDIT_NS;
    thread->rest_until = from + SHARE * usual;
    thread->last_took = took;
    thread->periods_owed = 0;
}

typedef struct {
    jp_lane *lane;
    jp_part part;
    jp_sample *head;
    jp_walk_reader reader;
    void *context;
    bool is_done;
} block_errand;

static void record_block(void *context) {
    block_errand *errand = context;
    errand->is_done = jp_lane_record(errand->lane, &errand->part, errand->head, JP_FOR_SAMPLE);
    if (!errand->is_done || !errand->reader)
        return;
    /* A launcher's frames may have replaced the thread's own in the lane, so it walks again. */
    jp_memory memory = {.own = errand->part.stack, .probe = jp_os_is_readable};
    jp_walk walk = {.steps = errand->lane->steps, .capacity = JP_COUNT(errand->lane->steps)};
    jp_unwind(&errand->lane->unwinder, errand->part.registers, &memory, &walk);
    errand->reader(errand->context, &walk);
}

/* False if a lane that is busy might still have room. */
static bool try_block_lanes(block_errand *errand) {
    bool has_tried_all = true;
    for (unsigned number = SAMPLE_LANES; !errand->is_done && number < LANE_COUNT; number++) {
        if (!claim(number)) {
            has_tried_all = false;
            continue;
        }
        workplace *place = map_lane(number);
        if (place) {
            errand->lane = &place->lane;
            jp_call_on_stack(record_block, errand, place->stack + sizeof place->stack);
        }
        atomic_store_explicit(&claims[number].busy, false, memory_order_release);
    }
    return errand->is_done || has_tried_all;
}

bool jp_sampler_take_allocation(uint64_t serial, uintptr_t callers_sp, jp_walk_reader reader,
                                void *context) {
    jp_thread *thread = jp_thread_current();
    if (thread->is_left_out)
        return false;
    jp_registers registers;
    jp_registers_capture(&registers);
    jp_sample head = {.serial = serial, .thread = thread->id};
    block_errand errand = {
        .part = own_part(thread, &registers), .head = &head, .reader = reader, .context = context};
    errand.part.lowest_sp = callers_sp;
    atomic_store(&thread->left_stack_at, &registers);
    unsigned ticket = jp_registry_enter();
    bool is_open = atomic_load(&accepting);
    /* All the threads of a large pool may allocate at one moment. */
    enum { MOST_TRIES = 20 };
    for (int tries = 0; is_open && tries < MOST_TRIES && !try_block_lanes(&errand); tries++)
        jp_os_yield();
    jp_registry_leave(ticket);
    atomic_store(&thread->left_stack_at, NULL);
    return is_open;
}

bool jp_sampler_snapshot(uintptr_t callers_sp, jp_ring_reader reader, void *context) {
    static jp_lane *own_lane; /* under the lock, and kept for its cache */
    jp_thread thread = *jp_thread_current();
    jp_libraries_refresh();
    jp_code_sources_notify(JP_BEFORE_SNAPSHOT);
    jp_os_lock(JP_LOCK_SNAPSHOT);
    bool is_taken = own_lane || (own_lane = jp_pages_map(sizeof *own_lane));
    if (is_taken) {
        jp_registers registers;
        jp_registers_capture(&registers);
        jp_part part = own_part(&thread, &registers);
        part.lowest_sp = callers_sp;
        unsigned ticket = jp_registry_enter();
        jp_sample head = {.thread = thread.id, .periods = 1};
        is_taken = jp_lane_record(own_lane, &part, &head, JP_FOR_SNAPSHOT);
        jp_ring_drain(&own_lane->ring, reader, context);
        jp_registry_leave(ticket);
    }
    jp_os_unlock(JP_LOCK_SNAPSHOT);
    return is_taken;
}

void jp_sampler_pause(bool is_paused) {
    atomic_store(&paused, is_paused);
}

void jp_sampler_watch(bool is_watched) {
    atomic_store(&watched, is_watched);
}

bool jp_sampler_is_paused(void) {
    return atomic_load(&paused);
}

void jp_sampler_exclude_thread(void) {
    jp_thread_current()->is_left_out = true;
}

void jp_sampler_add_lanes(size_t thread_count) {
    unsigned count = atomic_load(&sample_lanes);
    /* A thread that is preempted in its handler keeps its lane, and the worker may wait as long. */
    size_t wanted = thread_count < 2 ? 1 : 2 + thread_count / 8;
    if (atomic_exchange(&lacks_lanes, false) && 2 * count > wanted)
        wanted = 2 * count < thread_count ? 2 * count : thread_count;
    while (count < wanted && count < SAMPLE_LANES && map_lane(count))
        atomic_store(&sample_lanes, ++count);
}

bool jp_sampler_open(void) {
    jp_sampler_add_lanes(1);
    if (!atomic_load(&sample_lanes))
        return false;
    atomic_store(&lost, 0);
    atomic_store(&put_off, 0);
    atomic_store(&accepting, true);
    return true;
}

void jp_sampler_define_anew(void) {
    if (jp_lane_interpreter())
        jp_lane_interpreter()->prepare();
    jp_registry_await_readers();
}

void jp_sampler_drain(jp_ring_reader reader, void *context) {
    for (unsigned number = 0; number < LANE_COUNT; number++)
        if (place_of(number))
            jp_ring_drain(&place_of(number)->lane.ring, reader, context);
}

uint64_t jp_sampler_lost(void) {
    return atomic_load_explicit(&lost, memory_order_relaxed);
}

uint64_t jp_sampler_put_off(void) {
    return atomic_load_explicit(&put_off, memory_order_relaxed);
}

void jp_sampler_refuse_samples(void) {
    atomic_store(&accepting, false);
    jp_registry_await_readers();
}

void jp_sampler_close(void) {
    atomic_store(&sample_lanes, 0);
    for (unsigned number = 0; number < LANE_COUNT; number++) {
        workplace *place = atomic_exchange(&claims[number].place, NULL);
        if (place)
            jp_pages_unmap(place, sizeof *place);
        atomic_store(&claims[number].busy, false);
    }
}

static void forget_parent(void) {
    atomic_store(&paused, false);
    atomic_store(&accepting, false);
    jp_sampler_close();
}

JP_CALL_ON_FORK(forget_parent);
