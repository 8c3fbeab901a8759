/* Feeds the readers of perf maps and jitdumps, and all that follows from what they read, with
 * damaged files. With -DWITH_LIBFUZZER it is a libFuzzer target. */
#include <string.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "binary/jitdump.h"
#include "os/os.h"
#include "registry/registry.h"
#include "require.h"
#include "runtimes/perf_files/regions.h"
#include "runtimes/v8/code_names.h"
#include "runtimes/v8/frames.h"

enum { PROCESS = 7, ROUNDS = 6000 };

/* Entries are moved into a page of code, and one after it that cannot be read. */
static uint8_t *page;
static size_t loads, moves;

static void map_pages(void) {
    if (page)
        return;
    page = mmap(NULL, 2 * JP_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED && mprotect(page + JP_PAGE, JP_PAGE, PROT_NONE) == 0);
}

static void check_region_at(uintptr_t address) {
    static jp_rule_scratch scratch;
    const jp_region *region = jp_registry_find(address);
    if (!region)
        return;
    const jp_annotations *annotations = region->annotations;
    REQUIRE(annotations->name[0] && strlen(annotations->name) < JP_LONGEST_NAME);
    for (size_t i = 0; i < annotations->line_count; i++) {
        const jitprof_line *row = &annotations->lines[i];
        REQUIRE(row->line >= 0 && row->code_offset < region->end - region->start);
        REQUIRE(i == 0 || row[-1].code_offset < row->code_offset);
    }
    jp_frame frame = {.region = region, .offset = address - region->start, .kind = JP_FRAME_REGION};
    jp_memory memory = {.own = &(jp_stack){0}, .probe = jp_os_is_readable};
    jp_evidence evidence;
    REQUIRE(jp_evidence_gather(&frame, 1, &memory, &evidence));
    for (uintptr_t at = address; at < region->end && at < address + 12; at++) {
        jp_rule rule = jp_region_find_rule(region, at, at & 1, &scratch);
        REQUIRE(rule.kind != JP_RULE_OFFSET || rule.stack_offset > 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    static jp_code_record record;
    map_pages();
    for (size_t at = 0; size && at < JP_PAGE; at += size)
        memcpy(page + at, input, size < JP_PAGE - at ? size : JP_PAGE - at);
    for (int is_jitdump = 0; is_jitdump < 2; is_jitdump++) {
        jp_perf_map_reader map = {0};
        jp_jitdump_reader jitdump = {.process = PROCESS};
        for (jp_cursor data = {input, input + size, false}; !data.failed;) {
            size_t used = is_jitdump ? jp_jitdump_read(&jitdump, data, &record)
                                     : jp_perf_map_read(&map, data, &record);
            if (used == 0)
                break;
            loads += record.kind == JP_CODE_LOADED;
            moves += record.kind == JP_CODE_MOVED;
            record.address = (uintptr_t)page + record.address % JP_PAGE;
            record.old_address = (uintptr_t)page + record.old_address % JP_PAGE;
            jp_announced_apply(&record, (jp_entry_time){1, 1, 0});
            check_region_at(record.address);
            jp_cursor_take(&data, used);
        }
        jp_jitdump_reader_clear(&jitdump);
    }
    return 0;
}

#ifndef WITH_LIBFUZZER

static uint64_t random_below(uint64_t limit) {
    static uint64_t state;
    return jp_mix(++state) % limit;
}

static const char MAP[] = "100 40 plain function\n"
                          "0x120 0x40 Builtin:DeoptimizationEntry_Eager\r\n"
                          " Script:~ broken.js:1\n"
                          "200 80 JS:o*'get x my file.js:3:14\n"
                          "ff0 20 BytecodeHandler:Add\n"
                          "fe0 40 ends past its page\n"
                          "300 8 py::f:g.py\n";

static void add_record(jp_buffer *file, uint32_t kind, const uint64_t *fields, size_t count,
                       const void *rest, size_t size) {
    jp_buffer_add_number(file, kind, 4);
    jp_buffer_add_number(file, 16 + 8 * count + size, 4);
    jp_buffer_add_number(file, 1, 8);
    jp_buffer_add(file, fields, 8 * count);
    jp_buffer_add(file, rest, size);
}

static jp_buffer make_jitdump(void) {
    static const char lines[] = "\x00\x01\0\0\0\0\0\0\7\0\0\0\0\0\0\0"
                                "a.c\0"
                                "\x04\x01\0\0\0\0\0\0\x08\0\0\0\0\0\0\0\xff";
    static const char cfi[] = "\x12\0\0\0\0\0\0\0\1zR\0\1\x78\x10\1\x1b\x0c\7\x08\x90\1"
                              "\x12\0\0\0\x1a\0\0\0\0\0\0\0\6\0\0\0\0\x41\x0e\x10\x86\2";
    static const char plain[] = "plain\0\x55\x48\x89\xe5\x5d\xc3";
    static const char v8[] = "JS:~f a.js:1:2\0\x55\x48\x89\xe5\x5d\xc3";
    jp_buffer file = {0};
    jp_jitdump_header header = {JP_JITDUMP_MAGIC, 1, sizeof header, .process = PROCESS};
    jp_buffer_add(&file, &header, sizeof header);
    add_record(&file, JP_JITDUMP_DEBUG_INFO, (uint64_t[]){0x100, 2}, 2, lines, sizeof lines);
    add_record(&file, JP_JITDUMP_UNWINDING_INFO, (uint64_t[]){sizeof cfi - 1, 0, 0}, 3, cfi,
               sizeof cfi - 1);
    add_record(&file, JP_JITDUMP_LOAD, (uint64_t[]){0, 0, 0x100, 6, 0}, 5, plain, sizeof plain - 1);
    add_record(&file, JP_JITDUMP_MOVE, (uint64_t[]){0, 0, 0x100, 0x200, 6}, 5, &header, 8);
    add_record(&file, JP_JITDUMP_LOAD, (uint64_t[]){0, 0, 0x300, 6, 0}, 5, plain, sizeof plain - 1);
    add_record(&file, JP_JITDUMP_MOVE, (uint64_t[]){0, 0, 0x300, 0x303, 6}, 5, &header, 8);
    add_record(&file, JP_JITDUMP_LOAD, (uint64_t[]){0, 0, 0xffd, 6, 0}, 5, v8, sizeof v8 - 1);
    return file;
}

static void test_whole_files_are_read_in_full(jp_buffer jitdump) {
    LLVMFuzzerTestOneInput(jitdump.bytes, jitdump.size);
    const jp_region *moved = jp_registry_find((uintptr_t)page + 0x200);
    REQUIRE(loads == 3 && moves == 2 && !jp_registry_find((uintptr_t)page + 0x100));
    REQUIRE(moved->source == JP_FROM_FDES && moved->annotations->line_count == 2);
    LLVMFuzzerTestOneInput((const uint8_t *)MAP, sizeof MAP - 1);
    REQUIRE(loads == 9 && !jp_registry_find((uintptr_t)page + 0x100));
}

static void test_damaged_files_are_read_within_their_bounds(jp_buffer jitdump) {
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff, '\n', ' ', ':', 'f'};
    for (size_t round = 0; round < 2 * ROUNDS; round++) {
        size_t whole = round % 2 ? jitdump.size : sizeof MAP - 1;
        size_t size = random_below(8) ? whole : 1 + random_below(whole);
        uint8_t *input = malloc(size); /* exactly, so that ASan sees any stray read */
        memcpy(input, round % 2 ? (const void *)jitdump.bytes : MAP, size);
        for (size_t changes = 1 + random_below(6); changes > 0; changes--)
            input[random_below(size)] =
                random_below(2) ? edges[random_below(sizeof edges)] : (uint8_t)random_below(256);
        LLVMFuzzerTestOneInput(input, size);
        free(input);
    }
    REQUIRE(loads > 4 * ROUNDS && moves > ROUNDS / 2);
}

static void test_a_function_of_v8_has_one_name_in_every_tier(void) {
    static const char *const names[] = {
        "JS:~get x a b.js:3:14",  "JS:^get x a b.js:3:14",       "JS:o+get x a b.js:3:14",
        "JS:*'get x a b.js:3:14", "LazyCompile:*get x a b.js:3",
    };
    for (size_t i = 0; i < JP_COUNT(names); i++) {
        jp_v8_label label;
        REQUIRE(jp_v8_read_name(names[i], &label) && label.is_interpreted == (i == 0));
        REQUIRE(!strcmp(label.name, "get x") && !strcmp(label.file, "a b.js"));
        REQUIRE(label.first_line == 3);
    }
}

static void require_rule(const jp_region *region, size_t offset, int base, int stack_offset) {
    jp_rule rule = jp_v8_find_rule(region, region->start + offset, true);
    REQUIRE(rule.kind == (stack_offset ? JP_RULE_OFFSET : JP_RULE_IN_REGISTER));
    REQUIRE(rule.base == base && rule.stack_offset == stack_offset);
}

static void test_a_builtin_has_a_frame_only_where_it_has_built_one(void) {
    static const uint8_t code[] = {
        0x74, 0x0b,             /*  0: je 13 */
        0x55,                   /*  2: push rbp */
        0x48, 0x89, 0xe5,       /*  3: mov rbp, rsp */
        0xff, 0xd0,             /*  6: call rax */
        0x48, 0x8b, 0x6d, 0x00, /*  8: mov rbp, [rbp] */
        0x58,                   /* 12: pop rax */
        0x59,                   /* 13: pop rcx */
        0x48, 0x8d, 0x24, 0xdc, /* 14: lea rsp, [rsp + 8 * rbx] */
        0x51,                   /* 18: push rcx */
        0xff, 0xe2,             /* 19: jmp rdx */
    };
    jp_region region = {(uintptr_t)code, (uintptr_t)code + sizeof code, .layer = JP_LAYER_BUILTINS};
    require_rule(&region, 0, JP_RSP, 8);
    require_rule(&region, 3, JP_RSP, 16);
    require_rule(&region, 6, JP_RBP, 16);
    require_rule(&region, 12, JP_RSP, 16);
    require_rule(&region, 13, JP_RSP, 8);
    require_rule(&region, 14, JP_RCX, 0);
    require_rule(&region, 19, JP_RSP, 8);
}

int main(void) {
    jp_buffer jitdump = make_jitdump();
    test_whole_files_are_read_in_full(jitdump);
    test_damaged_files_are_read_within_their_bounds(jitdump);
    test_a_function_of_v8_has_one_name_in_every_tier();
    test_a_builtin_has_a_frame_only_where_it_has_built_one();
    jp_buffer_free(&jitdump);
}

#endif
