/* The unwinder on stacks built by hand. The "code" is data: only its calls have to look right. */
#include <string.h>

#include "registry/registry.h"
#include "require.h"
#include "unwind/unwind.h"

enum { FUNCTION_SIZE = 32, AFTER_CALL = 13, STACK_WORDS = 64 };

static uint8_t code[4][FUNCTION_SIZE];
static uintptr_t stack[STACK_WORDS];
static jp_region *regions[JP_COUNT(code)];
static jp_step steps[8];

static bool only_code_is_readable(uintptr_t address) {
    return address >= ((uintptr_t)code & -(uintptr_t)JP_PAGE) &&
           address < (uintptr_t)code + sizeof code;
}

static void define(int function, jp_rule rule) {
    if (regions[function])
        jp_registry_remove(regions[function]);
    code[function][AFTER_CALL - 5] = 0xe8;
    jp_region *region = regions[function] = jp_region_new(0);
    region->start = (uintptr_t)code[function];
    region->end = region->start + FUNCTION_SIZE;
    region->lifetime = JP_REGISTERED;
    region->table.rows = malloc(sizeof(jp_row));
    region->table.rows[0] = (jp_row){0, rule};
    region->table.count = 1;
    REQUIRE(jp_registry_replace(NULL, region) == 0);
}

static jp_rule offset(int base, int stack_offset, int saved_fp) {
    return (jp_rule){
        .kind = JP_RULE_OFFSET, .base = base, .stack_offset = stack_offset, .saved_fp = saved_fp};
}

static uintptr_t return_to(int function) {
    return (uintptr_t)&code[function][AFTER_CALL];
}

/* Walks from the first instruction of function 0, with sp at stack[0]. */
static jp_walk walk_with(unsigned other_register, const uintptr_t *its_value) {
    static jp_unwinder unwinder;
    jp_registers registers = {0};
    jp_registers_set(&registers, JP_IP, (uintptr_t)code[0]);
    jp_registers_set(&registers, JP_SP, (uintptr_t)stack);
    jp_registers_set(&registers, other_register, (uintptr_t)its_value);
    jp_stack own = {(uintptr_t)stack, (uintptr_t)(stack + STACK_WORDS), 0};
    jp_memory memory = {.own = &own, .probe = only_code_is_readable};
    jp_walk walk = {.steps = steps, .capacity = JP_COUNT(steps)};
    jp_unwind(&unwinder, &registers, &memory, &walk);
    return walk;
}

static void expect(jp_walk walk, size_t count, enum jp_gap end) {
    REQUIRE(walk.count == count);
    REQUIRE(walk.end == end);
}

/* Function 0 is called by 1, which is called by the root, 2. */
static void build_two_calls(void) {
    memset(stack, 0, sizeof stack);
    define(0, offset(JP_SP, 24, JP_FP_UNCHANGED));
    define(1, offset(JP_SP, 16, JP_FP_UNCHANGED));
    define(2, (jp_rule){.kind = JP_RULE_ROOT});
    stack[2] = return_to(1);
    stack[4] = return_to(2);
}

static void test_offsets_lead_to_the_root(void) {
    build_two_calls();
    expect(walk_with(JP_FP, NULL), 3, JP_GAP_NONE);
    REQUIRE(steps[0].address == (uintptr_t)code[0] && steps[0].region == regions[0]);
    REQUIRE(steps[1].address == return_to(1) - 1 && steps[1].sp == (uintptr_t)&stack[3]);
    REQUIRE(steps[2].region == regions[2] && steps[2].sp == (uintptr_t)&stack[5]);
}

static void test_a_saved_frame_pointer_serves_a_caller_further_up(void) {
    build_two_calls();
    define(0, offset(JP_SP, 24, 16));
    define(1, offset(JP_FP, 16, 16));
    stack[1] = (uintptr_t)&stack[20];
    stack[21] = return_to(2);
    expect(walk_with(JP_FP, (uintptr_t *)0xbad0), 3, JP_GAP_NONE);
    REQUIRE(steps[2].sp == (uintptr_t)&stack[22]);

    define(0, offset(JP_SP, 24, JP_FP_LOST));
    expect(walk_with(JP_FP, &stack[20]), 2, JP_GAP_BAD_STACK);
}

static void test_a_leaf_may_keep_its_frame_in_any_register(void) {
    build_two_calls();
    define(0, offset(JP_RBX, 8, JP_FP_UNCHANGED));
    expect(walk_with(JP_RBX, &stack[2]), 3, JP_GAP_NONE);
    expect(walk_with(JP_R12, &stack[2]), 1, JP_GAP_BAD_STACK);
}

static void test_each_failure_has_its_reason(void) {
    build_two_calls();
    stack[2] = return_to(3);
    expect(walk_with(JP_FP, NULL), 1, JP_GAP_UNKNOWN_CODE);
    stack[2] = return_to(1) + 9; /* no call ends there */
    expect(walk_with(JP_FP, NULL), 1, JP_GAP_BAD_STACK);

    build_two_calls();
    define(1, (jp_rule){.kind = JP_RULE_NONE});
    expect(walk_with(JP_FP, NULL), 2, JP_GAP_NO_RULE);
    define(1, offset(JP_SP, 8 * STACK_WORDS, JP_FP_UNCHANGED));
    expect(walk_with(JP_FP, NULL), 2, JP_GAP_BAD_STACK);
    define(1, offset(JP_FP, 8, JP_FP_UNCHANGED)); /* a frame pointer that points downwards */
    expect(walk_with(JP_FP, &stack[2]), 2, JP_GAP_BAD_STACK);

    define(1, offset(JP_SP, 8, JP_FP_UNCHANGED));
    for (int word = 2; word < STACK_WORDS; word++)
        stack[word] = return_to(1);
    expect(walk_with(JP_FP, NULL), JP_COUNT(steps) - 1, JP_GAP_TOO_DEEP);
}

static void test_the_cache_forgets_a_closed_region(void) {
    build_two_calls();
    expect(walk_with(JP_FP, NULL), 3, JP_GAP_NONE);
    jp_registry_remove(regions[1]);
    regions[1] = NULL;
    expect(walk_with(JP_FP, NULL), 1, JP_GAP_UNKNOWN_CODE);
}

int main(void) {
    test_offsets_lead_to_the_root();
    test_a_saved_frame_pointer_serves_a_caller_further_up();
    test_a_leaf_may_keep_its_frame_in_any_register();
    test_each_failure_has_its_reason();
    test_the_cache_forgets_a_closed_region();
}
