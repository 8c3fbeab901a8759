/* Turns the analysis's states into rows. Where the analysis finds no rule, what the author states
 * of the body may give one: its stack offset, or that it keeps a frame pointer. */
#include <stdlib.h>

#include "arch/dataflow.h"
#include "arch/frame_pointer.h"
#include "arch/machine_code.h"

_Static_assert(JP_RULE_NONE == 0, "calloc makes rules that know nothing");

enum {
    STEP = JP_INSTRUCTION_SIZE,
    LONGEST_SEQUENCE = 32 * STEP /* of a prologue or an epilogue */
};

/* Code with a rule for each instruction. */
typedef struct {
    const uint8_t *code;
    size_t size;
    jp_rule *rules;
} span;

static span part_of(span whole, size_t start, size_t end) {
    return (span){whole.code + start, end - start, whole.rules + start / STEP};
}

static bool decode(span piece, size_t offset, jp_instruction *in) {
    return jp_decode_at(piece.code, piece.size, offset, in);
}

/* A call's rule also stands for its return address, so it relies on nothing that a callee changes.
 */
static void write_rules(const jp_dataflow *dataflow, span piece) {
    jp_instruction in;
    for (size_t offset = 0; !dataflow->has_bad_return && decode(piece, offset, &in);
         offset += STEP) {
        if (!jp_dataflow_state(dataflow, offset))
            continue;
        jp_machine machine = *jp_dataflow_state(dataflow, offset);
        if (in.flow == JP_FLOW_CALL)
            jp_machine_step(&machine, &in);
        piece.rules[offset / STEP] = jp_machine_rule_now(&machine);
    }
}

static bool derive(span piece, bool *returns) {
    jp_dataflow dataflow;
    bool is_solved = jp_dataflow_solve(&dataflow, piece.code, piece.size);
    if (is_solved)
        write_rules(&dataflow, piece);
    *returns = dataflow.returns && !dataflow.has_bad_return;
    jp_dataflow_free(&dataflow);
    return is_solved;
}

static jp_rule rule_before_return(span piece, size_t offset) {
    jp_machine machine;
    jp_machine_start(&machine);
    jp_instruction in = {.next = offset};
    while (in.next - offset < LONGEST_SEQUENCE && decode(piece, in.next, &in)) {
        if (in.flow != JP_FLOW_NEXT)
            return in.flow == JP_FLOW_RETURN ? jp_machine_rule_at_start(&machine) : JP_NO_RULE;
        jp_machine_step(&machine, &in);
    }
    return JP_NO_RULE;
}

/* The body's rule holds up to an epilogue. In one, only its return can say more. */
static void fill_gaps(span piece, jp_rule body) {
    bool has_left_body = false;
    jp_instruction in;
    for (size_t offset = 0; decode(piece, offset, &in); offset += STEP) {
        jp_rule *rule = &piece.rules[offset / STEP];
        if (rule->kind == JP_RULE_NONE)
            *rule = rule_before_return(piece, offset);
        else
            has_left_body = rule->saved_lr != body.saved_lr;
        if (rule->kind == JP_RULE_NONE && !has_left_body)
            *rule = body;
        has_left_body |= jp_decode_writes(&in, body.base);
        has_left_body &= !jp_decode_ends_block(&in);
    }
}

static bool releases_stack(const jp_instruction *in) {
    int64_t amount = in->operation == JP_OP_COPY ? in->number : in->write_back;
    return jp_decode_writes(in, JP_SP) && (amount > 0 || (in->source != JP_SP && amount == 0));
}

/* Runs the straight code at `start` up to its last step in building a frame, and returns where. */
static size_t run_prologue(span piece, size_t start, jp_machine *built) {
    size_t end = start;
    jp_machine machine;
    jp_machine_enter(&machine);
    *built = machine;
    jp_instruction in = {.next = start};
    while (in.next - start < LONGEST_SEQUENCE && decode(piece, in.next, &in) &&
           in.flow == JP_FLOW_NEXT && !releases_stack(&in)) {
        jp_machine_step(&machine, &in);
        if (jp_decode_writes(&in, JP_SP) || machine.slot_count > built->slot_count ||
            jp_machine_has_frame_record(&machine) > jp_machine_has_frame_record(built)) {
            *built = machine;
            end = in.next;
        }
    }
    return end;
}

/* With a stated offset */

static bool ever_writes(span piece, unsigned number) {
    for (jp_instruction in = {.next = 0}; decode(piece, in.next, &in);)
        if (jp_decode_writes(&in, number))
            return true;
    return false;
}

/* The prologue shows a slot's distance from sp, whatever the author makes of the frame's size. */
static int64_t saved_in_body(span piece, const jp_machine *built, unsigned number,
                             int32_t body_offset) {
    int32_t depth = jp_machine_saved_at(built, number), growth;
    if (depth <= 0)
        return ever_writes(piece, number) ? -1 : 0;
    int64_t moved =
        jp_machine_growth(built, &growth) ? (int64_t)depth + body_offset - growth : depth;
    return moved >= 8 && moved <= body_offset ? moved : -1;
}

static bool has_offset(span piece, const jp_machine *built, int32_t body_offset) {
    int32_t growth;
    bool is_found = jp_machine_growth(built, &growth) && growth == body_offset;
    for (size_t i = 0; i < piece.size / STEP; i++)
        is_found |= piece.rules[i].base == JP_SP && piece.rules[i].stack_offset == body_offset;
    return is_found;
}

