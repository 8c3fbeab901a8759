/* Which edges the analysis follows, and how it guesses the doubtful ones. */
#include "arch/dataflow.h"

#include <stdlib.h>

#include "arch/aarch64/trial.h"

typedef struct {
    bool is_listed;   /* a call that has been listed for a decision */
    bool returns;     /* a call that is taken to return */
    bool is_tied;     /* a call and a table both lead here, for all we can tell */
    uint8_t dispatch; /* of a computed jump: 1 + its index */
} note;

/* The computed jumps that share a frame. */
typedef struct {
    jp_machine state;
    jp_buffer cases; /* offsets */
} dispatch;

typedef struct {
    jp_dataflow *dataflow;
    note *notes;
    jp_buffer calls; /* a worklist of calls that await a decision */
    dispatch dispatches[JP_MOST_DISPATCHES];
    size_t dispatch_count;
    bool makes_calls;
    bool lost_path; /* some code that may run was left out, and it could jump anywhere */
} solver;

static note *note_at(const solver *s, size_t offset) {
    return &s->notes[offset / JP_INSTRUCTION_SIZE];
}

static bool decode(const solver *s, size_t offset, jp_instruction *in) {
    return jp_decode_at(s->dataflow->code, s->dataflow->size, offset, in);
}

static void note_dispatch(solver *s, size_t offset, const jp_machine *machine) {
    note *note = note_at(s, offset);
    if (!note->dispatch) {
        size_t i = 0;
        while (i < s->dispatch_count && !jp_trial_agree(&s->dispatches[i].state, machine))
            i++;
        if (i == s->dispatch_count && i < JP_MOST_DISPATCHES)
            s->dispatches[s->dispatch_count++].state = *machine;
        note->dispatch = (uint8_t)(i < JP_MOST_DISPATCHES ? i + 1 : i);
    }
    dispatch *from = &s->dispatches[note->dispatch - 1];
    if (jp_machine_join(&from->state, machine))
        JP_FOR_EACH(size_t, start, &from->cases)
            jp_dataflow_reach(s->dataflow, *start, &from->state);
}

static void update_successors(solver *s, size_t offset) {
    jp_instruction in;
    jp_machine machine;
    note *note = note_at(s, offset);
    if (!jp_dataflow_run(s->dataflow, offset, &in, &machine))
        return;
    if (in.flow == JP_FLOW_JUMP || in.flow == JP_FLOW_BRANCH)
        jp_dataflow_reach(s->dataflow, in.target, &machine);
    if (in.flow == JP_FLOW_NEXT || in.flow == JP_FLOW_BRANCH || note->returns) {
        jp_machine_branch(&machine, &in, false);
        jp_dataflow_reach(s->dataflow, in.next, &machine);
    } else if (in.flow == JP_FLOW_CALL && !note->is_listed) {
        note->is_listed = s->makes_calls = true;
        jp_worklist_push(&s->calls, offset);
    } else if (in.flow == JP_FLOW_COMPUTED) {
        note_dispatch(s, offset, &machine);
    }
}

/* The best verdict on offset as a case of any computed jump that disagrees with `except`. *best is
 * that jump, or NULL if several share the verdict. */
static enum jp_verdict try_dispatches(solver *s, size_t offset, const jp_machine *except,
                                      dispatch **best) {
    enum jp_verdict best_verdict = JP_REFUTED;
    *best = NULL;
    for (dispatch *from = s->dispatches; from < s->dispatches + s->dispatch_count; from++) {
        if (except && jp_trial_agree(&from->state, except))
            continue;
        enum jp_verdict verdict = jp_trial_run(s->dataflow, offset, &from->state);
        if (verdict >= best_verdict)
            *best = verdict > best_verdict ? from : NULL;
        if (verdict > best_verdict)
            best_verdict = verdict;
    }
    return best_verdict;
}

