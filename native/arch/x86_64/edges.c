/* Which edges the analysis follows, and how it guesses the doubtful ones. */
#include "arch/dataflow.h"

#include <stdlib.h>

/* An offset's flags. Only JUMPED_TO outlasts a pass. */
enum {
    JUMPED_TO = 1 << 0,
    CERTAIN = 1 << 1,   /* reached without a guess */
    QUEUED = 1 << 2,    /* a call that has been queued for a decision */
    RETURNS = 1 << 3,   /* a call that is taken to return */
    REFUTED = 1 << 4,   /* the call before it seems not to return */
    AMBIGUOUS = 1 << 5, /* a return and a jump table are equally likely to lead here */
};

typedef struct {
    jp_dataflow *dataflow;
    uint8_t *flags;
    jp_buffer calls;          /* a worklist of calls that await a decision */
    jp_buffer deferred_calls; /* those followed by a jump's target, which is analysed first */
    bool guessing;
    bool makes_calls;
    bool has_skipped_code; /* some code that may run was left out, and it could jump anywhere */
} solver;

static void reach(solver *s, size_t offset, const jp_machine *machine) {
    if (jp_dataflow_reach(s->dataflow, offset, machine) && !s->guessing)
        s->flags[offset] |= CERTAIN;
}

static size_t skip_padding(const solver *s, size_t offset) {
    jp_instruction in;
    while (jp_dataflow_decode(s->dataflow, offset, &in) && in.operation == JP_OP_PADDING &&
           !s->dataflow->state_at[offset])
        offset = in.next;
    return offset;
}

static void note_dispatch(solver *s, const jp_instruction *in, const jp_machine *machine) {
    if (in->source != JP_NO_REGISTER) {
        uint16_t kind = machine->registers[in->source].kind;
        if (kind == JP_VALUE_CONSTANT || kind == JP_VALUE_LARGE_CONSTANT)
            return; /* a tail call in the large code model */
    }
    size_t i = jp_dataflow_dispatch_for(s->dataflow, machine);
    jp_machine_join(&s->dataflow->dispatches[i], machine);
}

static void note_call(solver *s, size_t offset, const jp_instruction *call) {
    if (s->flags[offset] & QUEUED)
        return;
    s->flags[offset] |= QUEUED;
    s->makes_calls |= call->flow == JP_FLOW_CALL;
    size_t next = skip_padding(s, call->next);
    if (next < s->dataflow->size)
        jp_worklist_push(s->flags[next] & JUMPED_TO ? &s->deferred_calls : &s->calls, offset);
}

static void update_successors(solver *s, size_t offset) {
    jp_instruction in;
    jp_machine machine;
    if (!jp_dataflow_run(s->dataflow, offset, &in, &machine)) {
        s->has_skipped_code = true;
    } else if (in.flow == JP_FLOW_NEXT || s->flags[offset] & RETURNS) {
        reach(s, in.next, &machine);
    } else if (jp_decode_may_fall_through(&in)) {
        note_call(s, offset, &in);
    } else if (in.flow == JP_FLOW_JUMP) {
        reach(s, in.target, &machine);
    } else if (in.flow == JP_FLOW_BRANCH) {
        jp_machine taken = machine;
        jp_machine_branch(&taken, &in, true);
        reach(s, in.target, &taken);
        jp_machine_branch(&machine, &in, false);
        reach(s, in.next, &machine);
    } else if (in.flow == JP_FLOW_COMPUTED) {
        note_dispatch(s, &in, &machine);
    }
}

/* A call returns, unless what follows cannot take its state or looks more like a switch's case. */
static void decide_call(solver *s, size_t offset) {
    jp_instruction call;
    jp_machine after;
    if (!jp_dataflow_run(s->dataflow, offset, &call, &after))
        return;
    size_t next = skip_padding(s, call.next);
    const jp_machine *dispatch;
    enum jp_verdict as_case = JP_REFUTED;
    if (!jp_dataflow_state(s->dataflow, next))
        as_case = jp_dataflow_try_dispatches(s->dataflow, next, &after, &dispatch);
    enum jp_guess guess = as_case == JP_REFUTED ? JP_GUESS_RETURN : JP_GUESS_CONTESTED;
    enum jp_verdict as_return = jp_trial_run(s->dataflow, call.next, &after, guess);
    if (as_return > as_case) {
        s->flags[offset] |= RETURNS;
        reach(s, call.next, &after);
    } else if (as_return == as_case && as_return != JP_REFUTED) {
        s->flags[next] |= AMBIGUOUS;
        s->has_skipped_code = true;
    } else {
        s->flags[next] |= REFUTED;
    }
}

static void propagate(solver *s) {
    for (size_t offset;;) {
        while (jp_worklist_pop(&s->dataflow->changed, &offset))
            update_successors(s, offset);
        if (!jp_worklist_pop(&s->calls, &offset) && !jp_worklist_pop(&s->deferred_calls, &offset))
            return;
        s->guessing = true;
        decide_call(s, offset);
    }
}