/* If the analysis arrives at the author's number by itself, the number only fills its gaps. If not,
 * the number holds everywhere but in the prologue and the epilogues. */
static void apply_body_offset(span piece, int32_t body_offset, bool returns) {
    jp_machine built;
    size_t body_start = run_prologue(piece, 0, &built);
    int32_t growth;
    if (!has_offset(piece, &built, body_offset)) {
        /* With no sign that a call enters this code, the offset at its entry is unknown. */
        size_t kept = returns || !jp_machine_growth(&built, &growth) ? body_start / STEP : 0;
        memset(piece.rules + kept, 0, (piece.size / STEP - kept) * sizeof *piece.rules);
    }
    int64_t saved_lr = saved_in_body(piece, &built, JP_LR, body_offset);
    jp_rule body = {.kind = JP_RULE_OFFSET,
                    .base = JP_SP,
                    .stack_offset = body_offset,
                    .saved_fp = (int32_t)saved_in_body(piece, &built, JP_FP, body_offset),
                    .saved_lr = (int16_t)saved_lr};
    bool is_valid = body_offset > 0 && saved_lr >= 0 && saved_lr <= INT16_MAX;
    fill_gaps(part_of(piece, body_start, piece.size), is_valid ? body : JP_NO_RULE);
}

/* With a frame pointer */

static bool starts_prologue(span piece, size_t offset, jp_rule *body) {
    jp_instruction in;
    jp_machine built;
    if (!decode(piece, offset, &in) || !jp_decode_writes(&in, JP_SP))
        return false;
    run_prologue(piece, offset, &built);
    *body = jp_machine_rule_now(&built);
    return jp_machine_has_frame_record(&built);
}

/* Whether a call enters the code at its start: it builds a frame or returns before it uses one. */
static bool is_called(span piece) {
    jp_instruction in;
    jp_rule body;
    for (size_t offset = 0; decode(piece, offset, &in); offset += STEP) {
        if (in.flow == JP_FLOW_RETURN || starts_prologue(piece, offset, &body))
            return true;
        if (in.flow == JP_FLOW_CALL || jp_decode_writes(&in, JP_FP))
            break;
    }
    return false;
}

/* Where the next prologue starts, after the one that may start at `offset`. */
static size_t next_prologue(span piece, size_t offset) {
    jp_machine built;
    jp_rule body;
    offset =
        starts_prologue(piece, offset, &body) ? run_prologue(piece, offset, &built) : offset + STEP;
    while (offset < piece.size && !starts_prologue(piece, offset, &body))
        offset += STEP;
    return offset;
}

/* The chain gives the caller's fp, but its sp only if the record lies at the top of the frame. So
 * each prologue is read, and only code before the first is taken to have it there. */
static bool follow_frame_pointers(span piece) {
    static const jp_rule CHAIN = {
        .kind = JP_RULE_OFFSET, .base = JP_FP, .stack_offset = 16, .saved_fp = 16, .saved_lr = 8};
    bool returns;
    if (is_called(piece) && !derive(piece, &returns))
        return false;
    for (size_t start = 0, end; start < piece.size; start = end) {
        span function = part_of(piece, start, end = next_prologue(piece, start));
        jp_rule body;
        jp_machine built;
        size_t body_start = 0;
        if (starts_prologue(function, 0, &body)) {
            body_start = run_prologue(function, 0, &built);
            if (function.rules->kind == JP_RULE_NONE && !derive(function, &returns))
                return false;
        }
        fill_gaps(part_of(function, body_start, function.size), body_start ? body : CHAIN);
    }
    return true;
}

/* Rows */

static bool begin(const uint8_t *code, size_t size, span *piece) {
    *piece = (span){code, size - size % STEP,
                    size < UINT32_MAX ? calloc(size / STEP + 1, sizeof(jp_rule)) : NULL};
    return piece->rules != NULL;
}

static size_t finish(span piece, bool is_done, jp_row **rows) {
    *rows = NULL;
    size_t count = is_done ? jp_rows_from_rules(piece.rules, piece.size, rows) : 0;
    free(piece.rules);
    return count;
}

size_t jp_code_derive_rows(const uint8_t *code, size_t size, int32_t body_offset, jp_row **rows) {
    span piece;
    bool returns, is_done = begin(code, size, &piece) && derive(piece, &returns);
    if (is_done && body_offset != 0)
        apply_body_offset(piece, body_offset, returns);
    return finish(piece, is_done, rows);
}

size_t jp_frame_pointer_rows(const uint8_t *code, size_t size, jp_row **rows) {
    span piece;
    bool is_done = begin(code, size, &piece) && follow_frame_pointers(piece);
    return finish(piece, is_done, rows);
}

size_t jp_rows_of_unknown_code(const uint8_t *code, size_t size, jp_row **rows) {
    span piece = {code, size, NULL};
    jp_machine built;
    run_prologue(piece, 0, &built);
    if (jp_machine_has_frame_record(&built))
        return jp_frame_pointer_rows(code, size, rows);
    bool returns, is_done = begin(code, size, &piece) && derive(piece, &returns) && returns;
    return finish(piece, is_done, rows);
}
