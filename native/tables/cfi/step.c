/* Using a row: as a rule that the cache can hold, or in full. */
#include "tables/cfi/cfi.h"

static bool is_small_and_positive(uint64_t number) {
    return number > 0 && number <= INT32_MAX;
}

static bool is_plain_depth(uint64_t depth) {
    return JP_HAS_LINK_REGISTER ? depth >= sizeof(uintptr_t) && depth <= INT16_MAX
                                : depth == JP_RETURN_ADDRESS_DEPTH;
}

jp_rule jp_cfi_simplify(const jp_fde *fde, const jp_cfi_row *row) {
    const jp_cfi_column *ip = &row->columns[fde->return_column], *fp = &row->columns[JP_FP];
    if (ip->location == JP_CFI_UNDEFINED)
        return (jp_rule){.kind = JP_RULE_ROOT};

    bool is_in_link = JP_HAS_LINK_REGISTER && fde->return_column == JP_CFI_RETURN_COLUMN &&
                      ip->location == JP_CFI_UNCHANGED;
    bool plain_cfa = row->cfa.location == JP_CFI_IN_REGISTER &&
                     (row->cfa.number == JP_SP || row->cfa.number == JP_FP) &&
                     is_small_and_positive(row->cfa_offset + is_in_link);
    bool plain_ip = is_in_link || (ip->location == JP_CFI_AT_OFFSET && is_plain_depth(-ip->number));
    bool fp_saved = fp->location == JP_CFI_AT_OFFSET && is_small_and_positive(-fp->number);
    if (fde->is_signal_frame || !plain_cfa || !plain_ip ||
        !(fp_saved || fp->location == JP_CFI_UNCHANGED) ||
        row->columns[JP_SP].location != JP_CFI_UNCHANGED || jp_landing_may_happen(row))
        return (jp_rule){.kind = JP_RULE_COMPLEX};
    return (jp_rule){
        .kind = JP_RULE_OFFSET,
        .base = row->cfa.number,
        .stack_offset = (int32_t)row->cfa_offset,
        .saved_fp = fp_saved ? (int32_t)-fp->number : JP_FP_UNCHANGED,
        .saved_lr = JP_HAS_LINK_REGISTER && !is_in_link ? (int16_t)-ip->number : 0,
    };
}

static bool recover(const jp_cfi_column *column, const uintptr_t *cfa, const jp_registers *callee,
                    jp_memory *memory, uintptr_t *value) {
    switch (column->location) {
    case JP_CFI_AT_OFFSET:
        return jp_memory_read(memory, *cfa + column->number, value);
    case JP_CFI_IS_OFFSET:
        *value = *cfa + column->number;
        return true;
    case JP_CFI_IN_REGISTER:
        return jp_registers_get(callee, column->number, value);
    case JP_CFI_AT_EXPRESSION:
    case JP_CFI_IS_EXPRESSION: {
        jp_cursor code = {column->expression, column->expression + column->number, false};
        return jp_cfi_evaluate(code, cfa, callee, memory, value) &&
               (column->location == JP_CFI_IS_EXPRESSION || jp_memory_read(memory, *value, value));
    }
    default:
        return false;
    }
}

bool jp_cfi_step(const jp_fde *fde, const jp_cfi_row *row, const jp_registers *callee,
                 jp_memory *memory, jp_registers *caller) {
    uintptr_t cfa, value;
    if (jp_landing_may_happen(row) && jp_landing_has_begun(fde, callee->value[JP_IP], memory))
        return false;
    if (!recover(&row->cfa, NULL, callee, memory, &cfa))
        return false;
    if (row->cfa.location == JP_CFI_IN_REGISTER)
        cfa += row->cfa_offset;

    /* What lies below the stack pointer is left from a call that has returned. */
    const jp_cfi_column *link = &row->columns[fde->return_column];
    bool is_link_on_stack = row->cfa.location == JP_CFI_IN_REGISTER && row->cfa.number == JP_SP &&
                            link->location == JP_CFI_AT_OFFSET;
    if (is_link_on_stack && (intptr_t)(row->cfa_offset + link->number) < 0)
        return false;

    /* glibc's lazy binding on arm64 leaves the return address that the PLT pushed above its CFA. */
    bool is_link_above = JP_HAS_LINK_REGISTER && is_link_on_stack && (intptr_t)link->number >= 0;
    caller->known = 0;
    if (row->columns[JP_SP].location == JP_CFI_UNCHANGED)
        jp_registers_set(caller, JP_SP, is_link_above ? cfa + link->number + sizeof cfa : cfa);
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++) {
        const jp_cfi_column *column = &row->columns[number];
        bool kept = column->location == JP_CFI_UNCHANGED && (JP_CALLEE_SAVED >> number & 1);
        if (kept ? jp_registers_get(callee, number, &value)
                 : recover(column, &cfa, callee, memory, &value))
            jp_registers_set(caller, number, value);
    }
    bool is_in_link =
        JP_HAS_LINK_REGISTER && fde->return_column != JP_IP && link->location == JP_CFI_UNCHANGED;
    if (!jp_registers_get(is_in_link ? callee : caller, fde->return_column, &value))
        return false;
    jp_registers_set(caller, JP_IP, jp_without_signature(value));
    if (!fde->is_signal_frame) /* the call has overwritten the caller's own */
        jp_registers_set_link(caller, 0);
    return jp_registers_get(caller, JP_SP, &value);
}
