/* Spends its time in prologues, epilogues and stubs, under a signal handler on a stack of its own.
 * It prints each distinct stack: its samples, whether it is complete, and its functions. */
#include <jitprof.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#include "require.h"

#define FUNCTION __attribute__((noipa))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

FUNCTION long leaf(long n) {
    return n + 1;
}

FUNCTION long leaf_with_frame(long n) {
    volatile long room[8];
    return room[n & 7] = n;
}

FUNCTION long tail_caller(long n) {
    return leaf(leaf_with_frame(n));
}

FUNCTION long shrink_wrapped(long n, const char *text) {
    return n & 1 ? n : tail_caller(n) + (long)strlen(text);
}

FUNCTION long large(long n) {
    char room[6000];
    room[0] = 0;
    return shrink_wrapped(n, room) + 1;
}

FUNCTION long dynamic(long n) {
    char room[16 + (n & 63)];
    KEEP(room);
    return large(n) + 1;
}

FUNCTION void handler(int signal) {
    for (long n = signal; n < CALLS; n++)
        KEEP(dynamic(n));
}

FUNCTION void interrupted(void) {
    KEEP(raise(SIGUSR1));
}

static void print(const jitprof_stack *stack, void *data) {
    (void)data;
    printf("%lu %d", (unsigned long)stack->samples, stack->complete);
    for (size_t i = 0; i < stack->frame_count; i++)
        printf(" %s", stack->frames[i].name);
    printf("\n");
}

int main(void) {
    static char other_stack[1 << 18];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    REQUIRE(jitprof_start(&(jitprof_options){.path = "out.jitprof", .polled = 1}) == 0);
    for (uint64_t samples = 0; samples < 300; samples += jitprof_poll(print, NULL))
        interrupted();
    REQUIRE(jitprof_stop() == 0);
}
