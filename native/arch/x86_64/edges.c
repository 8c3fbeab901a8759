/* States flow along the edges that instructions name, and are joined where paths meet. Two kinds
 * of edge have to be guessed, and trial.c checks each guess:
 *
 *   - from a call to the next instruction, since the call may never return;
 *   - from a computed jump to code that nothing else reaches, since its table is out of sight.
 */
#include "arch/x86_64/walk.h"

#include <stdlib.h>
#include <string.h>

#include "arch/x86_64/trial.h"

enum { MOST_DISPATCHES = 4 }; /* distinct frames at computed jumps; compilers make one or two */

/* What is noted about an offset. Only JUMPED_TO outlasts a pass. */
enum {
    JUMPED_TO = 1 << 0,
    CERTAIN = 1 << 1, /* reached without a guess */
    MET = 1 << 2,     /* a call that has been listed for a decision */
    GOES_ON = 1 << 3, /* a call that is taken to return */
    REFUTED = 1 << 4, /* the call before it seems not to return */
    TIED = 1 << 5,    /* a call and a table both lead here, for all we can tell */
};

typedef struct {
    uint32_t *offsets;
    size_t count, capacity;
} offset_list;

typedef struct {
    jp_walk *walk;
    uint8_t *notes;
    size_t state_count, state_capacity;
    offset_list changed;     /* instructions whose successors are out of date */
    offset_list calls;       /* calls that await a decision */
    offset_list calls_later; /* those followed by a jump's target, which had better come first */
    jp_machine dispatches[MOST_DISPATCHES]; /* the states at computed jumps */
    size_t dispatch_count;
    bool guessing;
    bool makes_calls;
    bool lost_path; /* some code that may run was left out, and it could jump anywhere */
    bool out_of_memory;
} walker;

/* Returns an array with room for one more item, or NULL, leaving the old one as it was. */
static void *make_room(walker *w, void *items, size_t count, size_t *capacity, size_t item_size) {
    if (count < *capacity)
        return items;
    size_t larger = 2 * count + 64;
    items = larger < UINT32_MAX ? realloc(items, larger * item_size) : NULL;
    if (items)
        *capacity = larger;
    else
        w->out_of_memory = true;
    return items;
}

static void append(walker *w, offset_list *list, size_t offset) {
    uint32_t *offsets = make_room(w, list->offsets, list->count, &list->capacity, sizeof *offsets);
    if (offsets) {
        list->offsets = offsets;
        offsets[list->count++] = (uint32_t)offset;
    }
}

/* Most instructions change nothing that is tracked, so they share the newest state. */
static uint32_t keep_state(walker *w, const jp_machine *machine) {
    jp_machine *states = w->walk->states;
    if (w->state_count > 1 && memcmp(&states[w->state_count - 1], machine, sizeof *machine) == 0)
        return (uint32_t)w->state_count - 1;
    states = make_room(w, states, w->state_count, &w->state_capacity, sizeof *states);
    if (!states)
        return 0;
    w->walk->states = states;
    states[w->state_count] = *machine;
    return (uint32_t)w->state_count++;
}

static void reach(walker *w, size_t offset, const jp_machine *machine) {
    if (offset >= w->walk->size)
        return;
    const jp_machine *known = jp_walk_state(w->walk, offset);
    jp_machine joined = known ? *known : *machine;
    if (known && !jp_machine_join(&joined, machine))
        return;
    w->walk->state_at[offset] = keep_state(w, &joined);
    w->notes[offset] |= w->guessing ? 0 : CERTAIN;
    append(w, &w->changed, offset);
}

static bool decode(const walker *w, size_t offset, jp_instruction *in) {
    return jp_decode_at(w->walk->code, w->walk->size, offset, in);
}

static size_t skip_padding(const walker *w, size_t offset) {
    jp_instruction in;
    while (decode(w, offset, &in) && in.operation == JP_OP_PADDING && !w->walk->state_at[offset])
        offset = in.next;
    return offset;
}

static void note_dispatch(walker *w, const jp_instruction *in, const jp_machine *machine) {
    if (in->source != JP_NO_REGISTER) {
        uint16_t kind = machine->registers[in->source].kind;
        if (kind == JP_VALUE_SMALL || kind == JP_VALUE_LARGE)
            return; /* a tail call in the large code model */
    }
    size_t i = 0;
    while (i < w->dispatch_count && !jp_trial_agree(&w->dispatches[i], machine))
        i++;
    if (i == w->dispatch_count && i < MOST_DISPATCHES)
        w->dispatches[w->dispatch_count++] = *machine;
    else
        jp_machine_join(&w->dispatches[i < MOST_DISPATCHES ? i : i - 1], machine);
}

