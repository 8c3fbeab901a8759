/* jitprof_verify, from a program with no Python in it. */
#include <setjmp.h>
#include <signal.h>
#include <string.h>

#include "include/jitprof.h"
#include "require.h"

void call_back(void (*callback)(void));
__asm__(".text\n"
        "call_back: sub $8, %rsp\n"
        "    call *%rdi\n"
        "    add $8, %rsp\n"
        "    ret\n");

static sigjmp_buf landing;

static void do_nothing(void) {
}

static void jump(void) {
    siglongjmp(landing, 1);
}

static void jump_from_handler(int signal) {
    siglongjmp(landing, signal);
}

static void raise_signal(void) {
    raise(SIGUSR1);
}

static void call(void *callback) {
    call_back(callback);
}

static void call_land_and_call_again(void *callback) {
    if (!sigsetjmp(landing, 1))
        call_back(callback);
    call_back(do_nothing);
}

static jitprof_region *register_with_body_offset(int32_t offset) {
    jitprof_rule rules[] = {{.code_offset = 0, .stack_offset = 8},
                            {.code_offset = 4, .stack_offset = offset},
                            {.code_offset = 10, .stack_offset = 8}};
    return jitprof_register_code(&(jitprof_code){
        .address = call_back, .size = 11, .name = "call_back", .rules = rules, .rule_count = 3});
}

static void test_a_wrong_rule_is_described(void) {
    jitprof_region *region = register_with_body_offset(24);
    jitprof_verdict verdict;
    REQUIRE(jitprof_verify(region, call, do_nothing, &verdict) == -1);
    REQUIRE(verdict.finding == JITPROF_STACK_OFFSET_WRONG && verdict.right.code_offset == 4);
    REQUIRE(verdict.registered.stack_offset == 24 && verdict.right.stack_offset == 16);
    REQUIRE(strstr(jitprof_error(), "code offset 4"));
    jitprof_close_code(region);
}

static void test_a_longjmp_inside_the_call_is_followed(jitprof_region *region) {
    REQUIRE(jitprof_verify(region, call_land_and_call_again, jump, NULL) == 0);
}

static void test_a_jump_out_of_a_handler_is_never_taken_for_success(jitprof_region *region) {
    jitprof_verdict verdict;
    signal(SIGUSR1, jump_from_handler);
    REQUIRE(jitprof_verify(region, call_land_and_call_again, raise_signal, &verdict) == -1);
    REQUIRE(verdict.finding == JITPROF_NOT_FOLLOWED);
}

static void test_the_programs_action_is_put_back(void) {
    REQUIRE(signal(SIGTRAP, SIG_DFL) == SIG_DFL);
}

static void test_a_longjmp_past_verify_ends_the_stepping(jitprof_region *region) {
    if (!sigsetjmp(landing, 1))
        jitprof_verify(region, call, jump, NULL);
    REQUIRE(jitprof_verify(region, call, do_nothing, NULL) == 0);
}

int main(void) {
    test_a_wrong_rule_is_described();
    jitprof_region *region = register_with_body_offset(16);
    REQUIRE(jitprof_verify(NULL, call, NULL, NULL) == -1);
    test_a_longjmp_inside_the_call_is_followed(region);
    test_a_jump_out_of_a_handler_is_never_taken_for_success(region);
    test_the_programs_action_is_put_back();
    test_a_longjmp_past_verify_ends_the_stepping(region);
}
