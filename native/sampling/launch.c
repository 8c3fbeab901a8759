#include "sampling/launch.h"

#include "os/fork.h"
#include "os/os.h"
#include "sampling/sampler.h"

enum { MOST_LAUNCHES = 256 };

/* A ticket is a launch's index, plus a multiple of the count that grows with each use. */
static jp_launch launches[MOST_LAUNCHES];

JP_THREAD_LOCAL jp_pool_task jp_current_task;

jp_launch *jp_launch_claim(void (*body)(void), void *data, uint32_t thread_count) {
    const jp_thread *thread = jp_thread_current();
    const jp_interpreter *interpreter = jp_interpreter_get();
    for (uint32_t tries = 0; tries < MOST_LAUNCHES; tries++) {
        uint32_t index = (thread->id + tries) % MOST_LAUNCHES;
        jp_launch *launch = &launches[index];
        if (atomic_exchange_explicit(&launch->is_claimed, true, memory_order_acquire))
            continue;
        launch->body = body;
        launch->data = data;
        launch->ticket = (launch->ticket ? launch->ticket : index) + MOST_LAUNCHES;
        launch->stack = thread->stack;
        launch->position = interpreter ? interpreter->position() : (jp_interpreter_position){0};
        launch->guest = jp_guest_mark_of(thread->guest);
        launch->task = jp_current_task;
        launch->thread_count = thread_count;
        return launch;
    }
    return NULL;
}

void jp_launch_publish(jp_launch *launch) {
    atomic_store_explicit(&launch->published, launch->ticket, memory_order_release);
    jp_current_task.own = launch;
}

void jp_launch_end(jp_launch *launch) {
    jp_current_task = launch->task;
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

/* The body is jumped to and does not report its end, so only its frame shows that a chunk runs. */
static bool is_in_chunk(const jp_launch *launch, uintptr_t chunk_sp, const jp_walk *walk) {
    uintptr_t body = (uintptr_t)launch->body;
    for (const jp_step *step = walk->steps; step < walk->steps + walk->count; step++) {
        if (jp_resume_gap_of(step) && step[0].sp < chunk_sp && chunk_sp <= step[1].sp)
            return true;
        if (step[1].sp == chunk_sp)
            return step->region->start <= body && body < step->region->end;
    }
    /* If the walk broke off below it, the gap will show. */
    return walk->end != JP_GAP_NONE && walk->steps[walk->count].sp < chunk_sp;
}

static bool has_generated_code(const jp_walk *walk) {
    for (const jp_step *step = walk->steps; step < walk->steps + walk->count; step++)
        if (step->region->lifetime == JP_REGISTERED)
            return true;
    return false;
}

jp_launch *jp_launch_acquire(const jp_pool_task *task, const jp_walk *walk, uintptr_t *pool_sp) {
    jp_launch *served = acquire(task->ticket);
    uintptr_t own_sp = task->own ? task->own->registers.value[JP_SP] : UINTPTR_MAX;
    if (served && task->chunk_sp < own_sp && is_in_chunk(served, task->chunk_sp, walk)) {
        *pool_sp = task->chunk_sp;
        return served;
    }
    /* A pool thread that has done its chunks waits for the others'. */
    *pool_sp = own_sp;
    if (served && !task->own && !has_generated_code(walk))
        return served;
    if (served)
        jp_launch_release(served);
    return task->own ? acquire(task->own->ticket) : NULL;
}

/* A child has neither the other launchers nor the handlers that were reading. Its own launch may go
 * on, so the table is not zeroed. */
static void withdraw_launches(void) {
    for (jp_launch *launch = launches; launch < launches + MOST_LAUNCHES; launch++) {
        if (launch->ticket) {
            atomic_store(&launch->published, 0);
            atomic_store(&launch->readers, 0);
        }
    }
}

JP_CALL_ON_FORK(withdraw_launches);
