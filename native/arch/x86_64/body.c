/* If the analysis arrives at the author's number by itself, the number only fills its gaps. If not,
 * the number holds everywhere but in the prologue and the epilogues. */
#include "arch/x86_64/body.h"

enum { LONGEST_EPILOGUE = 32 }; /* instructions */

static void fill(jp_rule *rules, size_t start, size_t end, jp_rule rule) {
    while (start < end)
        rules[start++] = rule;
}

static bool releases_stack(const jp_instruction *in) {
    if (in->operation == JP_OP_COPY && in->destination == JP_RSP)
        return in->source != JP_RSP || in->number > 0;
    return in->operation == JP_OP_POP || in->operation == JP_OP_LEAVE;
}

/* The prologue ends with the last move of rsp before anything calls, jumps or releases stack. */
static size_t find_prologue_end(const jp_dataflow *dataflow) {
    size_t end = 0;
    jp_instruction in = {.next = 0};
    while (jp_dataflow_decode(dataflow, in.next, &in) && !releases_stack(&in)) {
        if (in.flow != JP_FLOW_NEXT && in.operation != JP_OP_PROBE)
            break;
        if (in.writes & 1u << JP_RSP)
            end = in.next;
    }
    return end;
}

/* Runs straight on from offset. Fails unless that leaves the code, by the instruction *exit. */
static bool run_to_exit(const jp_dataflow *dataflow, size_t offset, jp_machine *machine,
                        jp_instruction *exit) {
    jp_machine_start(machine);
    for (unsigned i = 0; i < LONGEST_EPILOGUE && jp_dataflow_decode(dataflow, offset, exit); i++) {
        if (exit->flow == JP_FLOW_JUMP)
            return exit->target >= dataflow->size;
        if (exit->flow != JP_FLOW_NEXT)
            return exit->flow != JP_FLOW_CALL && exit->flow != JP_FLOW_BRANCH;
        jp_machine_step(machine, exit);
        offset = exit->next;
    }
    return false;
}

/* Whether an epilogue starts at offset; if so, *exit is its last instruction. */
static bool is_epilogue(const jp_dataflow *dataflow, size_t offset, int32_t body_offset,
                        jp_instruction *exit) {
    jp_machine machine;
    if (!jp_dataflow_decode(dataflow, offset, exit) || !releases_stack(exit) ||
        !run_to_exit(dataflow, offset, &machine, exit))
        return false;
    if (jp_dataflow_state(dataflow, offset))
        return true;
    /* Unreached code may be the middle of an instruction, so the rule must fit too. */
    jp_rule rule = jp_machine_rule_at_start(&machine, exit);
    return rule.kind == JP_RULE_OFFSET &&
           (rule.base == JP_RBP || (rule.base == JP_RSP && rule.stack_offset == body_offset));
}

/* A return says where the caller's frame is. Before a jump, count down from the body instead. */
static void fill_epilogue(const jp_dataflow *dataflow, size_t offset, const jp_instruction *exit,
                          jp_rule body, jp_rule *rules) {
    jp_machine since_body, to_exit;
    jp_instruction in, last;
    jp_machine_start(&since_body);
    for (size_t start = offset; offset < exit->next && jp_dataflow_decode(dataflow, offset, &in);
         offset = in.next) {
        run_to_exit(dataflow, offset, &to_exit, &last);
        jp_rule rule = jp_machine_rule_at_start(&to_exit, &last);
        int32_t growth;
        bool counted = jp_machine_growth(&since_body, &growth);
        int64_t left = (int64_t)body.stack_offset + growth;
        bool is_tail_call = counted && rule.base == JP_RSP && rule.stack_offset == left;
        if (offset == start)
            rule = body;
        else if (last.flow != JP_FLOW_RETURN && !is_tail_call)
            rule = counted && left >= JP_RETURN_ADDRESS_DEPTH && left <= INT32_MAX
                       ? (jp_rule){(int32_t)left, JP_FP_LOST, 0, JP_RSP, JP_RULE_OFFSET}
                       : JP_NO_RULE;
        fill(rules, offset, in.next, rule);
        jp_machine_step(&since_body, &in);
    }
}

static bool analysis_agrees(const jp_dataflow *dataflow, size_t prologue_end, int32_t body_offset) {
    for (size_t offset = prologue_end; offset < dataflow->size && !dataflow->has_bad_return;
         offset++) {
        const jp_machine *machine = jp_dataflow_state(dataflow, offset);
        jp_instruction exit;
        int32_t growth;
        if (!machine)
            continue;
        if (jp_machine_growth(machine, &growth) && growth + JP_RETURN_ADDRESS_DEPTH == body_offset)
            return true;
        if (is_epilogue(dataflow, offset, body_offset, &exit))
            offset = exit.next - 1;
    }
    return false;
}

/* The analysis knows rbp's slot by its distance from rsp, whatever it makes of the frame's size. */
static int32_t saved_fp_in_body(const jp_machine *machine, int32_t body_offset) {
    int32_t saved_fp = jp_machine_saved_fp(machine);
    int32_t growth;
    if (saved_fp <= 0)
        return saved_fp;
    if (!jp_machine_growth(machine, &growth))
        return JP_FP_LOST;
    int64_t moved = (int64_t)saved_fp + body_offset - (growth + JP_RETURN_ADDRESS_DEPTH);
    return moved > JP_RETURN_ADDRESS_DEPTH && moved <= INT32_MAX ? (int32_t)moved : JP_FP_LOST;
}

void jp_body_apply(const jp_dataflow *dataflow, int32_t body_offset, jp_rule *rules) {
    size_t prologue_end = find_prologue_end(dataflow);
    bool agrees = analysis_agrees(dataflow, prologue_end, body_offset);
    /* With no sign that a call enters this code, the offset at its entry is unknown. */
    if (!agrees && !dataflow->returns)
        fill(rules, 0, prologue_end, JP_NO_RULE);

    /* Where the analysis did not go, only a slot that the prologue filled can be relied on. */
    const jp_machine *first = jp_dataflow_state(dataflow, prologue_end);
    int32_t fallback_fp = first ? saved_fp_in_body(first, body_offset) : JP_FP_LOST;
    if (fallback_fp == JP_FP_UNCHANGED)
        fallback_fp = JP_FP_LOST;

    for (size_t offset = prologue_end, end; offset < dataflow->size; offset = end) {
        const jp_machine *machine = jp_dataflow_state(dataflow, offset);
        jp_instruction in;
        end = machine && jp_dataflow_decode(dataflow, offset, &in) ? in.next : offset + 1;
        if (agrees && rules[offset].kind != JP_RULE_NONE)
            continue;
        jp_rule body = {
            .kind = JP_RULE_OFFSET,
            .base = JP_RSP,
            .stack_offset = body_offset,
            .saved_fp = machine ? saved_fp_in_body(machine, body_offset) : fallback_fp,
        };
        if (is_epilogue(dataflow, offset, body_offset, &in)) {
            fill_epilogue(dataflow, offset, &in, body, rules);
            end = in.next;
        } else {
            fill(rules, offset, end, body);
        }
    }
}
