#include "sampling/sampler.h"

#include "arch/capture.h"
#include "arch/stack_switch.h"
#include "os/fork.h"
#include "os/os.h"
#include "registry/registry.h"
#include "sampling/code_source.h"
#include "sampling/long_sleep.h"
#include "sampling/sample_slot.h"

enum {
    PREFERRED_SLOTS = 8,
    SAMPLE_SLOTS = 32,
    /* Allocations have slots of their own, or a burst of them would leave no room for samples. */
    ALLOCATION_SLOTS = 8,
    SLOT_COUNT = SAMPLE_SLOTS + ALLOCATION_SLOTS,
    /* jitprof needs 3 KB of it. The rest is for the offset hooks of JIT authors. */
    HANDLER_STACK_BYTES = 128 << 10,
};

/* A handler works on a stack of ours, since the thread's own may be nearly full. */
typedef struct {
    _Alignas(JP_PAGE) uint8_t stack[HANDLER_STACK_BYTES];
    jp_sample_slot slot;
} handler_scratch;

static struct {
    struct {
        _Alignas(
            64) _Atomic bool is_busy; /* setting it acquires the scratch; clearing releases it */
        handler_scratch *_Atomic scratch; /* 5 MB, so mapped when needed; storing publishes it */
    } slots[SLOT_COUNT];
    _Atomic unsigned sample_slots; /* how many are mapped; raising it publishes them */
    _Atomic bool is_open;          /* setting it publishes the first slot */

    /* These order nothing. */
    _Atomic bool lacks_slots; /* a handler has found none free, or its ring full */
    _Atomic bool is_paused, samples_in_pauses;
    _Atomic uint64_t lost, throttled; /* samples since the open */
} sampler;

/* Slots */

static bool claim(unsigned number) {
    return !atomic_exchange_explicit(&sampler.slots[number].is_busy, true, memory_order_acquire);
}

static void release(unsigned number) {
    atomic_store_explicit(&sampler.slots[number].is_busy, false, memory_order_release);
}

static handler_scratch *scratch_of(unsigned number) {
    return atomic_load_explicit(&sampler.slots[number].scratch, memory_order_acquire);
}

/* NULL for want of memory. Not for handlers. */
static handler_scratch *map_slot(unsigned number) {
    if (!scratch_of(number))
        atomic_store(&sampler.slots[number].scratch, jp_pages_map(sizeof(handler_scratch)));
    return scratch_of(number);
}

/* Threads start their search in a few places only, so that few slots ever take up memory. */
static int claim_sample_slot(const jp_thread *thread) {
    unsigned count = atomic_load_explicit(&sampler.sample_slots, memory_order_acquire);
    for (unsigned tries = 0; tries < count; tries++) {
        unsigned number = (thread->id % PREFERRED_SLOTS + tries) % count;
        if (claim(number))
            return (int)number;
    }
    return -1;
}

static void unmap_slots(void) {
    atomic_store(&sampler.sample_slots, 0);
    for (unsigned number = 0; number < SLOT_COUNT; number++) {
        handler_scratch *scratch = atomic_exchange(&sampler.slots[number].scratch, NULL);
        if (scratch)
            jp_pages_unmap(scratch, sizeof *scratch);
    }
}

JP_CALL_ON_FORK(unmap_slots);
JP_ZERO_ON_FORK(sampler);

/* Taking samples */

static jp_segment own_segment(jp_thread *thread, const jp_registers *registers,
                              uintptr_t lowest_sp) {
    static const jp_pool_task no_task = {0};
    return (jp_segment){.registers = registers,
                        .stack = &thread->stack,
                        .guest = jp_guest_mark_of(thread->guest),
                        .task = thread->task ? thread->task : &no_task,
                        .lowest_sp = lowest_sp};
}

typedef struct {
    jp_sample_slot *slot;
    jp_thread *thread;
    const jp_registers *registers;
    uint64_t time;
    bool is_in_pause;
} record_args;

