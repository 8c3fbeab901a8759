/* A data-flow analysis of one function: the abstract machine's state at each instruction. Not for
 * handlers.
 *
 * States flow along the edges that instructions name, and are joined where paths meet. Two kinds of
 * edge have to be guessed, which each architecture does in edges.c and checks in trial.c:
 *
 *   - from a call to the next instruction, since the call may never return;
 *   - from a computed jump to code that nothing else reaches, since its table cannot be read.
 */
#ifndef JP_ARCH_DATAFLOW_H
#define JP_ARCH_DATAFLOW_H

#include <string.h>

#include "arch/machine.h"
#include "base/buffer.h"

enum {
    JP_CODE_UNIT = sizeof(jp_code_unit), /* an instruction starts at a multiple of this */
    JP_MOST_DISPATCHES = 4, /* distinct frames at computed jumps; compilers make one or two */
};

typedef struct {
    const uint8_t *code;
    size_t size;         /* a multiple of JP_CODE_UNIT */
    uint32_t *state_at;  /* for each unit, 1 + an index into states; 0 if no path leads there */
    jp_buffer states;    /* jp_machines, shared by instructions and never changed */
    jp_buffer changed;   /* a worklist of instructions whose successors are out of date */
    bool returns;        /* some return finds the stack pointer where the entry left it */
    bool has_bad_return; /* some return does not, so the code is not an ordinary function */
    jp_machine dispatches[JP_MOST_DISPATCHES]; /* the joined states at computed jumps, by frame */
    size_t dispatch_count;
} jp_dataflow;

/* `size` is below UINT32_MAX. False when out of memory; either way, call jp_dataflow_free. */
bool jp_dataflow_solve(jp_dataflow *dataflow, const uint8_t *code, size_t size);
void jp_dataflow_free(jp_dataflow *dataflow);

/* The state before the instruction at `offset`, or NULL. It lasts until a state is added. */
static inline const jp_machine *jp_dataflow_state(const jp_dataflow *dataflow, size_t offset) {
    uint32_t number = offset < dataflow->size ? dataflow->state_at[offset / JP_CODE_UNIT] : 0;
    return number ? (const jp_machine *)dataflow->states.bytes + number - 1 : NULL;
}

/* False if the instruction at `offset` is unknown or not wholly inside the code. */
static inline bool jp_dataflow_decode(const jp_dataflow *dataflow, size_t offset,
                                      jp_instruction *in) {
    return jp_decode_at(dataflow->code, dataflow->size, offset, in);
}

/* Merges the rules, one for each unit of the code and at least one, into rows that the caller
 * frees. Returns their count, which is 0 when out of memory. */
size_t jp_rows_from_rules(const jp_rule *rules, size_t size, jp_row **rows);

/* The architecture's: fills in the states, by the functions below. False when out of memory. */
bool jp_dataflow_follow_edges(jp_dataflow *dataflow);

/* Forgets every instruction's state but the entry's. The dispatches stay. */
void jp_dataflow_restart(jp_dataflow *dataflow);

/* Joins `machine` into the state at `offset`. If that changes it, the offset goes into `changed`
 * and the result is true. */
bool jp_dataflow_reach(jp_dataflow *dataflow, size_t offset, const jp_machine *machine);

/* Decodes and runs the instruction at an offset that has a state. False if it is unknown. */
bool jp_dataflow_run(const jp_dataflow *dataflow, size_t offset, jp_instruction *in,
                     jp_machine *after);

/* Guessed edges */

enum jp_guess {
    JP_GUESS_RETURN,    /* a call returns here; this is tried only as far as the next call */
    JP_GUESS_CONTESTED, /* the same, but x86-64 tries further, because a case could start here */
    JP_GUESS_CASE,      /* a computed jump leads here */
};

/* From the worst to the best. */
enum jp_verdict {
    JP_REFUTED, /* it leads straight to a contradiction */
    JP_SUSPECT, /* it leads straight to something that no compiler writes; x86-64 only */
    JP_UNDECIDED,
    JP_CONFIRMED, /* it leads to a sound exit or arm64 call, or agrees with code already analysed */
};

/* The architecture's: tests a guessed state by following one path from `offset`, for a bounded
 * number of instructions. */
enum jp_verdict jp_trial_run(const jp_dataflow *dataflow, size_t offset, const jp_machine *state,
                             enum jp_guess guess);

/* Whether one rule could serve both states, with a base in JP_STABLE_BASES. */
bool jp_dataflow_states_agree(const jp_machine *a, const jp_machine *b);

/* The index of the dispatch that agrees with `machine`. If none does, this adds one, or gives the
 * last when there is no room. */
size_t jp_dataflow_dispatch_for(jp_dataflow *dataflow, const jp_machine *machine);

/* The best verdict on `offset` as a case of any dispatch that disagrees with `except`, which may be
 * NULL. *best is that dispatch, or NULL if several share the verdict or all are refuted. */
enum jp_verdict jp_dataflow_try_dispatches(const jp_dataflow *dataflow, size_t offset,
                                           const jp_machine *except, const jp_machine **best);

/* A worklist is a stack of offsets. */

static inline void jp_worklist_push(jp_buffer *list, size_t offset) {
    JP_BUFFER_PUSH(list, offset);
}

static inline bool jp_worklist_pop(jp_buffer *list, size_t *offset) {
    if (list->size == 0)
        return false;
    list->size -= sizeof *offset;
    memcpy(offset, list->bytes + list->size, sizeof *offset);
    return true;
}

#endif
