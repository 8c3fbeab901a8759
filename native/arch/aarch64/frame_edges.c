/* Unless it is asked for more, LLVM describes a prologue only at its end, and an epilogue not at
 * all. In an epilogue such a rule would follow the caller's frame pointer, and skip the caller. */
#include "arch/machine.h"
#include "arch/machine_code.h"

enum { STEP = JP_INSTRUCTION_SIZE };

/* Decodes the instruction before *offset, if it leads straight there, and moves to it. */
static bool step_back(const uint8_t *code, size_t *offset, jp_instruction *in) {
    if (*offset < STEP || !jp_decode_at(code, *offset, *offset - STEP, in))
        return false;
    *offset -= STEP;
    return in->flow == JP_FLOW_NEXT;
}

/* By how much the instruction adds to sp, if it says so itself; or 0. */
static int64_t move_of_sp(const jp_instruction *in) {
    if (!jp_decode_writes(in, JP_SP) || in->source != JP_SP)
        return 0;
    return in->write_back ? in->write_back : in->number;
}

static jp_rule rule_in_prologue(jp_rule stated, const uint8_t *code, size_t offset) {
    size_t start = offset;
    jp_instruction in;
    for (size_t at = offset; step_back(code, &at, &in);) {
        if (move_of_sp(&in) < 0)
            start = at;
        else if (jp_decode_writes(&in, JP_SP))
            break;
    }
    if (start == offset)
        return stated;
    jp_machine machine;
    jp_machine_enter(&machine);
    for (in.next = start; jp_decode_at(code, offset, in.next, &in);)
        jp_machine_step(&machine, &in);
    return jp_machine_rule_now(&machine);
}

/* Whether the latest change to sp or fp, as `base` says, was a step in taking down a frame. */
static bool has_released(unsigned base, const uint8_t *code, size_t offset) {
    for (jp_instruction in; step_back(code, &offset, &in);)
        if (jp_decode_writes(&in, base))
            return base == JP_SP ? move_of_sp(&in) > 0 : in.operation == JP_OP_LOAD;
    return false;
}

/* `is_leaving` says that a jump, too, ends the function. */
static jp_rule rule_in_epilogue(const uint8_t *code, size_t size, size_t offset, bool is_leaving) {
    jp_machine machine;
    jp_machine_start(&machine);
    for (jp_instruction in = {.next = offset}; jp_decode_at(code, size, in.next, &in);) {
        if (in.flow == JP_FLOW_RETURN ||
            (is_leaving && jp_decode_ends_block(&in) && in.flow != JP_FLOW_TRAP))
            return jp_machine_rule_at_start(&machine);
        if (in.flow != JP_FLOW_NEXT)
            break;
        jp_machine_step(&machine, &in);
    }
    return JP_NO_RULE;
}

jp_rule jp_code_correct_rule(jp_rule stated, const uint8_t *code, size_t size, size_t offset) {
    if (stated.base == JP_SP && stated.stack_offset == 0)
        return rule_in_prologue(stated, code, offset);
    if (stated.base == JP_FP)
        return has_released(JP_FP, code, offset) ? rule_in_epilogue(code, size, offset, true)
                                                 : stated;
    if (stated.base != JP_SP)
        return stated;
    jp_rule found = rule_in_epilogue(code, size, offset, false);
    if (found.kind != JP_RULE_NONE && found.base == JP_SP)
        return found;
    if (!has_released(JP_SP, code, offset))
        return stated;
    /* Before a jump, this may as well be a body that has dropped a call's arguments. */
    found = rule_in_epilogue(code, size, offset, true);
    return found.kind == JP_RULE_NONE || found.stack_offset == stated.stack_offset ? stated
                                                                                   : JP_NO_RULE;
}
