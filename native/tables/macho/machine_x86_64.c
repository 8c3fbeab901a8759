#include "tables/macho/machine.h"

#include "arch/x86_64/decode.h"

enum { WORD = 8 };

/* Encodings number them from 1. */
static const uint8_t SAVED[] = {JP_RBX, JP_R12, JP_R13, JP_R14, JP_R15, JP_RBP};

/* Five neighbouring words, the lowest of them so many words below rbp, each hold one or none. */
static bool decode_frame(uint32_t encoding, jp_cfi_row *row) {
    jp_macho_begin_row(row, JP_RBP, 2 * WORD);
    jp_macho_note_saved(row, JP_RBP, 2 * WORD);
    unsigned below = encoding >> 16 & 0xff;
    for (unsigned slot = 0; slot < 5; slot++) {
        unsigned which = encoding >> 3 * slot & 7;
        if (which >= JP_COUNT(SAVED) || (which && slot >= below))
            return false;
        if (which)
            jp_macho_note_saved(row, SAVED[which - 1], (2 + below - slot) * WORD);
    }
    return true;
}

/* The pushed registers, last first, are a permutation, whose digits each choose among the rest. */
static bool decode_frameless(uint32_t encoding, uint64_t size, jp_cfi_row *row) {
    unsigned count = encoding >> 10 & 7, permutation = encoding & 0x3ff, digits[JP_COUNT(SAVED)];
    if (count > JP_COUNT(SAVED) || size < (count + 1) * WORD)
        return false;
    for (unsigned slot = count; slot-- > 0; permutation /= JP_COUNT(SAVED) - slot)
        digits[slot] = permutation % (JP_COUNT(SAVED) - slot);
    uint8_t unchosen[JP_COUNT(SAVED)];
    memcpy(unchosen, SAVED, sizeof unchosen);
    jp_macho_begin_row(row, JP_RSP, size);
    for (unsigned slot = 0; slot < count; slot++) {
        unsigned chosen = digits[slot];
        jp_macho_note_saved(row, unchosen[chosen], (1 + count - slot) * WORD);
        memmove(unchosen + chosen, unchosen + chosen + 1, sizeof unchosen - chosen - 1);
    }
    return permutation == 0;
}

/* The encoding says where the operand of `sub rsp` is, and how many words were pushed besides. */
static uint64_t size_from_code(uint32_t encoding, jp_cursor code) {
    enum { SUB_FROM_RSP = 0xec8148, OPCODE_BYTES = 3 };
    jp_cursor_take(&code, (uint64_t)(encoding >> 16 & 0xff) - OPCODE_BYTES);
    bool is_sub = jp_cursor_unsigned(&code, OPCODE_BYTES) == SUB_FROM_RSP;
    uint64_t size = jp_cursor_unsigned(&code, 4) + (encoding >> 13 & 7) * WORD;
    return is_sub && !code.failed ? size : 0;
}

bool jp_macho_decode_row(uint32_t encoding, jp_cursor code, jp_cfi_row *row) {
    switch (jp_macho_mode(encoding)) {
    case JP_MACHO_FRAME:
        return decode_frame(encoding, row);
    case JP_MACHO_FRAMELESS:
        return decode_frameless(encoding, (encoding >> 16 & 0xff) * WORD, row);
    case JP_MACHO_FRAMELESS_LARGE:
        return decode_frameless(encoding, size_from_code(encoding, code), row);
    default:
        return false;
    }
}

/* A probe of the stack comes before the frame is whole, so it does not count as a call. */
static enum jp_flow flow_of(const jp_instruction *in) {
    if (in->flow == JP_FLOW_UNRELOCATED || in->operation == JP_OP_PROBE)
        return JP_FLOW_NEXT;
    return in->flow == JP_FLOW_EXTERNAL ? JP_FLOW_RETURN : in->flow;
}

static void add_pop(jp_macho_instruction *out, unsigned number) {
    if (number != JP_NO_REGISTER)
        jp_macho_add_move(out, JP_MACHO_LOAD, number, JP_RSP, 0);
    jp_macho_add_move(out, JP_MACHO_COPY, JP_RSP, JP_RSP, WORD);
}

static void add_moves(const jp_instruction *in, jp_macho_instruction *out) {
    switch (in->operation) {
    case JP_OP_COPY:
        jp_macho_add_move(out, JP_MACHO_COPY, in->destination, in->source, in->number);
        break;
    case JP_OP_LOAD:
        jp_macho_add_move(out, JP_MACHO_LOAD, in->destination, in->source, in->number);
        break;
    case JP_OP_STORE:
        if (in->source != JP_NO_REGISTER)
            jp_macho_add_move(out, JP_MACHO_STORE, in->source, in->destination, in->number);
        break;
    case JP_OP_PUSH:
        if (in->source != JP_NO_REGISTER)
            jp_macho_add_move(out, JP_MACHO_STORE, in->source, JP_RSP, -WORD);
        jp_macho_add_move(out, JP_MACHO_COPY, JP_RSP, JP_RSP, -WORD);
        break;
    case JP_OP_POP:
        add_pop(out, in->destination);
        break;
    case JP_OP_LEAVE:
        jp_macho_add_move(out, JP_MACHO_COPY, JP_RSP, JP_RBP, 0);
        add_pop(out, JP_RBP);
        break;
    default:
        out->clobbers = in->writes;
    }
}

bool jp_macho_decode(uintptr_t address, uintptr_t end, jp_macho_instruction *out) {
    jp_instruction in;
    if (address >= end || !jp_decode_at((const uint8_t *)address, end - address, 0, &in))
        return false;
    *out = (jp_macho_instruction){
        .flow = flow_of(&in), .next = address + in.next, .target = address + in.target};
    add_moves(&in, out);
    return true;
}