static void record(void *context) {
    const record_args *args = context;
    jp_thread *thread = args->thread;
    jp_segment segment = own_segment(thread, args->registers, thread->returned.sp);
    segment.callee = thread->returned.from;
    jp_sample head = {.time = args->time,
                      .thread = thread->id,
                      .periods = thread->periods_owed,
                      .is_in_pause = args->is_in_pause};
    if (!jp_sample_record(args->slot, &segment, &head, JP_FOR_SAMPLE)) {
        atomic_fetch_add_explicit(&sampler.lost, 1, memory_order_relaxed);
        atomic_store_explicit(&sampler.lacks_slots, true, memory_order_relaxed);
    } else if (!args->is_in_pause && args->slot->first_walk.count < JP_KEPT_STEPS) {
        jp_register_sample_add(&args->slot->register_counts, &args->slot->ring, thread,
                               args->registers, &args->slot->first_walk);
    }
}

/* Samples may have a fifth of a thread's time. That is on average, since two clocks can
 * fire together. One that was slow only once was preempted, or touched new pages. */
static void throttle(jp_thread *thread, uint64_t began) {
    enum { SHARE = 5, CREDIT_NS = 5000000 };
    uint64_t cost = jp_os_monotonic_ns() - began, earliest = began - CREDIT_NS;
    uint64_t usual = cost < thread->last_cost ? cost : thread->last_cost;
    uint64_t from = thread->throttled_until > earliest ? thread->throttled_until : earliest;
    thread->throttled_until = from + SHARE * usual;
    thread->last_cost = cost;
}

void jp_sampler_take(jp_thread *thread, const jp_registers *registers, uint32_t periods) {
    bool is_in_pause = atomic_load_explicit(&sampler.is_paused, memory_order_relaxed);
    if (thread->is_excluded ||
        (is_in_pause && !atomic_load_explicit(&sampler.samples_in_pauses, memory_order_relaxed)))
        return;
    uint64_t began = jp_os_monotonic_ns();
    thread->periods_owed += periods;
    if (began < thread->throttled_until) {
        atomic_fetch_add_explicit(&sampler.throttled, 1, memory_order_relaxed);
        return;
    }

    const jp_registers *on_own_stack = atomic_load(&thread->left_stack_at);
    registers = on_own_stack ? on_own_stack : registers;
    unsigned ticket = jp_registry_enter();
    bool is_open = atomic_load(&sampler.is_open);
    int number = is_open ? claim_sample_slot(thread) : -1;
    if (number >= 0) {
        handler_scratch *scratch = scratch_of((unsigned)number);
        record_args args = {&scratch->slot, thread, registers, began, is_in_pause};
        jp_call_on_stack(record, &args, scratch->stack + sizeof scratch->stack);
        release((unsigned)number);
    }
    jp_registry_leave(ticket);
    if (is_open && number < 0) { /* its time is added to the next sample too */
        atomic_fetch_add_explicit(&sampler.throttled, 1, memory_order_relaxed);
        atomic_store_explicit(&sampler.lacks_slots, true, memory_order_relaxed);
        jp_long_sleep_interrupt();
        return;
    }
    /* The worker reads a thread's name at its first sample, and the thread may end soon. */
    if (began - thread->throttled_until > JP_NS_PER_SECOND)
        jp_long_sleep_interrupt();
    throttle(thread, began);
    thread->periods_owed = 0;
}

typedef struct {
    jp_sample_slot *slot;
    jp_segment segment;
    jp_sample *head;
    jp_walk_reader reader;
    void *context;
    bool is_done;
} allocation_args;

static void record_allocation(void *context) {
    allocation_args *args = context;
    args->is_done = jp_sample_record(args->slot, &args->segment, args->head, JP_FOR_SAMPLE);
    if (args->is_done && args->slot->first_walk.count < JP_KEPT_STEPS)
        args->reader(args->context, &args->slot->first_walk);
}

/* False if a slot that is busy might still have room. */
static bool try_allocation_slots(allocation_args *args) {
    bool has_tried_all = true;
    for (unsigned number = SAMPLE_SLOTS; !args->is_done && number < SLOT_COUNT; number++) {
        if (!claim(number)) {
            has_tried_all = false;
            continue;
        }
        handler_scratch *scratch = map_slot(number);
        if (scratch) {
            args->slot = &scratch->slot;
            jp_call_on_stack(record_allocation, args, scratch->stack + sizeof scratch->stack);
        }
        release(number);
    }
    return args->is_done || has_tried_all;
}

