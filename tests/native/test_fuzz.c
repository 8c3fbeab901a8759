/* Feeds the parsers of call-frame information, and the analyses of machine code, with damaged
 * copies of this program's own tables and code. With -DWITH_LIBFUZZER it is a libFuzzer target. */
#include <link.h>
#include <string.h>

#include "arch/frame_pointer.h"
#include "arch/machine_code.h"
#include "base/bytes.h"
#include "os/os.h"
#include "require.h"
#include "tables/cfi/cfi.h"

/* An input's first byte chooses one of these, and its second is a parameter. */
enum target { ENTRIES, TABLES, EXPRESSION, CODE, TARGET_COUNT };
enum { PREFIX = 2, ROUNDS = 12000 };

static size_t accepted[TARGET_COUNT];

static _Alignas(JP_PAGE) uintptr_t stack[64]; /* so that it lies in one page */
static jp_stack no_stack;

static jp_registers registers_on_stack(void) {
    jp_registers registers = {0};
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
        jp_registers_set(&registers, number, (uintptr_t)&stack[JP_COUNT(stack) / 2]);
    return registers;
}

/* Only the stack above is readable, so that a run does not depend on the address layout. */
static bool is_stack(uintptr_t page) {
    return page / JP_PAGE == (uintptr_t)stack / JP_PAGE;
}

static bool steps(const jp_fde *fde, uintptr_t address) {
    static jp_cfi_scratch scratch;
    const jp_cfi_row *row = jp_cfi_run(fde, address, &scratch);
    if (!row)
        return false;
    jp_rule rule = jp_cfi_simplify(fde, row);
    REQUIRE(rule.kind != JP_RULE_OFFSET || rule.stack_offset > 0);
    jp_memory memory = {.own = &no_stack, .probe = is_stack};
    jp_registers callee = registers_on_stack(), caller;
    return jp_cfi_step(fde, row, &callee, &memory, &caller);
}

static bool read_entries(jp_cursor data, uint8_t offset) {
    jp_buffer fdes = {0};
    bool is_good = jp_cfi_adopt(data, JP_PAGE, JP_PAGE, &fdes);
    for (size_t i = 0; is_good && i < fdes.size / sizeof(jp_fde); i++)
        steps((jp_fde *)fdes.bytes + i, ((jp_fde *)fdes.bytes)[i].start + offset);
    jp_buffer_free(&fdes);
    return is_good;
}

/* An .eh_frame_hdr and then its .eh_frame. The code would lie somewhere below them. */
static bool read_tables(jp_cursor data, uint8_t distance) {
    jp_cfi_tables tables = {data.at, data.at, data.end, data.end};
    jp_cfi_frames_start(&tables);
    bool has_stepped = false;
    for (int power = 0; power < 20; power++) {
        uintptr_t address = (uintptr_t)data.at - ((256u + distance) << power >> 8);
        jp_fde fde;
        if (jp_cfi_find(&tables, address, &fde)) {
            REQUIRE(fde.start <= address && address < fde.end);
            has_stepped |= steps(&fde, address);
        }
    }
    return has_stepped;
}

static bool evaluate(jp_cursor data, uint8_t has_cfa) {
    jp_memory memory = {.own = &no_stack, .probe = is_stack};
    jp_registers registers = registers_on_stack();
    uintptr_t result;
    return jp_cfi_evaluate(data, has_cfa & 1 ? registers.value : NULL, &registers, &memory,
                           &result);
}

static bool has_a_rule(jp_row *rows, size_t count, size_t size) {
    REQUIRE(count > 0 && rows[0].code_offset == 0 && rows[count - 1].code_offset < size);
    for (size_t i = 1; i < count; i++)
        REQUIRE(rows[i - 1].code_offset < rows[i].code_offset);
    bool has_rule = rows->rule.kind == JP_RULE_OFFSET;
    free(rows);
    return has_rule;
}

