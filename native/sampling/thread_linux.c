/* On Linux a thread samples itself, so what the sampler remembers of it is a thread-local. */
#include <pthread.h>
#include <unistd.h>

#include "os/fork.h"
#include "os/os.h"
#include "sampling/sampler.h"

static JP_THREAD_LOCAL jp_thread self;

extern void *__libc_stack_end;

/* glibc puts a thread's descriptor at the top of its stack. The main thread's lies elsewhere. */
jp_thread *jp_thread_current(void) {
    if (self.id)
        return &self;
    uint32_t id = jp_os_thread_id();
    if (!self.stack.high) {
        bool is_main = id == (uint32_t)getpid();
        uintptr_t top = is_main ? (uintptr_t)__libc_stack_end : (uintptr_t)pthread_self();
        self.stack = (jp_stack){.low = top, .high = top};
    }
    self.guest = jp_guest_this_thread();
    self.task = &jp_current_task;
    atomic_signal_fence(memory_order_release); /* a handler that sees the id sees the rest */
    self.id = id;
    return &self;
}

/* In the child, whichever thread has forked would pass for the main one. */
static void find_stack_before_fork(void) {
    jp_thread_current();
}

JP_AT_LOAD(prepare_threads_for_forks) {
    pthread_atfork(find_stack_before_fork, NULL, NULL);
}

static void keep_only_stack(void) {
    self = (jp_thread){.stack = self.stack};
}

JP_CALL_ON_FORK(keep_only_stack);
