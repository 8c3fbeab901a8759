/* Turns a walk's states into rows. */
#include <stdlib.h>

#include "arch/machine_code.h"
#include "arch/x86_64/body.h"
#include "arch/x86_64/walk.h"

_Static_assert(JP_RULE_NONE == 0, "calloc makes rules that know nothing");

/* Instructions may overlap, as when a jump skips a prefix. Each one's first byte wins. */
static void write_rules(const jp_walk *walk, jp_rule *rules) {
    for (size_t offset = 0; offset < walk->size; offset++) {
        const jp_machine *machine = jp_walk_state(walk, offset);
        if (!machine)
            continue;
        jp_rule rule = rules[offset] = jp_machine_rule_now(machine);
        jp_instruction in;
        if (!jp_decode_at(walk->code, walk->size, offset, &in))
            continue;
        /* A call's last byte stands for its return address, so it may not rely on registers that
         * the callee is free to change. */
        if (in.flow == JP_FLOW_CALL) {
            jp_machine after = *machine;
            jp_machine_step(&after, &in);
            rule = jp_machine_rule_now(&after);
        }
        for (size_t inside = offset + 1; inside < in.next; inside++)
            rules[inside] = rule;
    }
}

static bool starts_row(const jp_rule *rules, size_t offset) {
    if (offset == 0)
        return true;
    const jp_rule *a = &rules[offset - 1], *b = &rules[offset];
    return a->kind != b->kind || a->base != b->base || a->stack_offset != b->stack_offset ||
           a->saved_fp != b->saved_fp;
}

static size_t make_rows(const jp_rule *rules, size_t size, jp_row **rows) {
    size_t count = 0;
    for (size_t offset = 0; offset < size; offset++)
        count += starts_row(rules, offset);
    jp_row *row = *rows = malloc(count * sizeof **rows);
    if (!row)
        return 0;
    for (size_t offset = 0; offset < size; offset++)
        if (starts_row(rules, offset))
            *row++ = (jp_row){(uint32_t)offset, rules[offset]};
    return count;
}

size_t jp_code_derive_rows(const uint8_t *code, size_t size, int32_t body_offset, jp_row **rows) {
    *rows = NULL;
    if (size >= UINT32_MAX)
        return 0;
    size_t count = 0;
    size_t rule_count = size > 0 ? size : 1;
    jp_rule *rules = calloc(rule_count, sizeof *rules);
    jp_walk walk;
    if (jp_walk_function(&walk, code, size) && rules) {
        if (!walk.returns_astray)
            write_rules(&walk, rules);
        if (body_offset != 0)
            jp_body_apply(&walk, body_offset, rules);
        count = make_rows(rules, rule_count, rows);
    }
    jp_walk_free(&walk);
    free(rules);
    return count;
}
