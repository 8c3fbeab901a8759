/* Tests a guessed state by the depth and alignment of the stack in the code that follows. */
#include "arch/dataflow.h"

enum { LONGEST_TRIAL = 256 }; /* instructions */

typedef struct {
    const jp_dataflow *dataflow;
    enum jp_guess guess;
    const jp_machine *start;
    jp_machine machine;
    bool released; /* rsp has been above where it started */
} trial;

static bool may_be_tail_call(const jp_instruction *in) {
    return in->flow == JP_FLOW_UNRELOCATED || in->flow == JP_FLOW_COMPUTED ||
           in->flow == JP_FLOW_EXTERNAL;
}

static enum jp_verdict judge_join(const trial *t, size_t offset) {
    const jp_machine *known = jp_dataflow_state(t->dataflow, offset);
    if (!known || !jp_machine_has_rule(known) || !jp_machine_has_rule(&t->machine))
        return JP_UNDECIDED;
    return jp_dataflow_states_agree(known, &t->machine) ? JP_CONFIRMED : JP_REFUTED;
}

static enum jp_verdict judge_call(const trial *t, int32_t growth) {
    /* A switch's case that releases stack is an epilogue, which makes no more calls. */
    if (t->released && t->guess == JP_GUESS_CASE)
        return JP_SUSPECT;
    return (growth + JP_RETURN_ADDRESS_DEPTH) % JP_STACK_ALIGNMENT ? JP_SUSPECT : JP_UNDECIDED;
}

static enum jp_verdict step(trial *t, const jp_instruction *in) {
    jp_machine_step(&t->machine, in);
    int32_t growth, first_growth;
    if (!jp_machine_growth(&t->machine, &growth))
        return jp_machine_has_rule(&t->machine) || !jp_machine_has_rule(t->start) ? JP_UNDECIDED
                                                                                  : JP_SUSPECT;
    bool started_known = jp_machine_growth(t->start, &first_growth);
    t->released |= started_known && growth < first_growth;
    if (growth < 0)
        return JP_REFUTED;
    if (in->flow == JP_FLOW_RETURN)
        return growth == 0 ? JP_CONFIRMED : JP_REFUTED;
    if (may_be_tail_call(in) && growth == 0 && (t->released || !started_known))
        return JP_CONFIRMED;
    if (in->flow == JP_FLOW_CALL && in->operation != JP_OP_PROBE)
        return judge_call(t, growth);
    return in->flow == JP_FLOW_BRANCH ? judge_join(t, in->target) : JP_UNDECIDED;
}

enum jp_verdict jp_trial_run(const jp_dataflow *dataflow, size_t offset, const jp_machine *state,
                             enum jp_guess guess) {
    trial t = {.dataflow = dataflow, .guess = guess, .start = state, .machine = *state};
    bool sure_of_path = true;
    enum jp_verdict verdict = judge_join(&t, offset);
    for (unsigned i = 0; i < LONGEST_TRIAL && verdict == JP_UNDECIDED; i++) {
        jp_instruction in;
        if (!jp_dataflow_decode(dataflow, offset, &in))
            break;
        verdict = step(&t, &in);
        if (verdict != JP_UNDECIDED || jp_decode_ends_path(&in))
            break;
        if (jp_decode_may_fall_through(&in)) {
            if (guess == JP_GUESS_RETURN)
                break;
            sure_of_path = false;
        }
        jp_machine_branch(&t.machine, &in, false);
        offset = in.flow == JP_FLOW_JUMP ? in.target : in.next;
        verdict = judge_join(&t, offset);
    }
    /* After a call, a contradiction may only mean that the call does not return. */
    return sure_of_path || verdict == JP_CONFIRMED ? verdict : JP_UNDECIDED;
}
