/* Prints a line of names, and then a line a round of nanoseconds a call, for calls.py. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "include/jitprof.h"

enum { ROUNDS = 101, CALLS = 1000000, FUNCTION_ID = 1 };

#define SIX(x) x, x, x, x, x, x
#define EIGHT(x) SIX(x), x, x

/* Every case calls this through a pointer; it ignores whatever follows the first argument. */
static long target(long value) {
    return value + 1;
}

/* Each loop starts a cache line, so that its speed does not depend on the code before it. */
#define LOOP(name, parameters, body)                                                               \
    __attribute__((noipa, aligned(64))) static void name(void *address) {                          \
        long(*function) parameters = address;                                                      \
        for (long i = 0; i < CALLS; i++) {                                                         \
            body;                                                                                  \
        }                                                                                          \
    }

/* Generated code has their addresses, and does not go through the PLT. */
static void (*volatile push)(uint64_t) = jitprof_push;
static void (*volatile pop)(void) = jitprof_pop;

LOOP(in_registers, (long), function(i))
LOOP(eight_words, (SIX(long), EIGHT(long)), function(SIX(i), EIGHT(i)))
LOOP(sixteen_words, (SIX(long), EIGHT(long), EIGHT(long)), function(SIX(i), EIGHT(i), EIGHT(i)))
LOOP(with_macros, (long), (void)function; jitprof_push(FUNCTION_ID); jitprof_pop())
LOOP(with_functions, (long), (void)function; push(FUNCTION_ID); pop())

static void *trampoline(const void *to, size_t stack_words) {
    void *address = jitprof_make_trampoline(FUNCTION_ID, to, stack_words * sizeof(long), 0);
    if (!address) {
        fprintf(stderr, "%s\n", jitprof_error());
        exit(1);
    }
    return address;
}

static double thread_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void) {
    const struct {
        const char *name;
        void (*loop)(void *address);
        void *address;
    } cases[] = {
        {"direct call", in_registers, target},
        {"direct call, 8 stack words", eight_words, target},
        {"direct call, 16 stack words", sixteen_words, target},
        {"trampoline", in_registers, trampoline(target, 0)},
        {"trampoline, 8 stack words", eight_words, trampoline(target, 8)},
        {"trampoline, 16 stack words", sixteen_words, trampoline(target, 16)},
        /* Jumps between a program and its libraries are long, and cost more on some processors. */
        {"direct call, to a library", in_registers, labs},
        {"trampoline, to a library", in_registers, trampoline(labs, 0)},
        {"push and pop, macros", with_macros, NULL},
        {"push and pop, functions", with_functions, NULL},
    };
    const size_t count = sizeof cases / sizeof *cases;
    for (size_t i = 0; i < count; i++)
        printf("%s%c", cases[i].name, i + 1 < count ? '\t' : '\n');
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++) {
            double start = thread_ns();
            cases[i].loop(cases[i].address);
            printf("%f%c", (thread_ns() - start) / CALLS, i + 1 < count ? '\t' : '\n');
        }
    }
}
