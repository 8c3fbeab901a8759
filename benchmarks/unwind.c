/* Walks one stack of 50 distinct functions with jitprof and with libunwind, in turns.
 * Prints a line for each round: the ns per frame of jitprof, unw_backtrace and unw_step. */
#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "arch/x86_64/context_linux.h"
#include "os/os.h"
#include "registry/registry.h"
#include "unwind/unwind.h"

enum { ROUNDS = 41, DEEPEST = 128 };

static size_t with_jitprof(void) {
    static jp_unwinder unwinder;
    static jp_step steps[DEEPEST];
    static jp_stack stack;
    extern void *__libc_stack_end;
    if (!stack.high)
        stack.low = stack.high = (uintptr_t)__libc_stack_end;

    ucontext_t context;
    jp_registers registers;
    unw_getcontext(&context); /* as libunwind must; a handler is given its context */
    jp_context_read(&context, &registers);
    jp_memory memory = {.own = &stack, .probe = jp_os_is_readable};
    jp_walk walk = {.steps = steps, .capacity = DEEPEST};
    unsigned ticket = jp_registry_enter();
    jp_unwind(&unwinder, &registers, &memory, &walk);
    jp_registry_leave(ticket);
    return walk.end == JP_GAP_NONE ? walk.count : 0;
}

static size_t with_backtrace(void) {
    void *addresses[DEEPEST];
    return (size_t)unw_backtrace(addresses, DEEPEST);
}

static size_t with_step(void) {
    unw_context_t context;
    unw_cursor_t cursor;
    unw_getcontext(&context);
    unw_init_local(&cursor, &context);
    size_t count = 1;
    while (unw_step(&cursor) > 0)
        count++;
    return count;
}

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

JP_NOINLINE static double ns_per_frame(size_t (*volatile walk)(void), int walks) {
    static size_t depth;
    double began = now_ns();
    for (int i = 0; i < walks; i++) {
        size_t count = walk();
        if (count < 50 || (depth && count != depth)) {
            fprintf(stderr, "the walks disagree: %zu frames against %zu\n", count, depth);
            exit(1);
        }
        depth = count;
    }
    return (now_ns() - began) / walks / (double)depth;
}

JP_NOINLINE static void measure(void) {
    for (int round = 0; round < ROUNDS; round++) {
        printf("%f ", ns_per_frame(with_jitprof, 20000));
        printf("%f ", ns_per_frame(with_backtrace, 20000));
        printf("%f\n", ns_per_frame(with_step, 200));
    }
}

/* Each has a frame of its own size, so that no two are merged. */
#define FUNCTION(name, callee, size)                                                               \
    JP_NOINLINE static void name(void) {                                                           \
        volatile char frame[size];                                                                 \
        frame[0] = 0;                                                                              \
        callee();                                                                                  \
        frame[1] = frame[0];                                                                       \
    }
#define FIVE(name, callee, size)                                                                   \
    FUNCTION(name##_1, callee, size + 8)                                                           \
    FUNCTION(name##_2, name##_1, size + 16)                                                        \
    FUNCTION(name##_3, name##_2, size + 24)                                                        \
    FUNCTION(name##_4, name##_3, size + 32) FUNCTION(name, name##_4, size + 40)
#define TWENTY_FIVE(name, callee, size)                                                            \
    FIVE(name##_a, callee, size)                                                                   \
    FIVE(name##_b, name##_a, size + 40)                                                            \
    FIVE(name##_c, name##_b, size + 80)                                                            \
    FIVE(name##_d, name##_c, size + 120) FIVE(name, name##_d, size + 160)

TWENTY_FIVE(inner, measure, 0)
TWENTY_FIVE(outer, inner, 200)

int main(void) {
    jp_libraries_refresh();
    outer();
}
