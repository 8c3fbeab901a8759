#include "sampling/thread_suspending.h"

#include "os/fork.h"
#include "os/os.h"
#include "unwind/region_hooks.h"

static JP_THREAD_LOCAL const jp_target *suspended;

jp_thread *jp_thread_current(void) {
    static JP_THREAD_LOCAL jp_thread self;
    if (self.id)
        return &self;
    self.id = jp_os_thread_id();
    uintptr_t low;
    jp_os_stack_bounds(&low, &self.stack.high);
    self.stack.low = self.stack.high;
    self.guest = jp_guest_this_thread();
    self.task = &jp_current_task;
    atomic_signal_fence(memory_order_release); /* suspension does the rest */
    jp_target_publish(&self);
    return &self;
}

typedef struct {
    const jp_target *target;
    jp_thread *thread;
    void (*inspect)(const jp_suspended_state *, void *);
    void *context;
} inspect_args;

static void fill_in_thread(jp_suspended_state *state, void *context) {
    static const jp_thread unknown = {0};
    const inspect_args *args = context;
    const jp_thread *published = jp_target_published(args->target);
    published = published ? published : &unknown;
    jp_thread *thread = args->thread;
    thread->id = args->target->id;
    thread->stack = state->stack;
    thread->guest = published->guest;
    thread->task = published->task;
    thread->is_excluded = published->is_excluded;
    args->inspect(state, args->context);
}

void jp_suspended_inspect(const jp_target *target, jp_thread *thread,
                          void (*inspect)(const jp_suspended_state *, void *), void *context) {
    /* A thread's first use of a thread-local may allocate, so that has to come now. */
    jp_hooks_prepare_thread();
    suspended = target;
    jp_target_inspect(target, fill_in_thread, &(inspect_args){target, thread, inspect, context});
    suspended = NULL;
}

const void *jp_suspended_read_local(jp_local local) {
    if (suspended)
        return jp_local_of(suspended, local);
    jp_target self = jp_target_self();
    return jp_local_of(&self, local);
}

static void renew_id(void) {
    jp_thread_current()->id = jp_os_thread_id();
}

JP_CALL_ON_FORK(renew_id);
