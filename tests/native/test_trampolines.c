/* Trampolines from C: awkward calls, the walk at every instruction, and the pool's limits. */
#include <setjmp.h>
#include <string.h>

#include "include/jitprof.h"
#include "require.h"
#include "thread.h"
#include "trampolines/pool.h"

#if defined(JP_ON_WINDOWS)
#include "stepper_windows.c"
#elif defined(JP_ON_LINUX) && defined(JP_ON_X86_64)
#include "registry/libraries.h"
#include "stepper.c"
#endif

/* The room of nine longs on the stack, which is at most this. */
enum { NINE_ON_STACK = 5 * sizeof(void *) };

#define THROUGH(target, stack_bytes, alignment)                                                    \
    ((__typeof__(&target))jitprof_make_trampoline(1, target, stack_bytes, alignment))

static long twice(long value) {
    return 2 * value;
}

static long sum_of_nine(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
    REQUIRE((uintptr_t)__builtin_dwarf_cfa() % 16 == 0);
    return a + b + c + d + e + f + g + h + i;
}

#ifdef STEPPER_H
static void test_the_walk_is_right_at_every_instruction_even_once_closed(void) {
    __auto_type in_registers = THROUGH(twice, 0, 0);
    __auto_type on_the_stack = THROUGH(sum_of_nine, NINE_ON_STACK, 0);
    for (int is_closed = 0; is_closed < 2; is_closed++) {
        stepper_start(0);
        long sum = in_registers(on_the_stack(1, 2, 3, 4, 5, 6, 7, 8, 9));
        stepper_stop();
        REQUIRE(sum == 90);
        REQUIRE(jitprof_close_trampoline(in_registers) == -is_closed);
        REQUIRE(jitprof_close_trampoline(on_the_stack) == -is_closed);
    }
    REQUIRE(stepper_result.steps > 80);
    REQUIRE(stepper_result.wrong + stepper_result.incomplete + stepper_result.unregistered == 0);
}
#endif

/* Other ABIs pass these by their address. */
#if defined(JP_ON_X86_64) && !defined(JP_ON_WINDOWS)
#define HAS_WIDE_ARGUMENTS 1
typedef struct {
    _Alignas(64) long first;
    long last[7];
} aligned_block;

static long ends_of(aligned_block block, long double extra) {
    REQUIRE((uintptr_t)__builtin_dwarf_cfa() % 64 == 0);
    return block.first + block.last[6] + (long)extra;
}

static void test_stack_arguments_keep_their_alignment(void) {
    __auto_type entry = THROUGH(ends_of, sizeof(aligned_block) + sizeof(long double), 64);
    REQUIRE(entry((aligned_block){.first = 1, .last[6] = 20}, 300) == 321);
    REQUIRE(jitprof_close_trampoline(entry) == 0);
}

typedef double four_doubles __attribute__((vector_size(32)));

__attribute__((target("avx"))) static four_doubles product(four_doubles left, four_doubles right) {
    return left * right;
}

__attribute__((target("avx"))) static void test_whole_vector_registers_pass_both_ways(void) {
    __auto_type entry = THROUGH(product, 0, 0);
    REQUIRE(entry((four_doubles){1, 2, 3, 4}, (four_doubles){5, 6, 7, 8})[3] == 32);
    REQUIRE(jitprof_close_trampoline(entry) == 0);
}
#endif

static void test_longjmp_passes_through(size_t stack_bytes) {
    static jmp_buf landing;
    __auto_type entry = THROUGH(longjmp, stack_bytes, 0);
    if (setjmp(landing) == 0) {
        entry(landing, 1);
        REQUIRE(!"longjmp returned");
    }
    REQUIRE(jitprof_close_trampoline(entry) == 0);
}

static void test_bad_input_is_refused_with_its_cause(void) {
    REQUIRE(!THROUGH(twice, (size_t)-8, 0) && strstr(jitprof_error(), "bytes of stack arguments"));
    REQUIRE(!THROUGH(twice, 8, 24) && strstr(jitprof_error(), "power of two"));
    REQUIRE(!jitprof_make_trampoline(1, NULL, 0, 0) && strstr(jitprof_error(), "not mapped"));
    char *entry = (char *)THROUGH(twice, 0, 0);
    REQUIRE(jitprof_close_trampoline(entry + 1) == -1 && strstr(jitprof_error(), "no trampoline"));
    REQUIRE(jitprof_close_trampoline(NULL) == -1 && jitprof_close_trampoline(twice) == -1);
    REQUIRE(jitprof_close_trampoline(entry) == 0);
}

static void *make_call_and_close(void *unused) {
    for (long round = 0; round < 2000; round++) {
        __auto_type entry = THROUGH(twice, 0, 0);
        REQUIRE(entry(round) == 2 * round && jitprof_close_trampoline(entry) == 0);
    }
    return unused;
}

static void test_threads_never_share_a_slot(void) {
    test_thread threads[4];
    for (size_t i = 0; i < JP_COUNT(threads); i++)
        threads[i] = start_thread(make_call_and_close, NULL);
    for (size_t i = 0; i < JP_COUNT(threads); i++)
        join_thread(threads[i]);
}

static void test_a_full_pool_refuses_and_then_reuses_the_slot_closed_longest_ago(void) {
    static long (*entries[JP_SLOT_COUNT])(long);
    for (long i = 0; i < JP_SLOT_COUNT; i++)
        REQUIRE((entries[i] = THROUGH(twice, 0, 0)) && entries[i](i) == 2 * i);
    REQUIRE(!THROUGH(twice, 0, 0) && strstr(jitprof_error(), "trampolines are in use"));
    REQUIRE(jitprof_close_trampoline(entries[9]) == 0 && jitprof_close_trampoline(entries[3]) == 0);
    __auto_type reused = THROUGH(sum_of_nine, NINE_ON_STACK, 0);
    REQUIRE((void *)reused == entries[9] && reused(1, 2, 3, 4, 5, 6, 7, 8, 9) == 45);
    REQUIRE(THROUGH(twice, 0, 0) == entries[3]);
}

int main(void) {
    REQUIRE(jitprof_close_trampoline(NULL) == -1); /* before there is any */
#ifdef JP_LIBRARIES_H
    jp_libraries_refresh();
#endif
#ifdef STEPPER_H
    test_the_walk_is_right_at_every_instruction_even_once_closed();
#endif
#ifdef HAS_WIDE_ARGUMENTS
    test_stack_arguments_keep_their_alignment();
    if (__builtin_cpu_supports("avx"))
        test_whole_vector_registers_pass_both_ways();
#endif
    test_longjmp_passes_through(0);
    test_longjmp_passes_through(16);
    test_bad_input_is_refused_with_its_cause();
    test_threads_never_share_a_slot();
    test_a_full_pool_refuses_and_then_reuses_the_slot_closed_longest_ago();
}
