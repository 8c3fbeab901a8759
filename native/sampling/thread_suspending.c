#include "sampling/thread_suspending.h"

#include "clocks/clock.h"
#include "os/fork.h"
#include "os/os.h"
#include "sampling/launch.h"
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
    self.duty = &jp_launch_duty;
    atomic_signal_fence(memory_order_release); /* suspension does the rest */
    jp_target_publish(&self);
    return &self;
}

typedef struct {
    const jp_target *target;
    jp_thread *thread;
    void (*look)(const jp_suspended_state *, void *);
    void *context;
} errand;

static void introduce(jp_suspended_state *standstill, void *context) {
    static const jp_thread unknown = {0};
    const errand *errand = context;
    const jp_thread *shown = jp_target_published(errand->target);
    shown = shown ? shown : &unknown;
    jp_thread *thread = errand->thread;
    thread->id = errand->target->id;
    thread->stack = standstill->stack;
    thread->guest = shown->guest;
    thread->duty = shown->duty;
    thread->is_left_out = shown->is_left_out;
    errand->look(standstill, errand->context);
}

void jp_subject_inspect(const jp_target *target, jp_thread *thread,
                        void (*look)(const jp_suspended_state *, void *), void *context) {
    /* A thread's first use of a thread-local may allocate, so that has to come now. */
    jp_hooks_prepare_thread();
    suspended = target;
    jp_target_inspect(target, introduce, &(errand){target, thread, look, context});
    suspended = NULL;
}

const void *jp_subject_read(jp_local local) {
    if (suspended)
        return jp_local_of(suspended, local);
    jp_target self = jp_target_self();
    return jp_local_of(&self, local);
}

static void forget_parent(void) {
    jp_thread_current()->id = jp_os_thread_id();
}

JP_CALL_ON_FORK(forget_parent);