/* A call returns, unless what follows cannot take its state or looks more like a switch's case. */
static void decide_call(solver *s, size_t offset) {
    jp_instruction call;
    jp_machine after;
    if (!jp_dataflow_run(s->dataflow, offset, &call, &after) || call.next >= s->dataflow->size)
        return;
    dispatch *from;
    bool is_reached = jp_dataflow_state(s->dataflow, call.next);
    enum jp_verdict as_case = is_reached ? JP_REFUTED : try_dispatches(s, call.next, &after, &from);
    enum jp_verdict own = jp_trial_run(s->dataflow, call.next, &after);
    if (is_reached && jp_machine_rule_now(&after).kind == JP_RULE_NONE)
        return; /* its return address is lost, so it cannot return */
    if (own > as_case) {
        note_at(s, offset)->returns = true;
        jp_dataflow_reach(s->dataflow, call.next, &after);
    } else if (own == as_case && own != JP_REFUTED) {
        note_at(s, call.next)->is_tied = s->lost_path = true;
    }
}

static void propagate(solver *s) {
    for (size_t offset;;) {
        if (jp_worklist_pop(&s->dataflow->changed, &offset))
            update_successors(s, offset);
        else if (jp_worklist_pop(&s->calls, &offset))
            decide_call(s, offset);
        else
            return;
    }
}

/* A jump with no frame may be a tail call, and the block a handler for a callee's exceptions. */
static bool needs_proof(const solver *s, const dispatch *from) {
    return s->lost_path || (s->makes_calls && jp_machine_saved_at(&from->state, JP_LR) <= 0);
}

static void try_case(solver *s, size_t offset, enum jp_verdict least) {
    dispatch *from;
    enum jp_verdict verdict = try_dispatches(s, offset, NULL, &from);
    if (from && verdict >= (needs_proof(s, from) ? JP_CONFIRMED : least)) {
        jp_worklist_push(&from->cases, offset);
        jp_dataflow_reach(s->dataflow, offset, &from->state);
        propagate(s);
    } else if (least == JP_OPEN) {
        s->lost_path = true;
    }
}

static void try_unreached_blocks(solver *s, enum jp_verdict least) {
    bool starts_block = false;
    for (jp_instruction in = {.next = 0}; decode(s, in.next, &in);) {
        size_t offset = in.next - JP_INSTRUCTION_SIZE;
        bool is_reached = jp_dataflow_state(s->dataflow, offset),
             is_tied = note_at(s, offset)->is_tied;
        if (in.operation == JP_OP_PADDING && !is_reached && !is_tied)
            continue;
        if (starts_block && !is_reached && !is_tied)
            try_case(s, offset, least);
        starts_block = jp_decode_ends_block(&in) || note_at(s, offset)->is_listed;
    }
}

static void run_pass(solver *s) {
    memset(s->notes, 0, s->dataflow->size / JP_INSTRUCTION_SIZE * sizeof *s->notes);
    for (size_t i = 0; i < s->dispatch_count; i++)
        s->dispatches[i].cases.size = 0;
    s->lost_path = false;
    jp_dataflow_restart(s->dataflow);
    propagate(s);
    if (s->dispatch_count > 0) {
        try_unreached_blocks(s, JP_CONFIRMED);
        try_unreached_blocks(s, JP_OPEN);
    }
}

bool jp_dataflow_follow_edges(jp_dataflow *dataflow) {
    solver s = {.dataflow = dataflow,
                .notes = calloc(dataflow->size / JP_INSTRUCTION_SIZE + 1, sizeof *s.notes)};
    if (!s.notes)
        return false;
    run_pass(&s);
    /* The first pass decided on calls before it knew of every computed jump. */
    if (s.dispatch_count > 0)
        run_pass(&s);
    bool has_failed = s.calls.failed;
    free(s.notes);
    jp_buffer_free(&s.calls);
    for (size_t i = 0; i < s.dispatch_count; i++) {
        has_failed |= s.dispatches[i].cases.failed;
        jp_buffer_free(&s.dispatches[i].cases);
    }
    return !has_failed;
}
