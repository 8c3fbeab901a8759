/* Call-frame information: entries written by hand, and then the same entries damaged at random. */
#include <string.h>

#include "os/os.h"
#include "require.h"
#include "tables/cfi/cfi.h"

#define BYTES(text) text, sizeof text - 1

/* The usual x86-64 CIE: "zR", 32-bit relative addresses, CFA = rsp + 8, return address below it. */
static const uint8_t CIE[] = {20, 0,    0,  0, 0,    0,    0, 0, 1,    'z', 'R', 0,
                              1,  0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1,   0,   0};
enum { FDE_HEADER = 17, FUNCTION_SIZE = 200 };

static jp_cfi_scratch scratch;
static uint8_t entry[256];
static jp_stack no_stack;

static jp_fde parse(const char *instructions, size_t size) {
    memset(entry, 0, sizeof entry);
    entry[0] = (uint8_t)(FDE_HEADER - 4 + size);
    entry[12] = FUNCTION_SIZE;
    memcpy(entry + FDE_HEADER, instructions, size);
    jp_fde fde;
    REQUIRE(jp_cfi_parse((jp_cursor){CIE, CIE + sizeof CIE, false},
                         (jp_cursor){entry, entry + sizeof entry, false}, &fde));
    REQUIRE(fde.end - fde.start == FUNCTION_SIZE);
    fde.start = 0;
    return fde;
}

static bool has_rule(const jp_fde *fde, uintptr_t address, int base, int offset, int saved_fp) {
    jp_rule rule = jp_cfi_simplify(fde, jp_cfi_run(fde, address, &scratch));
    return rule.kind == JP_RULE_OFFSET && rule.base == base && rule.stack_offset == offset &&
           rule.saved_fp == saved_fp;
}

static void test_remembered_state_comes_back_after_an_epilogue(void) {
    jp_fde fde = parse(BYTES("\x41\x0e\x10\x86\x02"     /* 1: pushed rbp */
                             "\x43\x0d\x06"             /* 4: mov rbp, rsp */
                             "\x50\x0a\x0c\x07\x08\xc6" /* 20: remember; rbp popped */
                             "\x41\x0b"));              /* 21: restore */
    REQUIRE(has_rule(&fde, 0, JP_SP, 8, JP_FP_UNCHANGED));
    REQUIRE(has_rule(&fde, 3, JP_SP, 16, 16));
    REQUIRE(has_rule(&fde, 19, JP_FP, 16, 16));
    REQUIRE(has_rule(&fde, 20, JP_SP, 8, JP_FP_UNCHANGED));
    REQUIRE(has_rule(&fde, 21, JP_FP, 16, 16));
}

static void test_an_undefined_return_address_is_the_root(void) {
    jp_fde fde = parse(BYTES("\x07\x10"));
    REQUIRE(jp_cfi_simplify(&fde, jp_cfi_run(&fde, 0, &scratch)).kind == JP_RULE_ROOT);
}

/* CFA = rsp + 8 + ((rip & 15) >= 11 ? 8 : 0) */
#define PLT "\x0f\x0b\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22"

static void test_a_plt_entry_has_pushed_a_word_from_its_eleventh_byte(void) {
    jp_fde fde = parse(BYTES(PLT));
    uintptr_t stack[] = {0x1111, 0x2222};
    for (uintptr_t ip = 32; ip < 48; ip++) {
        jp_memory memory = {.own = &no_stack, .probe = jp_os_is_readable};
        jp_registers callee = {0}, caller;
        jp_registers_set(&callee, JP_IP, ip);
        jp_registers_set(&callee, JP_SP, (uintptr_t)stack);
        const jp_cfi_row *row = jp_cfi_run(&fde, ip, &scratch);
        REQUIRE(jp_cfi_simplify(&fde, row).kind == JP_RULE_COMPLEX);
        REQUIRE(jp_cfi_step(&fde, row, &callee, &memory, &caller));
        REQUIRE(caller.value[JP_IP] == stack[ip >= 43]);
    }
}

static void test_nonsense_is_refused(void) {
    jp_fde fde = parse(BYTES("\x0b"));
    REQUIRE(!jp_cfi_run(&fde, 0, &scratch));
    fde = parse(BYTES("\x0a\x0a\x0a\x0a\x0a\x0a\x0a\x0a\x0a"));
    REQUIRE(!jp_cfi_run(&fde, 0, &scratch));

    const uint8_t endless[] = {0x2f, 0xfd, 0xff}, null_read[] = {0x30, 0x06};
    jp_memory memory = {.own = &no_stack, .probe = jp_os_is_readable};
    jp_registers none = {0};
    uintptr_t result;
    REQUIRE(!jp_cfi_evaluate((jp_cursor){endless, endless + 3, 0}, NULL, &none, &memory, &result));
    REQUIRE(!jp_cfi_evaluate((jp_cursor){null_read, null_read + 2, 0}, 0, &none, &memory, &result));
}

/* In a block of its exact size, so that ASan sees any stray read. */
static uint8_t *damaged(const uint8_t *bytes, size_t size) {
    uint8_t *copy = memcpy(malloc(size), bytes, size);
    for (int changes = rand() % 3; changes > 0; changes--)
        copy[(size_t)rand() % size] = (uint8_t)rand();
    return copy;
}

static void test_damaged_entries_are_read_within_their_bounds(void) {
    parse(BYTES("\x41\x0e\x10\x86\x02\x0a\x10\x03\x02\x76\x78\x09\x0c\x01\x42\x0b" PLT));
    int stepped = 0, refused = 0;
    uintptr_t stack[8] = {0};
    for (int round = 0; round < 200000; round++) {
        size_t size = entry[0] + 4u;
        uint8_t *cie = damaged(CIE, sizeof CIE), *bytes = damaged(entry, size);
        jp_memory memory = {.own = &no_stack, .probe = jp_os_is_readable};
        jp_registers callee = {0}, caller;
        for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
            jp_registers_set(&callee, number, (uintptr_t)&stack[4]);
        jp_fde fde;
        const jp_cfi_row *row;
        if (jp_cfi_parse((jp_cursor){cie, cie + sizeof CIE, false},
                         (jp_cursor){bytes, bytes + size, false}, &fde) &&
            (row = jp_cfi_run(&fde, fde.start + (unsigned)rand() % 8, &scratch))) {
            jp_cfi_simplify(&fde, row);
            stepped += jp_cfi_step(&fde, row, &callee, &memory, &caller);
        } else {
            refused++;
        }
        free(cie);
        free(bytes);
    }
    REQUIRE(stepped > 1000 && refused > 1000);
}

int main(void) {
    test_remembered_state_comes_back_after_an_epilogue();
    test_an_undefined_return_address_is_the_root();
    test_a_plt_entry_has_pushed_a_word_from_its_eleventh_byte();
    test_nonsense_is_refused();
    test_damaged_entries_are_read_within_their_bounds();
}