static void note_call(walker *w, size_t offset, const jp_instruction *call) {
    if (w->notes[offset] & MET)
        return;
    w->notes[offset] |= MET;
    w->makes_calls |= call->flow == JP_FLOW_CALL;
    size_t next = skip_padding(w, call->next);
    if (next < w->walk->size)
        append(w, w->notes[next] & JUMPED_TO ? &w->calls_later : &w->calls, offset);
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
    if (!run(w, offset, &in, &machine)) {
        w->lost_path = true;
    } else if (in.flow == JP_FLOW_NEXT || w->notes[offset] & GOES_ON) {
        reach(w, in.next, &machine);
    } else if (jp_decode_is_doubtful(&in)) {
        note_call(w, offset, &in);
    } else if (in.flow == JP_FLOW_JUMP) {
        reach(w, in.target, &machine);
    } else if (in.flow == JP_FLOW_BRANCH) {
        jp_machine taken = machine;
        jp_machine_branch(&taken, &in, true);
        reach(w, in.target, &taken);
        jp_machine_branch(&machine, &in, false);
        reach(w, in.next, &machine);
    } else if (in.flow == JP_FLOW_COMPUTED) {
        note_dispatch(w, &in, &machine);
    }
}

/* The best verdict on offset as a case of any computed jump that disagrees with `except`. *best is
 * that jump's state, or NULL if several share the verdict. */
static enum jp_verdict try_dispatches(const walker *w, size_t offset, const jp_machine *except,
                                      const jp_machine **best) {
    enum jp_verdict best_verdict = JP_REFUTED;
    *best = NULL;
    for (size_t i = 0; i < w->dispatch_count; i++) {
        const jp_machine *dispatch = &w->dispatches[i];
        if (except && jp_trial_agree(dispatch, except))
            continue;
        enum jp_verdict verdict = jp_trial_run(w->walk, offset, dispatch, JP_GUESS_CASE);
        if (verdict >= best_verdict)
            *best = verdict > best_verdict ? dispatch : NULL;
        if (verdict > best_verdict)
            best_verdict = verdict;
    }
    return best_verdict;
}

/* A call returns, unless what follows cannot take its state or looks more like a switch's case. */
static void decide_call(walker *w, size_t offset) {
    jp_instruction call;
    jp_machine after;
    if (!run(w, offset, &call, &after))
        return;
    size_t next = skip_padding(w, call.next);
    const jp_machine *dispatch;
    enum jp_verdict rival = JP_REFUTED;
    if (!jp_walk_state(w->walk, next))
        rival = try_dispatches(w, next, &after, &dispatch);
    enum jp_guess guess = rival == JP_REFUTED ? JP_GUESS_RETURN : JP_GUESS_CONTESTED;
    enum jp_verdict own = jp_trial_run(w->walk, call.next, &after, guess);
    if (own > rival) {
        w->notes[offset] |= GOES_ON;
        reach(w, call.next, &after);
    } else if (own == rival && own != JP_REFUTED) {
        w->notes[next] |= TIED;
        w->lost_path = true;
    } else {
        w->notes[next] |= REFUTED;
    }
}

static void settle(walker *w) {
    while (!w->out_of_memory) {
        if (w->changed.count > 0) {
            update_successors(w, w->changed.offsets[--w->changed.count]);
            continue;
        }
        offset_list *calls = w->calls.count > 0 ? &w->calls : &w->calls_later;
        if (calls->count == 0)
            return;
        w->guessing = true;
        decide_call(w, calls->offsets[--calls->count]);
    }
}

static void enter_block(walker *w, size_t offset, const jp_machine *state) {
    w->guessing = true;
    reach(w, offset, state);
    settle(w);
}

static void enter_if_confirmed(walker *w, size_t offset) {
    const jp_machine *dispatch;
    if (try_dispatches(w, offset, NULL, &dispatch) == JP_CONFIRMED && dispatch)
        enter_block(w, offset, dispatch);
}

/* A jump with no frame may be a tail call, and the block a handler for a callee's exceptions. */
static bool needs_proof(const walker *w, const jp_machine *dispatch) {
    int32_t growth;
    return w->lost_path || (w->makes_calls && jp_machine_growth(dispatch, &growth) && growth == 0);
}

