/* Feeds the analyses random code, in blocks of its exact size so that ASan sees any stray read. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arch/frame_pointer.h"
#include "arch/machine_code.h"
#include "require.h"

enum { LONGEST_CODE = 300 };

static uint32_t random_below(uint32_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % limit;
}

#ifdef JP_ON_AARCH64

enum { ROUNDS = 3000 };

/* Plain random words seldom get far, so these are mixed in, with the bits of the second random. */
static const uint32_t INSTRUCTIONS[][2] = {
    {0xa9bf7bfd},             /* stp x29, x30, [sp, #-16]! */
    {0xa8c17bfd},             /* ldp x29, x30, [sp], #16 */
    {0xf90003fc, 0x00401c03}, /* str or ldr x28 and up, [sp, n] */
    {0x910003fd},             /* mov x29, sp */
    {0x910003bf},             /* mov sp, x29 */
    {0x910003ff, 0x4041c000}, /* add or sub sp, sp, n */
    {0xd2800009, 0x203fffe0}, /* movz or movk x9, n */
    {0xcb2963ff, 0x00001c00}, /* sub sp, sp, x9, lsl n */
    {0xeb2963ff},             /* cmp sp, x9 */
    {0x54000001, 0x000001e0}, /* b.ne ahead */
    {0x54fffe01, 0x000001e0}, /* b.ne back */
    {0x14000000, 0x8000000f}, /* b or bl */
    {0xd61f0000, 0x00200220}, /* br or blr */
    {0xd503201f},             /* nop */
    {0xd65f03c0},             /* ret */
};

static void fill_randomly(uint8_t *code, size_t size) {
    uint32_t noise = random_below(4) == 0 ? 100 : random_below(10);
    for (size_t i = 0; i < size; i += 4) {
        const uint32_t *chosen = INSTRUCTIONS[random_below(JP_COUNT(INSTRUCTIONS))];
        uint32_t word = random_below(1 << 16) << 16 | random_below(1 << 16);
        if (random_below(100) >= noise)
            word = chosen[0] | (word & chosen[1]);
        memcpy(code + i, &word, size - i < 4 ? size - i : 4);
    }
}

#else

enum { ROUNDS = 20000 };

/* Plain random bytes seldom get far, so these are mixed in. A `?` stands for a random byte. */
static const char *const FRAGMENTS[] = {
    "\x55",              /* push rbp */
    "\x5d",              /* pop rbp */
    "\x50",              /* push rax */
    "\x48\x89\xe5",      /* mov rbp, rsp */
    "\x48\x89\x6c\x24?", /* mov [rsp + n], rbp */
    "\x48\x8b\x6c\x24?", /* mov rbp, [rsp + n] */
    "\x48\x83\xec?",     /* sub rsp, n */
    "\x48\x81\xc4????",  /* add rsp, n */
    "\x48\x83\xe4\xe0",  /* and rsp, -32 */
    "\xb8????",          /* mov eax, n */
    "\x48\x29\xc4",      /* sub rsp, rax */
    "\x4c\x39\xdc",      /* cmp rsp, r11 */
    "\x75?",             /* jne */
    "\xeb?",             /* jmp */
    "\xff\xd0",          /* call rax */
    "\xff\xe0",          /* jmp rax */
    "\xff\x25????",      /* jmp [rip + n] */
    "\x90",              /* nop */
    "\xc9",              /* leave */
    "\xc3",              /* ret */
};

static void fill_randomly(uint8_t *code, size_t size) {
    uint32_t noise = random_below(4) == 0 ? 100 : random_below(10);
    for (size_t i = 0; i < size;) {
        const char *fragment = FRAGMENTS[random_below(sizeof FRAGMENTS / sizeof *FRAGMENTS)];
        if (random_below(100) < noise)
            fragment = "?";
        for (; *fragment && i < size; fragment++)
            code[i++] = *fragment == '?' ? (uint8_t)random_below(256) : (uint8_t)*fragment;
    }
}

#endif

static void check_rule(jp_rule rule) {
    REQUIRE(rule.kind == JP_RULE_NONE || rule.kind == JP_RULE_OFFSET);
    REQUIRE(rule.base < JP_IP);
    REQUIRE(rule.saved_fp == JP_FP_LOST || rule.saved_fp == JP_FP_UNCHANGED ||
            rule.saved_fp > JP_RETURN_ADDRESS_DEPTH);
    REQUIRE(rule.saved_lr == 0 || rule.saved_lr >= 8);
}

static void rows_are_sorted_and_inside_the_code(const uint8_t *code, size_t size, int32_t body) {
    jp_row *rows;
    size_t count = jp_code_derive_rows(code, size, body, &rows);
    REQUIRE(count > 0 && rows[0].code_offset == 0 && rows[count - 1].code_offset < size);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(i == 0 || rows[i - 1].code_offset < rows[i].code_offset);
        check_rule(rows[i].rule);
    }
    free(rows);
}

JP_MAYBE_UNUSED static void frame_pointers_give_sound_rules(const uint8_t *code, size_t size) {
    jp_row *rows;
    size_t count = jp_frame_pointer_rows(code, size, &rows);
    for (size_t i = 0; i < count; i++)
        check_rule(rows[i].rule);
    free(rows);
}

static void looking_ahead_ignores_what_scratch_held(const uint8_t *code, size_t size,
                                                    size_t offset) {
    static _Alignas(16) uint8_t scratch[JP_LOOK_AHEAD_SCRATCH_BYTES];
    jp_rule first = jp_code_look_ahead(code, size, offset, scratch);
    memset(scratch, (int)random_below(256), sizeof scratch);
    jp_rule second = jp_code_look_ahead(code, size, offset, scratch);
    check_rule(first);
    REQUIRE(memcmp(&first, &second, sizeof first) == 0);
}

static void a_call_is_still_found_when_more_bytes_are_shown(const uint8_t *code, size_t size) {
    for (size_t count = 0; count < size && count < JP_LONGEST_CALL; count++)
        REQUIRE(jp_code_ends_in_call(code + size, count) <=
                jp_code_ends_in_call(code + size, count + 1));
}

int main(void) {
    static const int32_t BODY_OFFSETS[] = {8, 24, 4096, -8, INT32_MAX, INT32_MIN};
    for (size_t round = 0; round < ROUNDS; round++) {
        uint32_t size = 1 + random_below(LONGEST_CODE);
        uint8_t *code = malloc(size);
        REQUIRE(code);
        fill_randomly(code, size);
        rows_are_sorted_and_inside_the_code(code, size, 0);
        rows_are_sorted_and_inside_the_code(
            code, size, BODY_OFFSETS[round % (sizeof BODY_OFFSETS / sizeof *BODY_OFFSETS)]);
#ifdef JP_ON_AARCH64
        frame_pointers_give_sound_rules(code, size);
        jp_rule told = {.kind = JP_RULE_OFFSET,
                        .base = round % 3 ? JP_SP : JP_FP,
                        .stack_offset = round % 2 * 16};
        check_rule(jp_code_correct_rule(told, code, size, random_below(size)));
#endif
        looking_ahead_ignores_what_scratch_held(code, size, random_below(size + 2));
        a_call_is_still_found_when_more_bytes_are_shown(code, size);
        free(code);
    }
    return 0;
}
