#include "trial.h"

enum {
    LONGEST_TRIAL = 256
}; /* instructions */

static bool has_rule(const jp_machine *machine) {
    return jp_machine_rule_now(machine).kind != JP_RULE_NONE;
}

bool jp_trial_agree(const jp_machine *a, const jp_machine *b) {
    jp_machine joined = *a;
    jp_machine_join(&joined, b);
    return has_rule(&joined);
}

static enum jp_verdict judge_arrival(const jp_walk *walk, size_t offset,
                                     const jp_machine *machine) {
    const jp_machine *known = jp_walk_state(walk, offset);
    if (!known || !has_rule(known) || !has_rule(machine))
        return JP_OPEN;
    return jp_trial_agree(known, machine) ? JP_CONFIRMED : JP_REFUTED;
}

/* Judges the state in which `in` has left the machine. */
static enum jp_verdict judge_step(const jp_walk *walk, const jp_instruction *in,
                                  const jp_machine *machine) {
    int32_t growth;
    if (!jp_machine_growth(machine, &growth))
        return JP_OPEN;
    if (growth < 0)
        return JP_REFUTED;
    if (in->flow == JP_FLOW_RETURN)
        return growth == 0 ? JP_CONFIRMED : JP_REFUTED;
    if (in->flow == JP_FLOW_CALL && in->operation != JP_OP_PROBE)
        return (growth + JP_RETURN_ADDRESS_DEPTH) % JP_STACK_ALIGNMENT ? JP_MISALIGNED : JP_OPEN;
    return in->flow == JP_FLOW_BRANCH ? judge_arrival(walk, in->target, machine) : JP_OPEN;
}

enum jp_verdict jp_trial_run(const jp_walk *walk, size_t offset, const jp_machine *guess,
                             bool past_calls) {
    jp_machine machine = *guess;
    bool sure_of_path = true;
    enum jp_verdict verdict = judge_arrival(walk, offset, &machine);
    for (unsigned i = 0; i < LONGEST_TRIAL && verdict == JP_OPEN; i++) {
        jp_instruction in;
        if (!jp_decode_at(walk->code, walk->size, offset, &in))
            break;
        jp_machine_step(&machine, &in);
        verdict = judge_step(walk, &in, &machine);
        if (verdict != JP_OPEN || jp_decode_ends_path(&in))
            break;
        if (jp_decode_is_doubtful(&in)) {
            if (!past_calls)
                break;
            sure_of_path = false;
        }
        jp_machine_branch(&machine, &in, false);
        offset = in.flow == JP_FLOW_JUMP ? in.target : in.next;
        verdict = judge_arrival(walk, offset, &machine);
    }
    /* After a call, a contradiction may only mean that the call does not return. */
    return sure_of_path || verdict == JP_CONFIRMED ? verdict : JP_OPEN;
}
