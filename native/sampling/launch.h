/* A launch is work that a thread has handed to a pool and waits for. Its stack does not change
 * meanwhile, so a pool thread's handler can walk it, and a launch itself costs only a few stores.
 * The pool runs the launch's body once for each chunk of the work. */
#ifndef JP_SAMPLING_LAUNCH_H
#define JP_SAMPLING_LAUNCH_H

#include "sampling/guest.h"

typedef struct jp_launch jp_launch;

/* Whose work a thread is doing. */
typedef struct {
    uint64_t ticket;    /* of the launch whose chunk it began last, or 0 */
    uintptr_t chunk_sp; /* the stack pointer of whoever called the body for that chunk */
    jp_launch *own;     /* the innermost launch that it waits for, or NULL */
} jp_pool_task;

struct jp_launch {
    /* What every chunk reads. */
    _Alignas(64) void (*body)(void);
    void *data;
    uint64_t ticket;

    /* The launcher, as it stands. */
    _Alignas(64) jp_registers registers;
    jp_stack stack;
    jp_interpreter_position position;
    jp_guest_mark guest;
    jp_pool_task task;
    uint32_t thread_count;

    /* Storing the ticket here publishes all of the above; 0 withdraws it. A reader counts itself in
     * before it looks, and the launcher waits for readers after it withdraws. */
    _Alignas(64) _Atomic uint64_t published;
    _Atomic uint32_t readers;
    _Atomic bool is_claimed; /* setting it acquires the whole structure; clearing releases it */
};

extern JP_THREAD_LOCAL jp_pool_task jp_current_task;

/* For the launcher, outside a handler. Claim a launch, which is NULL if too many are under way;
 * capture its `registers` in the function that waits; publish it; and end it after the wait. */
jp_launch *jp_launch_claim(void (*body)(void), void *data, uint32_t thread_count);
void jp_launch_publish(jp_launch *launch);
void jp_launch_end(jp_launch *launch);

/* For a function that is about to jump to the launch's body. A pool may call one per element. */
#define JP_LAUNCH_BEGIN_CHUNK(launch)                                                              \
    (jp_current_task.ticket = (launch)->ticket, jp_current_task.chunk_sp = JP_CALLERS_SP)

/* The launch that a walked stack works for, or NULL. It stays until it is released. The frames from
 * *pool_sp up are not part of the work. Both are handler-safe. */
jp_launch *jp_launch_acquire(const jp_pool_task *task, const jp_walk *walk, uintptr_t *pool_sp);
void jp_launch_release(jp_launch *launch);

#endif
