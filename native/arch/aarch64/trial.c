/* Code either has its frame or has none, and the link register tells which: before a call it must
 * have been saved, once, and before a return restored. */
#include "arch/dataflow.h"

enum { LONGEST_TRIAL = 256 }; /* instructions */

static enum jp_verdict judge_join(const jp_dataflow *dataflow, size_t offset,
                                  const jp_machine *state) {
    const jp_machine *known = jp_dataflow_state(dataflow, offset);
    if (!known || !jp_machine_has_rule(known))
        return JP_UNDECIDED;
    return jp_dataflow_states_agree(known, state) ? JP_CONFIRMED : JP_REFUTED;
}

static bool can_return(const jp_machine *machine) {
    jp_rule rule = jp_machine_rule_at_start(machine);
    return rule.kind != JP_RULE_NONE && rule.base == JP_SP && !rule.stack_offset && !rule.saved_lr;
}

static bool stores_lr(const jp_instruction *in) {
    return in->operation == JP_OP_STORE && (in->words[0] == JP_LR || in->words[1] == JP_LR);
}

static enum jp_verdict step(const jp_dataflow *dataflow, const jp_machine *start,
                            jp_machine *machine, const jp_instruction *in) {
    jp_machine_step(machine, in);
    int32_t growth, first_growth;
    bool has_grown = jp_machine_growth(machine, &growth) &&
                     jp_machine_growth(start, &first_growth) && growth > first_growth;
    bool had_saved_lr = jp_machine_saved_at(start, JP_LR) > 0;
    if (!jp_machine_has_rule(machine) || (had_saved_lr && has_grown && stores_lr(in)))
        return JP_REFUTED;
    switch (in->flow) {
    case JP_FLOW_CALL:
        return JP_CONFIRMED;
    case JP_FLOW_RETURN:
        return can_return(machine) ? JP_CONFIRMED : JP_REFUTED;
    case JP_FLOW_BRANCH:
        return judge_join(dataflow, in->target, machine);
    default: /* an epilogue that fits the frame, as before a tail call */
        return can_return(machine) && !can_return(start) && jp_decode_ends_block(in) &&
                       in->flow != JP_FLOW_TRAP
                   ? JP_CONFIRMED
                   : JP_UNDECIDED;
    }
}

enum jp_verdict jp_trial_run(const jp_dataflow *dataflow, size_t offset, const jp_machine *state,
                             enum jp_guess guess) {
    (void)guess; /* the first call decides every kind */
    if (!jp_machine_has_rule(state))
        return JP_UNDECIDED;
    jp_machine machine = *state;
    jp_instruction in;
    for (unsigned i = 0; i < LONGEST_TRIAL && jp_dataflow_decode(dataflow, offset, &in); i++) {
        enum jp_verdict verdict = judge_join(dataflow, offset, &machine);
        if (verdict == JP_UNDECIDED)
            verdict = step(dataflow, state, &machine, &in);
        if (verdict != JP_UNDECIDED || in.flow > JP_FLOW_JUMP)
            return verdict;
        jp_machine_branch(&machine, &in, false);
        offset = in.flow == JP_FLOW_JUMP ? in.target : in.next;
    }
    return JP_UNDECIDED;
}