static void enter_block(solver *s, size_t offset, const jp_machine *state) {
    s->guessing = true;
    reach(s, offset, state);
    propagate(s);
}

static void enter_if_confirmed(solver *s, size_t offset) {
    const jp_machine *dispatch;
    if (jp_dataflow_try_dispatches(s->dataflow, offset, NULL, &dispatch) == JP_CONFIRMED &&
        dispatch)
        enter_block(s, offset, dispatch);
}

/* A jump with no frame may be a tail call, and the block a handler for a callee's exceptions. */
static bool needs_proof(const solver *s, const jp_machine *dispatch) {
    int32_t growth;
    return s->has_skipped_code ||
           (s->makes_calls && jp_machine_growth(dispatch, &growth) && growth == 0);
}

static void enter_if_plausible(solver *s, size_t offset) {
    const jp_machine *dispatch;
    enum jp_verdict verdict = jp_dataflow_try_dispatches(s->dataflow, offset, NULL, &dispatch);
    if (dispatch && verdict >= (needs_proof(s, dispatch) ? JP_CONFIRMED : JP_UNDECIDED))
        enter_block(s, offset, dispatch);
    else
        s->has_skipped_code = true;
}

/* A block that contradicts the rest may run all the same, so what it leads to is unknown. */
static void enter_unknown_if_refuted(solver *s, size_t offset) {
    static const jp_machine NOTHING_KNOWN;
    const jp_machine *dispatch;
    if (jp_dataflow_try_dispatches(s->dataflow, offset, NULL, &dispatch) == JP_REFUTED)
        enter_block(s, offset, &NOTHING_KNOWN);
}

static void visit_unreached_blocks(solver *s, void (*visit)(solver *, size_t)) {
    bool starts_block = false;
    jp_instruction in;
    for (size_t offset = 0; offset < s->dataflow->size;) {
        if (!jp_dataflow_decode(s->dataflow, offset, &in)) {
            do
                offset++;
            while (offset < s->dataflow->size && !s->dataflow->state_at[offset]);
            continue;
        }
        if (in.operation != JP_OP_PADDING) {
            starts_block |= (s->flags[offset] & REFUTED) != 0;
            if (starts_block && !s->dataflow->state_at[offset] && !(s->flags[offset] & AMBIGUOUS))
                visit(s, offset);
            starts_block = in.flow == JP_FLOW_JUMP || jp_decode_ends_path(&in);
        }
        starts_block |= in.flow == JP_FLOW_TRAP;
        offset = in.next;
    }
}

/* Data among the code may mislead this, but it only sets the order of the guesses. */
static void note_jump_targets(solver *s) {
    jp_instruction in = {.next = 0};
    while (jp_dataflow_decode(s->dataflow, in.next, &in)) {
        bool jumps = in.flow == JP_FLOW_JUMP || in.flow == JP_FLOW_BRANCH;
        if (jumps && in.target < s->dataflow->size)
            s->flags[in.target] |= JUMPED_TO;
    }
}

static void run_pass(solver *s) {
    for (size_t offset = 0; offset < s->dataflow->size; offset++)
        s->flags[offset] &= JUMPED_TO;
    s->flags[0] |= CERTAIN;
    s->guessing = s->has_skipped_code = false;
    jp_dataflow_restart(s->dataflow);
    propagate(s);
    if (s->dataflow->dispatch_count > 0) {
        visit_unreached_blocks(s, enter_if_confirmed);
        visit_unreached_blocks(s, enter_if_plausible);
        visit_unreached_blocks(s, enter_unknown_if_refuted);
    }
}

/* Code after a call must be there for a reason. If that call does not lead to it and nothing else
 * does, an earlier guess was wrong: a callee may have popped its arguments, say. */
static void drop_unsound_guesses(solver *s) {
    bool sound = true;
    for (size_t offset = 0; offset < s->dataflow->size; offset++)
        sound &= !(s->flags[offset] & REFUTED) || s->dataflow->state_at[offset];
    for (size_t offset = 0; !sound && offset < s->dataflow->size; offset++)
        if (!(s->flags[offset] & CERTAIN))
            s->dataflow->state_at[offset] = 0;
}

bool jp_dataflow_follow_edges(jp_dataflow *dataflow) {
    solver s = {.dataflow = dataflow, .flags = calloc(dataflow->size + 1, 1)};
    if (!s.flags)
        return false;
    note_jump_targets(&s);
    run_pass(&s);
    /* The first pass decided on calls before it knew of every computed jump. */
    if (dataflow->dispatch_count > 0)
        run_pass(&s);
    drop_unsound_guesses(&s);
    bool has_failed = s.calls.failed || s.deferred_calls.failed;
    free(s.flags);
    jp_buffer_free(&s.calls);
    jp_buffer_free(&s.deferred_calls);
    return !has_failed;
}