static void enter_if_plausible(walker *w, size_t offset) {
    const jp_machine *dispatch;
    enum jp_verdict verdict = try_dispatches(w, offset, NULL, &dispatch);
    if (dispatch && verdict >= (needs_proof(w, dispatch) ? JP_CONFIRMED : JP_OPEN))
        enter_block(w, offset, dispatch);
    else
        w->lost_path = true;
}

/* A block that contradicts the rest may run all the same, so what it leads to is unknown. */
static void enter_blindly_if_refuted(walker *w, size_t offset) {
    static const jp_machine NOTHING_KNOWN;
    const jp_machine *dispatch;
    if (try_dispatches(w, offset, NULL, &dispatch) == JP_REFUTED)
        enter_block(w, offset, &NOTHING_KNOWN);
}

static void visit_unreached_blocks(walker *w, void (*visit)(walker *, size_t)) {
    bool starts_block = false;
    jp_instruction in;
    for (size_t offset = 0; offset < w->walk->size;) {
        if (!decode(w, offset, &in)) {
            do
                offset++;
            while (offset < w->walk->size && !w->walk->state_at[offset]);
            continue;
        }
        if (in.operation != JP_OP_PADDING) {
            starts_block |= (w->notes[offset] & REFUTED) != 0;
            if (starts_block && !w->walk->state_at[offset] && !(w->notes[offset] & TIED))
                visit(w, offset);
            starts_block = in.flow == JP_FLOW_JUMP || jp_decode_ends_path(&in);
        }
        starts_block |= in.flow == JP_FLOW_TRAP;
        offset = in.next;
    }
}

/* Data among the code may mislead this, but it only sets the order of the guesses. */
static void note_jump_targets(walker *w) {
    jp_instruction in = {.next = 0};
    while (decode(w, in.next, &in)) {
        bool jumps = in.flow == JP_FLOW_JUMP || in.flow == JP_FLOW_BRANCH;
        if (jumps && in.target < w->walk->size)
            w->notes[in.target] |= JUMPED_TO;
    }
}

static void run_pass(walker *w) {
    memset(w->walk->state_at, 0, w->walk->size * sizeof *w->walk->state_at);
    for (size_t offset = 0; offset < w->walk->size; offset++)
        w->notes[offset] &= JUMPED_TO;
    w->state_count = 1;
    w->guessing = w->lost_path = false;
    jp_machine entry;
    jp_machine_start(&entry);
    reach(w, 0, &entry);
    settle(w);
    if (w->dispatch_count > 0) {
        visit_unreached_blocks(w, enter_if_confirmed);
        visit_unreached_blocks(w, enter_if_plausible);
        visit_unreached_blocks(w, enter_blindly_if_refuted);
    }
}

/* Code after a call must be there for a reason. If that call does not lead to it and nothing else
 * does, an earlier guess was wrong: a callee may have popped its arguments, say. */
static void drop_unsound_guesses(walker *w) {
    bool sound = true;
    for (size_t offset = 0; offset < w->walk->size; offset++)
        sound &= !(w->notes[offset] & REFUTED) || w->walk->state_at[offset];
    for (size_t offset = 0; !sound && offset < w->walk->size; offset++)
        if (!(w->notes[offset] & CERTAIN))
            w->walk->state_at[offset] = 0;
}

static void check_returns(walker *w) {
    for (size_t offset = 0; offset < w->walk->size; offset++) {
        const jp_machine *machine = jp_walk_state(w->walk, offset);
        jp_instruction in;
        int32_t growth;
        if (machine && decode(w, offset, &in) && in.flow == JP_FLOW_RETURN &&
            jp_machine_growth(machine, &growth)) {
            w->walk->returns |= growth == 0;
            w->walk->returns_astray |= growth != 0;
        }
    }
}

bool jp_walk_function(jp_walk *walk, const uint8_t *code, size_t size) {
    *walk = (jp_walk){.code = code, .size = size, .state_at = calloc(size + 1, sizeof(uint32_t))};
    walker w = {.walk = walk, .notes = calloc(size + 1, 1)};
    w.out_of_memory = !walk->state_at || !w.notes;
    if (!w.out_of_memory) {
        note_jump_targets(&w);
        run_pass(&w);
        /* The first pass decided on calls before it knew of every computed jump. */
        if (w.dispatch_count > 0)
            run_pass(&w);
        drop_unsound_guesses(&w);
        check_returns(&w);
    }
    free(w.notes);
    free(w.changed.offsets);
    free(w.calls.offsets);
    free(w.calls_later.offsets);
    return !w.out_of_memory;
}

void jp_walk_free(jp_walk *walk) {
    free(walk->state_at);
    free(walk->states);
}
