/* States flow along the edges that instructions name, and are joined where paths meet. Two kinds
 * of edge have to be guessed, and trial.c checks each guess:
 *
 *   - from a call to the next instruction, since the call may never return;
 *   - from a computed jump to code that nothing else reaches, since its table is out of sight.
 */
#include "arch/aarch64/walk.h"

#include <stdlib.h>

#include "arch/aarch64/trial.h"

enum { MOST_DISPATCHES = 4 }; /* distinct frames at computed jumps; compilers make one or two */

typedef struct {
    bool is_met;      /* a call that has been listed for a decision */
    bool goes_on;     /* a call that is taken to return */
    bool is_tied;     /* a call and a table both lead here, for all we can tell */
    uint8_t dispatch; /* of a computed jump: 1 + its index */
} note;

/* The computed jumps that share a frame. */
typedef struct {
    jp_machine state;
    jp_buffer cases; /* offsets */
} dispatch;

typedef struct {
    jp_walk *walk;
    note *notes;
    jp_buffer changed; /* offsets of instructions whose successors are out of date */
    jp_buffer calls;   /* offsets of calls that await a decision */
    dispatch dispatches[MOST_DISPATCHES];
    size_t dispatch_count;
    bool makes_calls;
    bool lost_path; /* some code that may run was left out, and it could jump anywhere */
} walker;

static note *note_at(const walker *w, size_t offset) {
    return &w->notes[offset / JP_INSTRUCTION_SIZE];
}

static void push(jp_buffer *offsets, size_t offset) {
    jp_buffer_add(offsets, &offset, sizeof offset);
}

static bool pop(jp_buffer *offsets, size_t *offset) {
    if (offsets->failed || offsets->size == 0)
        return false;
    offsets->size -= sizeof *offset;
    memcpy(offset, offsets->bytes + offsets->size, sizeof *offset);
    return true;
}

static bool decode(const walker *w, size_t offset, jp_instruction *in) {
    return jp_decode_at(w->walk->code, w->walk->size, offset, in);
}

/* Most instructions change nothing that is tracked, so they share the newest state. */
static uint32_t keep_state(jp_buffer *states, const jp_machine *machine) {
    if (!states->size ||
        memcmp(states->bytes + states->size - sizeof *machine, machine, sizeof *machine) != 0)
        jp_buffer_add(states, machine, sizeof *machine);
    return (uint32_t)(states->size / sizeof *machine);
}

static void reach(walker *w, size_t offset, const jp_machine *machine) {
    if (offset >= w->walk->size || w->walk->states.failed)
        return;
    const jp_machine *known = jp_walk_state(w->walk, offset);
    jp_machine joined = known ? *known : *machine;
    if (known && !jp_machine_join(&joined, machine))
        return;
    w->walk->state_at[offset / JP_INSTRUCTION_SIZE] = keep_state(&w->walk->states, &joined);
    push(&w->changed, offset);
}

static void note_dispatch(walker *w, size_t offset, const jp_machine *machine) {
    note *note = note_at(w, offset);
    if (!note->dispatch) {
        size_t i = 0;
        while (i < w->dispatch_count && !jp_trial_agree(&w->dispatches[i].state, machine))
            i++;
        if (i == w->dispatch_count && i < MOST_DISPATCHES)
            w->dispatches[w->dispatch_count++].state = *machine;
        note->dispatch = (uint8_t)(i < MOST_DISPATCHES ? i + 1 : i);
    }
    dispatch *from = &w->dispatches[note->dispatch - 1];
    if (jp_machine_join(&from->state, machine))
        for (size_t i = 0; i < from->cases.size / sizeof(size_t); i++)
            reach(w, ((const size_t *)from->cases.bytes)[i], &from->state);
}

/* Runs the instruction at a reached offset. */
static bool run(const walker *w, size_t offset, jp_instruction *in, jp_machine *after) {
    if (!decode(w, offset, in))
        return false;
    *after = *jp_walk_state(w->walk, offset);
    jp_machine_step(after, in);
    return true;
}

static void update_successors(walker *w, size_t offset) {
    jp_instruction in;
    jp_machine machine;
    note *note = note_at(w, offset);
    if (!run(w, offset, &in, &machine))
        return;
    if (in.flow == JP_FLOW_JUMP || in.flow == JP_FLOW_BRANCH)
        reach(w, in.target, &machine);
    if (in.flow == JP_FLOW_NEXT || in.flow == JP_FLOW_BRANCH || note->goes_on) {
        jp_machine_fall_through(&machine, &in);
        reach(w, in.next, &machine);
    } else if (in.flow == JP_FLOW_CALL && !note->is_met) {
        note->is_met = w->makes_calls = true;
        push(&w->calls, offset);
    } else if (in.flow == JP_FLOW_COMPUTED) {
        note_dispatch(w, offset, &machine);
    }
}

/* The best verdict on offset as a case of any computed jump that disagrees with `except`. *best is
 * that jump, or NULL if several share the verdict. */
static enum jp_verdict try_dispatches(walker *w, size_t offset, const jp_machine *except,
                                      dispatch **best) {
    enum jp_verdict best_verdict = JP_REFUTED;
    *best = NULL;
    for (dispatch *from = w->dispatches; from < w->dispatches + w->dispatch_count; from++) {
        if (except && jp_trial_agree(&from->state, except))
            continue;
        enum jp_verdict verdict = jp_trial_run(w->walk, offset, &from->state);
        if (verdict >= best_verdict)
            *best = verdict > best_verdict ? from : NULL;
        if (verdict > best_verdict)
            best_verdict = verdict;
    }
    return best_verdict;
}

