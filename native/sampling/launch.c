#include "sampling/launch.h"

#include "clocks/clock.h"
#include "os/fork.h"
#include "os/os.h"
#include "sampling/resume.h"

enum { MOST_LAUNCHES = 256 };

/* A ticket is a launch's index, plus a multiple of the count that grows with each use. */
static jp_launch launches[MOST_LAUNCHES];

JP_THREAD_LOCAL jp_duty jp_launch_duty;

jp_launch *jp_launch_claim(void (*piece)(void), void *data, uint32_t thread_count) {
    const jp_thread *thread = jp_thread_current();
    for (uint32_t tries = 0; tries < MOST_LAUNCHES; tries++) {
        uint32_t index = (thread->id + tries) % MOST_LAUNCHES;
        jp_launch *launch = &launches[index];
        if (atomic_exchange_explicit(&launch->is_claimed, true, memory_order_acquire))
            continue;
        launch->piece = piece;
        launch->data = data;
        launch->ticket = (launch->ticket ? launch->ticket : index) + MOST_LAUNCHES;
        launch->stack = thread->stack;
        launch->bookmark = jp_sampler_bookmark();
        launch->guest = jp_guest_mark_of(thread->guest);
        launch->duty = jp_launch_duty;
        launch->thread_count = thread_count;
        return launch;
    }
    return NULL;
}

void jp_launch_publish(jp_launch *launch) {
    atomic_store_explicit(&launch->published, launch->ticket, memory_order_release);
    jp_launch_duty.own = launch;
}

void jp_launch_end(jp_launch *launch) {
    jp_launch_duty = launch->duty;
    atomic_store(&launch->published, 0);
    enum { SPINS_FOR_ONE_WALK = 20000 }; /* after that, its thread has lost the processor */
    for (uint32_t spins = 0; atomic_load(&launch->readers) != 0; spins++)
        if (spins > SPINS_FOR_ONE_WALK)
            jp_os_yield();
    atomic_store_explicit(&launch->is_claimed, false, memory_order_release);
}

static jp_launch *acquire(uint64_t ticket) {
    jp_launch *launch = &launches[ticket % MOST_LAUNCHES];
    if (!ticket || atomic_load(&launch->published) != ticket)
        return NULL;
    atomic_fetch_add(&launch->readers, 1);
    if (atomic_load(&launch->published) == ticket)
        return launch;
    jp_launch_release(launch);
    return NULL;
}

void jp_launch_release(jp_launch *launch) {
    atomic_fetch_sub(&launch->readers, 1);
}

/* A piece is jumped to and says nothing when it ends, so its frame is the only proof. */
static bool is_in_piece(const jp_launch *launch, uintptr_t piece_sp, const jp_walk *walk) {
    uintptr_t piece = (uintptr_t)launch->piece;
    for (const jp_step *step = walk->steps; step < walk->steps + walk->count; step++) {
        if (jp_detours_gap_of(step) && step[0].sp < piece_sp && piece_sp <= step[1].sp)
            return true;
        if (step[1].sp == piece_sp)
            return step->region->start <= piece && piece < step->region->end;
    }
    /* If the walk broke off below it, the gap will show. */
    return walk->end != JP_GAP_NONE && walk->steps[walk->count].sp < piece_sp;
}

static bool has_generated_code(const jp_walk *walk) {
    for (const jp_step *step = walk->steps; step < walk->steps + walk->count; step++)
        if (step->region->lifetime == JP_REGISTERED)
            return true;
    return false;
}

jp_launch *jp_launch_acquire(const jp_duty *duty, const jp_walk *walk, uintptr_t *pool_sp) {
    jp_launch *served = acquire(duty->ticket);
    uintptr_t own_sp = duty->own ? duty->own->registers.value[JP_SP] : UINTPTR_MAX;
    if (served && duty->piece_sp < own_sp && is_in_piece(served, duty->piece_sp, walk)) {
        *pool_sp = duty->piece_sp;
        return served;
    }
    /* A worker that has done its pieces waits for the rest of them. */
    *pool_sp = own_sp;
    if (served && !duty->own && !has_generated_code(walk))
        return served;
    if (served)
        jp_launch_release(served);
    return duty->own ? acquire(duty->own->ticket) : NULL;
}

/* The other launchers are gone, and so are the handlers that were reading. */
static void forget_parent(void) {
    for (jp_launch *launch = launches; launch < launches + MOST_LAUNCHES; launch++) {
        if (launch->ticket) {
            atomic_store(&launch->published, 0);
            atomic_store(&launch->readers, 0);
        }
    }
}

JP_CALL_ON_FORK(forget_parent);