static bool analyse(jp_cursor data, uint8_t number) {
    static _Alignas(16) uint8_t scratch[JP_LOOK_AHEAD_SCRATCH_BYTES];
    size_t size = (size_t)(data.end - data.at);
    jp_code_look_ahead(data.at, size, number % size, scratch);
    jp_code_ends_in_call(data.end, size < JP_LONGEST_CALL ? size : JP_LONGEST_CALL);
    jp_row *rows;
    size_t count = jp_frame_pointer_rows(data.at, size, &rows);
    has_a_rule(rows, count, size);
    count = jp_code_derive_rows(data.at, size, number & 1 ? number / 2 * 8 : 0, &rows);
    return has_a_rule(rows, count, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    static bool (*const readers[])(jp_cursor, uint8_t) = {read_entries, read_tables, evaluate,
                                                          analyse};
    if (size > PREFIX) {
        enum target target = input[0] % TARGET_COUNT;
        jp_cursor data = {input + PREFIX, input + size, false};
        accepted[target] += readers[target](data, input[1]);
    }
    return 0;
}

#ifndef WITH_LIBFUZZER

static size_t random_below(size_t limit) {
    static uint64_t count;
    return jp_mix(++count) % limit;
}

/* The first object that is listed is the program. */
static int find_own_tables(struct dl_phdr_info *info, size_t size, void *result) {
    jp_cfi_tables *tables = result;
    const ElfW(Phdr) *first = info->dlpi_phdr, *end = first + info->dlpi_phnum;
    for (const ElfW(Phdr) *each = first; each < end; each++)
        if (each->p_type == PT_GNU_EH_FRAME)
            tables->header = tables->low = (const uint8_t *)(info->dlpi_addr + each->p_vaddr);
    for (const ElfW(Phdr) *each = first; each < end; each++) {
        const uint8_t *start = (const uint8_t *)(info->dlpi_addr + each->p_vaddr);
        if (each->p_type == PT_LOAD && start <= tables->header)
            tables->high = tables->header_end = start + each->p_filesz;
    }
    return size > 0;
}

static jp_cursor first_entries(const jp_cfi_tables *tables) {
    jp_cursor rest = {jp_cfi_frames_start(tables), tables->high, false}, entries = rest;
    for (size_t count = 2 + random_below(10); count > 0; count--)
        jp_cursor_take(&rest, jp_cursor_unsigned(&rest, 4));
    entries.end = rest.at;
    return entries;
}

static jp_cursor some_function(const jp_cfi_tables *tables) {
    extern const uint8_t __executable_start[], etext[];
    jp_fde fde;
    uintptr_t start = (uintptr_t)__executable_start;
    while (!jp_cfi_find(tables, start + random_below((uintptr_t)etext - start), &fde) ||
           fde.end - fde.start > 1000)
        continue;
    return (jp_cursor){(const uint8_t *)fde.start, (const uint8_t *)fde.end, false};
}

static jp_cursor seed_for(enum target target, const jp_cfi_tables *tables) {
    /* What linkers write for a PLT, and then a read through the result. */
    static const uint8_t plt[] = {0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22, 0x06};
    if (target == EXPRESSION)
        return (jp_cursor){plt, plt + sizeof plt, false};
    if (target == TABLES)
        return (jp_cursor){tables->header, tables->high, false};
    return target == ENTRIES ? first_entries(tables) : some_function(tables);
}

static void test_damaged_copies_of_real_tables_and_code_are_read_within_their_bounds(void) {
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff};
    jp_cfi_tables tables = {0};
    dl_iterate_phdr(find_own_tables, &tables);
    for (size_t round = 0; round < ROUNDS * TARGET_COUNT; round++) {
        jp_cursor seed = seed_for(round % TARGET_COUNT, &tables);
        size_t whole = (size_t)(seed.end - seed.at);
        size_t size = random_below(8) ? whole : 1 + random_below(whole);
        uint8_t *input = malloc(PREFIX + size); /* exactly, so that ASan sees any stray read */
        input[0] = round % TARGET_COUNT;
        input[1] = (uint8_t)random_below(256);
        memcpy(input + PREFIX, seed.at, size);
        /* The tables grow with this program, and some copies must stay readable. */
        size_t most_changes = random_below(2) ? 2 + size / 64 : 2;
        for (size_t changes = 1 + random_below(most_changes); changes > 0; changes--)
            input[PREFIX + random_below(1 + random_below(size))] =
                random_below(2) ? edges[random_below(sizeof edges)] : (uint8_t)random_below(256);
        LLVMFuzzerTestOneInput(input, PREFIX + size);
        free(input);
    }
    for (enum target target = 0; target < TARGET_COUNT; target++)
        REQUIRE(accepted[target] > ROUNDS / 100 && accepted[target] < ROUNDS);
}

/* Each FDE would read it again. */
static void test_a_huge_cie_is_refused(void) {
    static uint8_t data[4096] = {0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16};
    for (uint32_t length = 500; length <= 2000; length += 1500) {
        jp_put_u32(data, length);
        memset(data + 13, 0, sizeof data - 13);
        jp_put_u32(jp_put_u32(data + 4 + length, 20), 8 + length);
        REQUIRE(read_entries((jp_cursor){data, data + sizeof data, false}, 0) == (length == 500));
    }
}

int main(void) {
    test_damaged_copies_of_real_tables_and_code_are_read_within_their_bounds();
    test_a_huge_cie_is_refused();
}

#endif
