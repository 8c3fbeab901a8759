/* Which edges the analysis follows, and how it guesses the doubtful ones. */
#include "arch/dataflow.h"

#include <stdlib.h>

typedef struct {
    bool is_queued;    /* a call that has been queued for a decision */
    bool returns;      /* a call that is taken to return */
    bool is_ambiguous; /* a return and a jump table are equally likely to lead here */
    uint8_t dispatch;  /* of a computed jump: 1 + its index */
} note;

typedef struct {
    jp_dataflow *dataflow;
    note *notes;
    jp_buffer calls;                     /* a worklist of calls that await a decision */
    jp_buffer cases[JP_MOST_DISPATCHES]; /* the offsets that each dispatch leads to */
    bool makes_calls;
    bool has_skipped_code; /* some code that may run was left out, and it could jump anywhere */
} solver;

static note *note_at(const solver *s, size_t offset) {
    return &s->notes[offset / JP_INSTRUCTION_SIZE];
}

static void note_dispatch(solver *s, size_t offset, const jp_machine *machine) {
    note *note = note_at(s, offset);
    if (!note->dispatch)
        note->dispatch = (uint8_t)(jp_dataflow_dispatch_for(s->dataflow, machine) + 1);
    jp_machine *from = &s->dataflow->dispatches[note->dispatch - 1];
    if (jp_machine_join(from, machine))
        JP_FOR_EACH(size_t, start, &s->cases[note->dispatch - 1])
            jp_dataflow_reach(s->dataflow, *start, from);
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
    } else if (in.flow == JP_FLOW_CALL && !note->is_queued) {
        note->is_queued = s->makes_calls = true;
        jp_worklist_push(&s->calls, offset);
    } else if (in.flow == JP_FLOW_COMPUTED) {
        note_dispatch(s, offset, &machine);
    }
}

/* A call returns, unless what follows cannot take its state or looks more like a switch's case. */
static void decide_call(solver *s, size_t offset) {
    jp_instruction call;
    jp_machine after;
    if (!jp_dataflow_run(s->dataflow, offset, &call, &after) || call.next >= s->dataflow->size)
        return;
    const jp_machine *from;
    bool is_reached = jp_dataflow_state(s->dataflow, call.next);
    enum jp_verdict as_case =
        is_reached ? JP_REFUTED : jp_dataflow_try_dispatches(s->dataflow, call.next, &after, &from);
    enum jp_verdict as_return = jp_trial_run(s->dataflow, call.next, &after, JP_GUESS_RETURN);
    if (is_reached && !jp_machine_has_rule(&after))
        return; /* its return address is lost, so it cannot return */
    if (as_return > as_case) {
        note_at(s, offset)->returns = true;
        jp_dataflow_reach(s->dataflow, call.next, &after);
    } else if (as_return == as_case && as_return != JP_REFUTED) {
        note_at(s, call.next)->is_ambiguous = s->has_skipped_code = true;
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
static bool needs_proof(const solver *s, const jp_machine *from) {
    return s->has_skipped_code || (s->makes_calls && jp_machine_saved_at(from, JP_LR) <= 0);
}

static void try_case(solver *s, size_t offset, enum jp_verdict threshold) {
    const jp_machine *from;
    enum jp_verdict verdict = jp_dataflow_try_dispatches(s->dataflow, offset, NULL, &from);
    if (from && verdict >= (needs_proof(s, from) ? JP_CONFIRMED : threshold)) {
        jp_worklist_push(&s->cases[from - s->dataflow->dispatches], offset);
        jp_dataflow_reach(s->dataflow, offset, from);
        propagate(s);
    } else if (threshold == JP_UNDECIDED) {
        s->has_skipped_code = true;
    }
}

static void try_unreached_blocks(solver *s, enum jp_verdict threshold) {
    bool starts_block = false;
    for (jp_instruction in = {.next = 0}; jp_dataflow_decode(s->dataflow, in.next, &in);) {
        size_t offset = in.next - JP_INSTRUCTION_SIZE;
        bool is_reached = jp_dataflow_state(s->dataflow, offset),
             is_ambiguous = note_at(s, offset)->is_ambiguous;
        if (in.operation == JP_OP_PADDING && !is_reached && !is_ambiguous)
            continue;
        if (starts_block && !is_reached && !is_ambiguous)
            try_case(s, offset, threshold);
        starts_block = jp_decode_ends_block(&in) || note_at(s, offset)->is_queued;
    }
}

static void run_pass(solver *s) {
    memset(s->notes, 0, s->dataflow->size / JP_INSTRUCTION_SIZE * sizeof *s->notes);
    for (size_t i = 0; i < s->dataflow->dispatch_count; i++)
        s->cases[i].size = 0;
    s->has_skipped_code = false;
    jp_dataflow_restart(s->dataflow);
    propagate(s);
    if (s->dataflow->dispatch_count > 0) {
        try_unreached_blocks(s, JP_CONFIRMED);
        try_unreached_blocks(s, JP_UNDECIDED);
    }
}

bool jp_dataflow_follow_edges(jp_dataflow *dataflow) {
    solver s = {.dataflow = dataflow,
                .notes = calloc(dataflow->size / JP_INSTRUCTION_SIZE + 1, sizeof *s.notes)};
    if (!s.notes)
        return false;
    run_pass(&s);
    /* The first pass decided on calls before it knew of every computed jump. */
    if (dataflow->dispatch_count > 0)
        run_pass(&s);
    bool has_failed = s.calls.failed;
    free(s.notes);
    jp_buffer_free(&s.calls);
    for (size_t i = 0; i < dataflow->dispatch_count; i++) {
        has_failed |= s.cases[i].failed;
        jp_buffer_free(&s.cases[i]);
    }
    return !has_failed;
}