/* A call returns, unless what follows cannot take its state or looks more like a switch's case. */
static void decide_call(walker *w, size_t offset) {
    jp_instruction call;
    jp_machine after;
    if (!run(w, offset, &call, &after) || call.next >= w->walk->size)
        return;
    dispatch *from;
    bool is_reached = jp_walk_state(w->walk, call.next);
    enum jp_verdict rival = is_reached ? JP_REFUTED : try_dispatches(w, call.next, &after, &from);
    enum jp_verdict own = jp_trial_run(w->walk, call.next, &after);
    if (is_reached && jp_machine_rule_now(&after).kind == JP_RULE_NONE)
        return; /* it has lost its way back, so it does not mean to return */
    if (own > rival) {
        note_at(w, offset)->goes_on = true;
        reach(w, call.next, &after);
    } else if (own == rival && own != JP_REFUTED) {
        note_at(w, call.next)->is_tied = w->lost_path = true;
    }
}

static void settle(walker *w) {
    for (size_t offset;;) {
        if (pop(&w->changed, &offset))
            update_successors(w, offset);
        else if (pop(&w->calls, &offset))
            decide_call(w, offset);
        else
            return;
    }
}

/* A jump with no frame may be a tail call, and the block a handler for a callee's exceptions. */
static bool needs_proof(const walker *w, const dispatch *from) {
    return w->lost_path || (w->makes_calls && jp_machine_saved_at(&from->state, JP_LR) <= 0);
}

static void try_case(walker *w, size_t offset, enum jp_verdict least) {
    dispatch *from;
    enum jp_verdict verdict = try_dispatches(w, offset, NULL, &from);
    if (from && verdict >= (needs_proof(w, from) ? JP_CONFIRMED : least)) {
        push(&from->cases, offset);
        reach(w, offset, &from->state);
        settle(w);
    } else if (least == JP_OPEN) {
        w->lost_path = true;
    }
}

static void try_unreached_blocks(walker *w, enum jp_verdict least) {
    bool starts_block = false;
    for (jp_instruction in = {.next = 0}; decode(w, in.next, &in);) {
        size_t offset = in.next - JP_INSTRUCTION_SIZE;
        bool is_reached = jp_walk_state(w->walk, offset), is_tied = note_at(w, offset)->is_tied;
        if (in.operation == JP_OP_PADDING && !is_reached && !is_tied)
            continue;
        if (starts_block && !is_reached && !is_tied)
            try_case(w, offset, least);
        starts_block = jp_decode_ends_block(&in) || note_at(w, offset)->is_met;
    }
}

static void run_pass(walker *w) {
    size_t count = w->walk->size / JP_INSTRUCTION_SIZE;
    memset(w->walk->state_at, 0, count * sizeof *w->walk->state_at);
    memset(w->notes, 0, count * sizeof *w->notes);
    for (size_t i = 0; i < w->dispatch_count; i++)
        w->dispatches[i].cases.size = 0;
    w->walk->states.size = 0;
    w->lost_path = false;
    jp_machine entry;
    jp_machine_enter(&entry);
    reach(w, 0, &entry);
    settle(w);
    if (w->dispatch_count > 0) {
        try_unreached_blocks(w, JP_CONFIRMED);
        try_unreached_blocks(w, JP_OPEN);
    }
}

static void check_returns(walker *w) {
    for (jp_instruction in = {.next = 0}; decode(w, in.next, &in);) {
        const jp_machine *machine = jp_walk_state(w->walk, in.next - JP_INSTRUCTION_SIZE);
        int32_t growth;
        if (machine && in.flow == JP_FLOW_RETURN && jp_machine_growth(machine, &growth)) {
            w->walk->returns |= growth == 0;
            w->walk->returns_astray |= growth != 0;
        }
    }
}

static bool release(jp_buffer *buffer) {
    bool was_enough = !buffer->failed;
    jp_buffer_free(buffer);
    return was_enough;
}

bool jp_walk_function(jp_walk *walk, const uint8_t *code, size_t size) {
    size_t count = size / JP_INSTRUCTION_SIZE;
    *walk = (jp_walk){.code = code,
                      .size = count * JP_INSTRUCTION_SIZE,
                      .state_at = calloc(count + 1, sizeof *walk->state_at)};
    walker w = {.walk = walk, .notes = calloc(count + 1, sizeof *w.notes)};
    bool is_done = walk->state_at && w.notes;
    if (is_done) {
        run_pass(&w);
        /* The first pass decided on calls before it knew of every computed jump. */
        if (w.dispatch_count > 0)
            run_pass(&w);
        check_returns(&w);
    }
    free(w.notes);
    is_done &= release(&w.changed);
    is_done &= release(&w.calls);
    for (size_t i = 0; i < w.dispatch_count; i++)
        is_done &= release(&w.dispatches[i].cases);
    return is_done && !walk->states.failed;
}

void jp_walk_free(jp_walk *walk) {
    free(walk->state_at);
    jp_buffer_free(&walk->states);
}
