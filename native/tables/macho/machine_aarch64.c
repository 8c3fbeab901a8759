#include "tables/macho/machine.h"

#include "arch/aarch64/decode.h"

enum { WORD = 8 };

/* A bit for each pair from x19 to x28. Those that are saved lie together, the lowest on top. */
static void note_pairs(uint32_t encoding, uint64_t depth, jp_cfi_row *row) {
    for (unsigned number = JP_X19; number < JP_FP; number++)
        if (encoding >> (number - JP_X19) / 2 & 1)
            jp_macho_note_saved(row, number, depth += WORD);
}

bool jp_macho_decode_row(uint32_t encoding, jp_cursor code, jp_cfi_row *row) {
    (void)code;
    switch (jp_macho_mode(encoding)) {
    case JP_MACHO_FRAME:
    case JP_MACHO_FRAME_SIGNED:
        jp_macho_begin_row(row, JP_FP, 2 * WORD);
        jp_macho_note_saved(row, JP_LR, WORD);
        jp_macho_note_saved(row, JP_FP, 2 * WORD);
        note_pairs(encoding, 2 * WORD, row);
        return true;
    case JP_MACHO_FRAMELESS:
        jp_macho_begin_row(row, JP_SP, (encoding >> 12 & 0xfff) * JP_STACK_ALIGNMENT);
        note_pairs(encoding, 0, row);
        return true;
    default:
        return false;
    }
}

static enum jp_flow flow_of(const jp_instruction *in) {
    return in->flow == JP_FLOW_EXTERNAL ? JP_FLOW_COMPUTED : in->flow;
}

static void add_move(jp_macho_instruction *out, enum jp_macho_action action, unsigned reg,
                     unsigned base, int64_t offset) {
    if (reg == JP_NO_REGISTER || base == JP_NO_REGISTER)
        return;
    jp_macho_add_move(out, action, reg, base, offset);
    if (action != JP_MACHO_STORE)
        out->clobbers &= ~((uint64_t)1 << reg);
}

static void add_transfer(const jp_instruction *in, jp_macho_instruction *out) {
    enum jp_macho_action action = in->operation == JP_OP_LOAD ? JP_MACHO_LOAD : JP_MACHO_STORE;
    unsigned first = in->words[0] == in->source; /* the base must last for both */
    add_move(out, action, in->words[first], in->source, in->number + first * WORD);
    add_move(out, action, in->words[!first], in->source, in->number + !first * WORD);
    if (in->write_back)
        add_move(out, JP_MACHO_COPY, in->source, in->source, in->write_back);
}

bool jp_macho_decode(uintptr_t address, uintptr_t end, jp_macho_instruction *out) {
    jp_instruction in;
    if (address % JP_INSTRUCTION_SIZE || address >= end ||
        !jp_decode_at((const uint8_t *)address, end - address, 0, &in))
        return false;
    *out = (jp_macho_instruction){.flow = flow_of(&in),
                                  .next = address + in.next,
                                  .target = address + in.target,
                                  .clobbers = in.writes};
    if (in.operation == JP_OP_COPY)
        add_move(out, JP_MACHO_COPY, in.destination, in.source, in.number);
    else if (in.operation == JP_OP_LOAD || in.operation == JP_OP_STORE)
        add_transfer(&in, out);
    return true;
}