bool jp_sampler_take_allocation(uint64_t serial, uintptr_t callers_sp, jp_walk_reader reader,
                                void *context) {
    jp_thread *thread = jp_thread_current();
    jp_registers registers;
    jp_registers_capture(&registers);
    jp_sample head = {.serial = serial, .thread = thread->id};
    allocation_args args = {.segment = own_segment(thread, &registers, callers_sp),
                            .head = &head,
                            .reader = reader,
                            .context = context};
    atomic_store(&thread->left_stack_at, &registers);
    unsigned ticket = jp_registry_enter();
    bool is_open = atomic_load(&sampler.is_open);
    /* All the threads of a large pool may allocate at one moment. */
    enum { MOST_TRIES = 20 };
    for (int tries = 0; is_open && tries < MOST_TRIES && !try_allocation_slots(&args); tries++)
        jp_os_yield();
    jp_registry_leave(ticket);
    atomic_store(&thread->left_stack_at, NULL);
    return is_open;
}

bool jp_sampler_snapshot(uintptr_t callers_sp, jp_ring_reader reader, void *context) {
    static jp_sample_slot *slot; /* under the lock, and kept for its cache */
    jp_thread thread = *jp_thread_current();
    jp_libraries_refresh();
    jp_code_sources_notify(JP_BEFORE_SNAPSHOT);
    jp_os_lock(JP_LOCK_SNAPSHOT);
    bool is_taken = slot || (slot = jp_pages_map(sizeof *slot));
    if (is_taken) {
        jp_registers registers;
        jp_registers_capture(&registers);
        jp_segment segment = own_segment(&thread, &registers, callers_sp);
        unsigned ticket = jp_registry_enter();
        jp_sample head = {.thread = thread.id, .periods = 1};
        is_taken = jp_sample_record(slot, &segment, &head, JP_FOR_SNAPSHOT);
        jp_ring_drain(&slot->ring, reader, context);
        jp_registry_leave(ticket);
    }
    jp_os_unlock(JP_LOCK_SNAPSHOT);
    return is_taken;
}

void jp_sampler_exclude_thread(void) {
    jp_thread_current()->is_excluded = true;
}

void jp_sampler_pause(bool is_paused) {
    atomic_store(&sampler.is_paused, is_paused);
}

void jp_sampler_sample_in_pauses(bool samples) {
    atomic_store(&sampler.samples_in_pauses, samples);
}

bool jp_sampler_is_paused(void) {
    return atomic_load(&sampler.is_paused);
}

/* The worker's side */

bool jp_sampler_open(void) {
    jp_sampler_add_slots(1);
    if (!atomic_load(&sampler.sample_slots))
        return false;
    atomic_store(&sampler.lost, 0);
    atomic_store(&sampler.throttled, 0);
    atomic_store(&sampler.is_open, true);
    return true;
}

void jp_sampler_close(void) {
    atomic_store(&sampler.is_open, false);
    jp_registry_await_readers();
    unmap_slots();
}

void jp_sampler_add_slots(size_t thread_count) {
    unsigned count = atomic_load(&sampler.sample_slots);
    /* A thread that is preempted in its handler keeps its slot, and the worker may wait as long. */
    size_t wanted = thread_count < 2 ? 1 : 2 + thread_count / 8;
    if (atomic_exchange(&sampler.lacks_slots, false) && 2 * count > wanted)
        wanted = 2 * count < thread_count ? 2 * count : thread_count;
    while (count < wanted && count < SAMPLE_SLOTS && map_slot(count))
        atomic_store(&sampler.sample_slots, ++count);
}

void jp_sampler_forget_definitions(void) {
    if (jp_interpreter_get())
        jp_interpreter_get()->forget_definitions();
    jp_registry_await_readers();
}

void jp_sampler_drain(jp_ring_reader reader, void *context) {
    for (unsigned number = 0; number < SLOT_COUNT; number++)
        if (scratch_of(number))
            jp_ring_drain(&scratch_of(number)->slot.ring, reader, context);
}

uint64_t jp_sampler_lost(void) {
    return atomic_load_explicit(&sampler.lost, memory_order_relaxed);
}

uint64_t jp_sampler_throttled(void) {
    return atomic_load_explicit(&sampler.throttled, memory_order_relaxed);
}
