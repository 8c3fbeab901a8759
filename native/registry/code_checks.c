/* Refusing a description of code that cannot be right, with the cause. */
#include "base/errors.h"
#include "os/os.h"
#include "registry/generated_code.h"

enum {
    WORD = sizeof(void *),
    LARGEST_REGION = 1 << 30,
    /* The analysis needs some 20 bytes of memory for each byte of code. */
    LARGEST_ANALYSED = 16 << 20,
};

/* The caller keeps its code mapped, so this only catches a wrong address. A checked copy would cost
 * more than the rest of registering, and would fail for a program that has no descriptor free. */
static int check_range(const jitprof_code *code) {
    uintptr_t start = (uintptr_t)code->address;
    if (code->size == 0 || code->size > LARGEST_REGION)
        return jp_fail("it has %zu bytes; a region has 1 to %d", code->size, LARGEST_REGION);
    if (!jp_os_is_range_readable(start, code->size))
        return jp_fail("its %zu bytes at %#zx are not all mapped and readable", code->size,
                       (size_t)start);
    return 0;
}

static int check_distance(const char *what, uint32_t at, int32_t distance, int least) {
    if (distance % WORD)
        return jp_fail("%s at code offset %u is %d, which is not a multiple of %d", what, at,
                       distance, WORD);
    if (distance < least)
        return jp_fail("%s at code offset %u is %d; it must be %d or more", what, at, distance,
                       least);
    return 0;
}

/* `least` is the lowest offset that would keep the table sorted. */
static int check_offset(const char *table, uint32_t offset, uint64_t least, size_t size) {
    if (offset >= size)
        return jp_fail("code offset %u of the %s lies outside the region's %zu bytes", offset,
                       table, size);
    if (offset < least)
        return jp_fail("the %s is not sorted, or its rows overlap, at code offset %u", table,
                       offset);
    return 0;
}

static int check_saved_lr(uint32_t at, int32_t saved_lr) {
    if (!JP_HAS_LINK_REGISTER)
        return jp_fail("saved_lr is set, but " JP_ARCHITECTURE " has no link register");
    if (saved_lr > INT16_MAX)
        return jp_fail("saved_lr at code offset %u is %d; beyond %d, give CFI instead", at,
                       saved_lr, INT16_MAX);
    return check_distance("saved_lr", at, saved_lr, WORD);
}

static int check_rules(const jitprof_code *code) {
    if (code->rules && code->rule_count == 0)
        return jp_fail("the stack table is empty");
    for (size_t i = 0; i < code->rule_count; i++) {
        const jitprof_rule *rule = &code->rules[i];
        uint32_t at = rule->code_offset;
        if (check_offset("stack table", at, i ? rule[-1].code_offset + 1 : 0, code->size) ||
            check_distance("the stack offset", at, rule->stack_offset, JP_RETURN_ADDRESS_DEPTH) ||
            (rule->saved_fp &&
             check_distance("saved_fp", at, rule->saved_fp, JP_RETURN_ADDRESS_DEPTH + WORD)))
            return -1;
        if (rule->base != JITPROF_SP && rule->base != JITPROF_FP)
            return jp_fail("the base at code offset %u is neither sp nor fp", at);
        if (rule->saved_lr && check_saved_lr(at, rule->saved_lr))
            return -1;
    }
    return 0;
}

/* A JIT gives many regions one hook, and asking the system is slow. */
static int check_hook(uintptr_t address, _Atomic uintptr_t *last_found) {
    if (!address)
        return 0;
    bool is_code =
        address == *last_found ? jp_os_is_readable(address) : jp_os_is_executable(address);
    *last_found = is_code ? address : 0;
    return is_code
               ? 0
               : jp_fail("its hook is not mapped as code; give the address of a native function");
}

static int check_source_of_rules(const jitprof_code *code) {
    if (!!code->stack_offset + !!code->rules + !!code->frame_pointer + !!code->cfi + !!code->hook >
        1)
        return jp_fail("it has more than one source of rules");
    static _Atomic uintptr_t last_offset_hook, last_frames_hook; /* these order nothing */
    if (check_hook((uintptr_t)code->frames_hook, &last_frames_hook))
        return -1;
    if (code->hook)
        return check_hook((uintptr_t)code->hook, &last_offset_hook);
    if (!code->rules && !code->cfi && code->size > LARGEST_ANALYSED)
        return jp_fail("rules are derived for at most %d bytes; register its functions one by one",
                       LARGEST_ANALYSED);
    if (code->stack_offset % WORD)
        return jp_fail("the stack offset is %d, which is not a multiple of %d", code->stack_offset,
                       WORD);
    if (code->stack_offset < 0)
        return jp_fail("the stack offset is %d; it must be %d or more", code->stack_offset, WORD);
    return check_rules(code);
}

static int check_line(int line) {
    return line < 0 ? jp_fail("line %d is negative", line) : 0;
}

static int check_lines(const jitprof_code *code) {
    for (size_t i = 0; i < code->line_count; i++) {
        const jitprof_line *row = &code->lines[i];
        if (check_offset("line table", row->code_offset, i ? row[-1].code_offset + 1 : 0,
                         code->size) ||
            check_line(row->line))
            return -1;
    }
    return check_line(code->first_line);
}

static int check_inlined(const jitprof_code *code) {
    for (size_t i = 0; i < code->inlined_count; i++) {
        const jitprof_inlined *range = &code->inlined[i];
        if (check_offset("inline map", range->start_offset, i ? range[-1].end_offset : 0,
                         code->size))
            return -1;
        if (range->end_offset <= range->start_offset || range->end_offset > code->size)
            return jp_fail("the inlined range from %u to %u is empty or ends outside the region",
                           range->start_offset, range->end_offset);
        if (range->call_count && !range->calls)
            return jp_fail("the inlined range from %u has a count but no calls",
                           range->start_offset);
        for (size_t call = 0; call < range->call_count; call++)
            if (check_line(range->calls[call].line))
                return -1;
    }
    return 0;
}

static int check_fields(const jitprof_code *code) {
    if (!code || !code->name || !*code->name)
        return jp_fail("a region needs a name");
    if ((code->rule_count && !code->rules) || (code->line_count && !code->lines) ||
        (code->inlined_count && !code->inlined) || (code->cfi_size && !code->cfi))
        return jp_fail("a table has a count but no rows");
    for (size_t i = 0; i < JP_COUNT(code->reserved); i++)
        if (code->reserved[i])
            return jp_fail("its reserved fields are not zero");
    return 0;
}

bool jp_code_is_sound(const jitprof_code *code) {
    return !(check_fields(code) || check_range(code) || check_source_of_rules(code) ||
             check_lines(code) || check_inlined(code));
}
