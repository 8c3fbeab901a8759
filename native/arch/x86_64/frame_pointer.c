/* The chain alone is wrong until a function has set rbp and once it has restored it: there it would
 * skip the caller. So one pass over the instructions finds those ranges.
 *
 *     push rbp         rsp + 8
 *     mov rbp, rsp     rsp + 16
 *     ...              rbp + 16
 *     pop rbp          rbp + 16
 *     ret              rsp + 8
 */
#include "arch/frame_pointer.h"

#include <stdlib.h>

#include "arch/machine_code.h"
#include "arch/x86_64/decode.h"
#include "base/abi_x86_64.h"
#include "base/buffer.h"

static const jp_rule NO_FRAME = {.kind = JP_RULE_OFFSET, .base = JP_RSP, .stack_offset = 8};
static const jp_rule PUSHED = {
    .kind = JP_RULE_OFFSET, .base = JP_RSP, .stack_offset = 16, .saved_fp = 16};
static const jp_rule CHAIN = {
    .kind = JP_RULE_OFFSET, .base = JP_RBP, .stack_offset = 16, .saved_fp = 16};

static void add_row(jp_buffer *rows, size_t offset, jp_rule rule) {
    jp_row row = {(uint32_t)offset, rule};
    JP_BUFFER_PUSH(rows, row);
}

static bool sets_frame_pointer(const jp_instruction *in) {
    return in->operation == JP_OP_COPY && in->destination == JP_RBP && in->source == JP_RSP &&
           in->number == 0;
}

static bool restores_frame_pointer(const jp_instruction *in) {
    return in->operation == JP_OP_LEAVE ||
           (in->operation == JP_OP_POP && in->destination == JP_RBP);
}

/* Where the prologue that starts at `offset` pushes rbp and where it ends; false if none starts. */
static bool find_prologue(const uint8_t *code, size_t size, size_t offset, size_t *pushed,
                          size_t *end) {
    enum { LONGEST_PROLOGUE = 8 };
    jp_instruction in = {.next = offset};
    *pushed = 0;
    for (int count = 0; count < LONGEST_PROLOGUE; count++) {
        if (!jp_decode_at(code, size, in.next, &in) || in.flow != JP_FLOW_NEXT)
            return false;
        *end = in.next;
        if (*pushed && sets_frame_pointer(&in))
            return true;
        if (!*pushed && in.operation == JP_OP_PUSH && in.source == JP_RBP)
            *pushed = in.next;
        else if (in.writes & (1u << JP_RSP | 1u << JP_RBP))
            return false;
    }
    return false;
}

/* Returns whether a call enters the code at its start, as far as this pass can tell. */
static bool sweep(const uint8_t *code, size_t size, jp_buffer *rows) {
    enum { UNDECIDED, CALLED, JUMPED_INTO } entry = UNDECIDED;
    bool is_leaving = false;
    add_row(rows, 0, CHAIN);
    jp_instruction in;
    for (size_t offset = 0, pushed; offset < size; offset = in.next) {
        if (!is_leaving && find_prologue(code, size, offset, &pushed, &in.next)) {
            add_row(rows, offset, NO_FRAME);
            add_row(rows, pushed, PUSHED);
            add_row(rows, in.next, CHAIN);
            entry = entry == UNDECIDED ? CALLED : entry;
        } else if (!jp_decode_at(code, size, offset, &in)) {
            in.next = offset + 1;
        } else if (restores_frame_pointer(&in)) {
            add_row(rows, in.next, NO_FRAME);
            is_leaving = true;
            entry = entry == UNDECIDED ? JUMPED_INTO : entry;
        } else if (in.flow == JP_FLOW_RETURN) {
            add_row(rows, offset, NO_FRAME);
            add_row(rows, in.next, CHAIN);
            is_leaving = false;
            entry = entry == UNDECIDED ? CALLED : entry;
        } else if (is_leaving && (in.flow != JP_FLOW_NEXT || in.writes & 1u << JP_RSP)) {
            bool has_left = in.flow == JP_FLOW_JUMP || jp_decode_ends_path(&in);
            add_row(rows, in.next, has_left ? CHAIN : JP_NO_RULE);
            is_leaving = !has_left;
        }
    }
    return entry == CALLED;
}

/* At each offset, the derived rule if there is one, or else the swept one. */
static void overlay(const jp_row *derived, size_t derived_count, const jp_row *swept,
                    size_t swept_count, size_t size, jp_buffer *rows) {
    size_t d = 0, s = 0;
    for (size_t offset = 0; offset < size;) {
        while (d < derived_count && derived[d].code_offset <= offset)
            d++;
        while (s < swept_count && swept[s].code_offset <= offset)
            s++;
        bool is_derived = d > 0 && derived[d - 1].rule.kind != JP_RULE_NONE;
        add_row(rows, offset, is_derived ? derived[d - 1].rule : swept[s - 1].rule);
        offset = d < derived_count ? derived[d].code_offset : size;
        if (s < swept_count && swept[s].code_offset < offset)
            offset = swept[s].code_offset;
    }
}

size_t jp_frame_pointer_rows(const uint8_t *code, size_t size, jp_row **rows) {
    jp_buffer swept = {0}, merged = {0};
    jp_row *derived = NULL;
    /* Following the control flow also finds the paths that leave before the frame is built. */
    size_t derived_count =
        sweep(code, size, &swept) ? jp_code_derive_rows(code, size, 0, &derived) : 0;
    if (!swept.failed)
        overlay(derived, derived_count, (const jp_row *)swept.bytes, swept.size / sizeof(jp_row),
                size, &merged);
    free(derived);
    jp_buffer_free(&swept);
    *rows = (jp_row *)merged.bytes;
    return merged.failed ? 0 : merged.size / sizeof(jp_row);
}

static bool has_return(const uint8_t *code, size_t size, const jp_row *rows, size_t count) {
    for (size_t i = 0; i < count; i++) {
        size_t end = i + 1 < count ? rows[i + 1].code_offset : size;
        jp_instruction in = {.next = rows[i].code_offset};
        while (rows[i].rule.kind != JP_RULE_NONE && in.next < end &&
               jp_decode_at(code, size, in.next, &in))
            if (in.flow == JP_FLOW_RETURN)
                return true;
    }
    return false;
}

size_t jp_rows_of_unknown_code(const uint8_t *code, size_t size, jp_row **rows) {
    size_t pushed, end;
    if (find_prologue(code, size, 0, &pushed, &end))
        return jp_frame_pointer_rows(code, size, rows);
    size_t count = jp_code_derive_rows(code, size, 0, rows);
    return has_return(code, size, *rows, count) ? count : 0;
}
