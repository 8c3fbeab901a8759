/* Single-steps the awkward corners of libc: lazy binding, the vDSO, callbacks, signal frames. */
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "os/os.h"
#include "registry/registry.h"
#include "require.h"
#include "stepper.c"

static int compare(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* An aligned local beside a variable one makes GCC describe the frame with expressions. */
JP_NOINLINE static long realigned(int size, long a, long b, long c, long d, long e, long f) {
    _Alignas(64) volatile char aligned[64];
    volatile char sized[size];
    aligned[0] = sized[0] = 1;
    return strtol("12", NULL, 10) + aligned[0] + sized[0] + a + b + c + d + e + f;
}

static void test_the_walk_is_right_after_every_instruction(void) {
    char text[64], *words[] = {"pear", "apple", "fig", "quince"};
    volatile int size = 40;
    struct timespec now;
    stepper_start(0);
    qsort(words, JP_COUNT(words), sizeof *words, compare);
    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(text, sizeof text, "%s %g %ld", words[0], 1.5,
             realigned(size, size, 0, 0, 0, 0, size));
    stepper_stop();
    REQUIRE(strcmp(text, "apple 1.5 94") == 0);
    REQUIRE(stepper_result.steps > 2000);
    REQUIRE(stepper_result.wrong == 0);
    REQUIRE(stepper_result.incomplete + stepper_result.unregistered == 0);
}

static uintptr_t interrupted_at;
static volatile bool found_interrupted;
static volatile enum jp_gap nested_end;

/* Walks from inside another signal's handler, which has a stack of its own. */
static void walk_from_here(int signal, siginfo_t *info, void *context) {
    static jp_unwinder unwinder;
    static jp_step steps[64];
    (void)signal, (void)info;
    jp_registers registers;
    jp_context_read(context, &registers);
    jp_memory memory = {.own = &thread.stack, .probe = jp_os_is_readable};
    jp_walk walk = {.steps = steps, .capacity = JP_COUNT(steps)};
    jp_unwind(&unwinder, &registers, &memory, &walk);
    nested_end = walk.end;
    for (size_t i = 0; i < walk.count; i++)
        found_interrupted |= steps[i].address == interrupted_at; /* exact, not one byte back */
}

static void raise_another(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    interrupted_at = (uintptr_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    raise(SIGUSR2);
}

static void test_a_walk_passes_through_a_signal_frame(void) {
    static char other_stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    struct sigaction action = {.sa_sigaction = raise_another, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    action.sa_sigaction = walk_from_here;
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR1);
    REQUIRE(nested_end == JP_GAP_NONE && found_interrupted);
}

int main(void) {
    jp_libraries_refresh();
    test_the_walk_is_right_after_every_instruction();
    test_a_walk_passes_through_a_signal_frame();
}
