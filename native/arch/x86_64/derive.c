/* Turns the analysis's states into rows. */
#include <stdlib.h>

#include "arch/dataflow.h"
#include "arch/machine_code.h"
#include "arch/x86_64/body.h"

_Static_assert(JP_RULE_NONE == 0, "calloc makes rules that know nothing");

/* Instructions may overlap, as when a jump skips a prefix. Each one's first byte wins. */
static void write_rules(const jp_dataflow *dataflow, jp_rule *rules) {
    for (size_t offset = 0; offset < dataflow->size; offset++) {
        const jp_machine *machine = jp_dataflow_state(dataflow, offset);
        if (!machine)
            continue;
        jp_rule rule = rules[offset] = jp_machine_rule_now(machine);
        jp_instruction in;
        if (!jp_dataflow_decode(dataflow, offset, &in))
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

size_t jp_code_derive_rows(const uint8_t *code, size_t size, int32_t body_offset, jp_row **rows) {
    *rows = NULL;
    if (size >= UINT32_MAX)
        return 0;
    size_t count = 0;
    jp_rule *rules = calloc(size + 1, sizeof *rules);
    jp_dataflow dataflow;
    if (jp_dataflow_solve(&dataflow, code, size) && rules) {
        if (!dataflow.has_bad_return)
            write_rules(&dataflow, rules);
        if (body_offset != 0)
            jp_body_apply(&dataflow, body_offset, rules);
        count = jp_rows_from_rules(rules, size, rows);
    }
    jp_dataflow_free(&dataflow);
    free(rules);
    return count;
}
