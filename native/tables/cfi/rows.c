/* Running an entry's instructions up to an address (DWARF 5, section 6.4.2). */
#include "tables/cfi/cfi.h"

enum {
    /* These three carry an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,

    CFA_NOP = 0x00,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_AARCH64_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_AARCH64_NEGATE_RA_STATE,
    CFA_GNU_ARGS_SIZE,
    CFA_GNU_NEGATIVE_OFFSET_EXTENDED,
};

typedef struct {
    const jp_fde *fde;
    jp_cfi_scratch *scratch;
    jp_cursor code;
    uintptr_t location;
    unsigned remembered;
} machine;

static jp_cfi_column read_expression(jp_cursor *code, enum jp_cfi_location location) {
    jp_cursor bytes = jp_cursor_take(code, jp_cursor_uleb(code));
    return (jp_cfi_column){location, (uint64_t)(bytes.end - bytes.at), bytes.at};
}

static jp_cfi_column read_column(machine *m, unsigned opcode, uint64_t number) {
    jp_cursor *code = &m->code;
    uint64_t factor = m->fde->data_alignment;
    switch (opcode) {
    case CFA_OFFSET:
    case CFA_OFFSET_EXTENDED:
        return (jp_cfi_column){JP_CFI_AT_OFFSET, jp_cursor_uleb(code) * factor, NULL};
    case CFA_OFFSET_EXTENDED_SF:
        return (jp_cfi_column){JP_CFI_AT_OFFSET, jp_cursor_sleb(code) * factor, NULL};
    case CFA_GNU_NEGATIVE_OFFSET_EXTENDED:
        return (jp_cfi_column){JP_CFI_AT_OFFSET, -jp_cursor_uleb(code) * factor, NULL};
    case CFA_VAL_OFFSET:
        return (jp_cfi_column){JP_CFI_IS_OFFSET, jp_cursor_uleb(code) * factor, NULL};
    case CFA_VAL_OFFSET_SF:
        return (jp_cfi_column){JP_CFI_IS_OFFSET, jp_cursor_sleb(code) * factor, NULL};
    case CFA_REGISTER:
        return (jp_cfi_column){JP_CFI_IN_REGISTER, jp_cursor_uleb(code), NULL};
    case CFA_EXPRESSION:
        return read_expression(code, JP_CFI_AT_EXPRESSION);
    case CFA_VAL_EXPRESSION:
        return read_expression(code, JP_CFI_IS_EXPRESSION);
    case CFA_RESTORE:
    case CFA_RESTORE_EXTENDED:
        return m->scratch->initial.columns[number < JP_REGISTER_COUNT ? number : 0];
    case CFA_SAME_VALUE:
        return (jp_cfi_column){JP_CFI_UNCHANGED, 0, NULL};
    case CFA_UNDEFINED:
        break;
    default:
        jp_cursor_fail(code);
    }
    return (jp_cfi_column){JP_CFI_UNDEFINED, 0, NULL};
}

static void set_column(machine *m, unsigned opcode, uint64_t number) {
    jp_cfi_column column = read_column(m, opcode, number);
    if (number < JP_REGISTER_COUNT) /* the others are vector registers */
        m->scratch->row.columns[number] = column;
}

static void run_instruction(machine *m) {
    jp_cursor *code = &m->code;
    jp_cfi_row *row = &m->scratch->row;
    unsigned byte = jp_cursor_unsigned(code, 1);
    unsigned opcode = byte & 0xc0 ? byte & 0xc0 : byte;
    switch (opcode) {
#ifdef JP_ON_AARCH64 /* these say when the return address is signed, and it is always stripped */
    case CFA_AARCH64_NEGATE_RA_STATE_WITH_PC:
    case CFA_AARCH64_NEGATE_RA_STATE:
#endif
    case CFA_NOP:
        break;
    case CFA_GNU_ARGS_SIZE:
        jp_cursor_uleb(code);
        break;
    case CFA_SET_LOC:
        m->location = jp_cfi_pointer(code, m->fde->pointer_encoding);
        break;
    case CFA_ADVANCE_LOC:
        m->location += (byte & 0x3f) * m->fde->code_alignment;
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        m->location +=
            jp_cursor_unsigned(code, 1u << (opcode - CFA_ADVANCE_LOC1)) * m->fde->code_alignment;
        break;
    case CFA_REMEMBER_STATE:
        if (m->remembered == JP_COUNT(m->scratch->remembered))
            jp_cursor_fail(code);
        else
            m->scratch->remembered[m->remembered++] = *row;
        break;
    case CFA_RESTORE_STATE:
        if (m->remembered == 0)
            jp_cursor_fail(code);
        else
            *row = m->scratch->remembered[--m->remembered];
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
        row->cfa = (jp_cfi_column){JP_CFI_IN_REGISTER, jp_cursor_uleb(code), NULL};
        if (opcode == CFA_DEF_CFA)
            row->cfa_offset = jp_cursor_uleb(code);
        else if (opcode == CFA_DEF_CFA_SF)
            row->cfa_offset = jp_cursor_sleb(code) * m->fde->data_alignment;
        break;
    case CFA_DEF_CFA_OFFSET:
        row->cfa_offset = jp_cursor_uleb(code);
        break;
    case CFA_DEF_CFA_OFFSET_SF:
        row->cfa_offset = jp_cursor_sleb(code) * m->fde->data_alignment;
        break;
    case CFA_DEF_CFA_EXPRESSION:
        row->cfa = read_expression(code, JP_CFI_IS_EXPRESSION);
        break;
    case CFA_OFFSET:
    case CFA_RESTORE:
        set_column(m, opcode, byte & 0x3f);
        break;
    default:
        set_column(m, opcode, jp_cursor_uleb(code));
    }
}

static bool run_until(machine *m, jp_cursor code, uintptr_t address) {
    m->code = code;
    while (m->code.at < m->code.end && m->location <= address) {
        m->scratch->row_start = m->location;
        run_instruction(m);
    }
    if (m->location <= address)
        m->scratch->row_start = m->location;
    m->scratch->row_end =
        m->location > address && m->location < m->fde->end ? m->location : m->fde->end;
    return !m->code.failed;
}

const jp_cfi_row *jp_cfi_run(const jp_fde *fde, uintptr_t address, jp_cfi_scratch *scratch) {
    machine m = {.fde = fde, .scratch = scratch, .location = fde->start};
    scratch->row = scratch->initial = (jp_cfi_row){0};
    if (!run_until(&m, fde->initial_instructions, address))
        return NULL;
    scratch->initial = scratch->row;
    return run_until(&m, fde->instructions, address) ? &scratch->row : NULL;
}
