/* Takes samples of the caller's stack as the signal handler does, or walks it with libunwind. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <time.h>
#include <unistd.h>

#include "arch/x86_64/context_linux.h"
#include "sampling/sampler.h"

static int take_sample(void) {
    static jp_thread thread;
    extern void *__libc_stack_end;
    if (!thread.id) {
        thread.id = (uint32_t)gettid();
        thread.stack.low = thread.stack.high = (uintptr_t)__libc_stack_end;
    }
    ucontext_t context;
    jp_registers registers;
    unw_getcontext(&context); /* as libunwind must; a handler is given its context */
    jp_context_read(&context, &registers);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    thread.throttled_until = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec - 1;
    jp_sampler_take(&thread, &registers, 1);
    return 1;
}

static int backtrace_once(void) {
    void *addresses[1024];
    return unw_backtrace(addresses, 1024);
}

/* The ns that each of `count` takes. A recording must be running, with room for that many. */
double time_walks(bool is_sample, int count) {
    int (*volatile walk)(void) = is_sample ? take_sample : backtrace_once;
    struct timespec began, ended;
    walk();
    clock_gettime(CLOCK_MONOTONIC, &began);
    for (int i = 0; i < count; i++)
        walk();
    clock_gettime(CLOCK_MONOTONIC, &ended);
    return ((double)(ended.tv_sec - began.tv_sec) * 1e9 + (double)(ended.tv_nsec - began.tv_nsec)) /
           count;
}
