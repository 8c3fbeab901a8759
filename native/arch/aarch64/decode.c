/* The groups and fields are those of the A64 encoding index, in Arm's reference manual. */
#include "arch/aarch64/decode.h"

enum { RD = 0, RN = 5, RT2 = 10, RM = 16 }; /* where the registers' fields lie */

static uint32_t bits(uint32_t word, unsigned lowest, unsigned count) {
    return word >> lowest & ((1u << count) - 1);
}

static bool bit(uint32_t word, unsigned number) {
    return word >> number & 1;
}

static int64_t signed_bits(uint32_t word, unsigned lowest, unsigned count) {
    return (int64_t)bits(word, lowest, count) - ((int64_t)bit(word, lowest + count - 1) << count);
}

static bool matches(uint32_t word, uint32_t mask, uint32_t pattern) {
    return (word & mask) == pattern;
}

/* Register 31 is sp in some fields, and in the others always zero. */
static uint8_t register_or_sp(uint32_t word, unsigned field) {
    return (uint8_t)bits(word, field, 5);
}

static uint8_t register_or_none(uint32_t word, unsigned field) {
    return bits(word, field, 5) == JP_SP ? JP_NO_REGISTER : register_or_sp(word, field);
}

static uint8_t note_write(jp_instruction *in, uint8_t number) {
    if (number != JP_NO_REGISTER)
        in->writes |= 1u << number;
    return number;
}

static void decode_move_wide(uint32_t word, jp_instruction *in) {
    enum { MOVN, MOVZ = 2, MOVK };
    unsigned kind = bits(word, 29, 2), shift = 16 * bits(word, 21, 2);
    uint64_t value = (uint64_t)bits(word, 5, 16) << shift;
    if (kind == MOVK) {
        in->operation = JP_OP_INSERT;
        in->number = bits(word, 5, 16);
        in->size = (uint8_t)shift;
    } else if (kind == MOVZ || (kind == MOVN && bit(word, 31))) {
        in->operation = JP_OP_CONSTANT;
        in->number = (int64_t)(kind == MOVN ? ~value : value);
    }
}

static void decode_with_immediate(uint32_t word, jp_instruction *in) {
    enum { ADD = 2, ADD_TAG, LOGICAL, MOVE_WIDE };
    unsigned group = bits(word, 23, 3);
    bool may_be_sp = (group == ADD && !bit(word, 29)) || (group == ADD_TAG && !bit(word, 22)) ||
                     (group == LOGICAL && bits(word, 29, 2) != 3);
    in->destination =
        note_write(in, may_be_sp ? register_or_sp(word, RD) : register_or_none(word, RD));
    if (group == ADD && bit(word, 31)) {
        int64_t amount = (int64_t)bits(word, 10, 12) << 12 * bit(word, 22);
        in->operation = JP_OP_COPY;
        in->source = register_or_sp(word, RN);
        in->number = bit(word, 30) ? -amount : amount;
    } else if (group == MOVE_WIDE) {
        decode_move_wide(word, in);
    }
}

static void decode_with_registers(uint32_t word, jp_instruction *in) {
    bool is_conditional_compare = matches(word, 0x1fe00000, 0x1a400000);
    bool only_signs_lr = matches(word, 0xffff001f, 0xdac10000 | JP_LR);
    if (is_conditional_compare || only_signs_lr)
        return;
    bool may_be_sp = matches(word, 0x3f200000, 0x0b200000) || /* add or sub, extended */
                     matches(word, 0xffe0fc00, 0x9ac01000);   /* irg */
    in->destination =
        note_write(in, may_be_sp ? register_or_sp(word, RD) : register_or_none(word, RD));
    if (matches(word, 0xffe0ffe0, 0xaa0003e0)) { /* mov */
        in->operation = JP_OP_COPY;
        in->source = register_or_none(word, RM);
    } else if (matches(word, 0xbfe0e000, 0x8b206000)) { /* all 64 bits of the other, shifted */
        in->operation = JP_OP_ADD;
        in->source = register_or_sp(word, RN);
        in->other = register_or_none(word, RM);
        in->number = (bit(word, 30) ? -1 : 1) * ((int64_t)1 << bits(word, 10, 3));
    }
}

static void decode_vector(uint32_t word, jp_instruction *in) {
    unsigned opcode = bits(word, 16, 3);
    bool converts = matches(word, 0x5f20fc00, 0x1e200000) || matches(word, 0x5f200000, 0x1e000000);
    bool comes_from_integer = opcode == 2 || opcode == 3 || opcode == 7;
    if ((converts && !comes_from_integer) || matches(word, 0xbfe0ec00, 0x0e002c00)) /* or umov */
        note_write(in, register_or_none(word, RD));
}

static void decode_sve(uint32_t word, jp_instruction *in) {
    if (matches(word, 0xffa0f000, 0x04205000)) /* addvl, addpl */
        note_write(in, register_or_sp(word, RD));
    else if (matches(word, 0xffa0f000, 0x04a05000) || /* rdvl */
             matches(word, 0xff20e000, 0x0420e000) || /* cntd, incd and similar */
             matches(word, 0xff38c000, 0x25208000) || /* cntp */
             matches(word, 0xff38f800, 0x25288800) || /* incp */
             matches(word, 0xff2ee000, 0x0520a000))   /* lasta, clasta */
        note_write(in, register_or_none(word, RD));
}

static void note_access(uint32_t word, bool loads, int64_t offset, bool writes_back,
                        bool is_post_indexed, jp_instruction *in) {
    in->operation = loads ? JP_OP_LOAD : JP_OP_STORE;
    in->source = register_or_sp(word, RN);
    in->number = writes_back && is_post_indexed ? 0 : offset;
    if (writes_back) {
        in->write_back = (int16_t)offset;
        note_write(in, in->source);
    }
}

static void decode_pair(uint32_t word, jp_instruction *in) {
    unsigned width = bits(word, 30, 2);
    bool is_vector = bit(word, 26), loads = bit(word, 22);
    bool has_tag = !is_vector && width == 1 && !loads;
    unsigned bytes = is_vector ? 4u << (width < 2 ? width : 2) : width >= 2 || has_tag ? 8 : 4;
    in->size = (uint8_t)(2 * bytes);
    note_access(word, loads, signed_bits(word, 15, 7) * (has_tag ? 16 : bytes), bit(word, 23),
                !bit(word, 24), in);
    for (unsigned i = 0; i < 2 && !is_vector; i++) {
        uint8_t number = register_or_none(word, i ? RT2 : RD);
        if (loads)
            note_write(in, number);
        if (bytes == 8)
            in->words[i] = number;
    }
}

static void decode_single(uint32_t word, jp_instruction *in) {
    unsigned width = bits(word, 30, 2), opcode = bits(word, 22, 2), mode = bits(word, 10, 2);
    bool is_vector = bit(word, 26), has_offset = bit(word, 24) || !bit(word, 21);
    if (!has_offset && mode != 2) { /* an atomic, or a load that authenticates */
        note_write(in, register_or_none(word, RD));
        if (mode == 3)
            note_write(in, register_or_sp(word, RN));
        return;
    }
    if (!is_vector && width == 3 && opcode == 2) /* a prefetch */
        return;
    bool loads = is_vector ? opcode & 1 : opcode != 0;
    if (loads && !is_vector)
        note_write(in, register_or_none(word, RD));
    if (!has_offset)
        return;
    in->size = is_vector && opcode >= 2 ? 16 : (uint8_t)(1 << width);
    if (!is_vector && width == 3)
        in->words[0] = register_or_none(word, RD);
    if (bit(word, 24))
        note_access(word, loads, bits(word, 10, 12) * in->size, false, false, in);
    else
        note_access(word, loads, signed_bits(word, 12, 9), mode & 1, mode == 1, in);
}

static void decode_exclusive(uint32_t word, jp_instruction *in) {
    bool is_ordered = bit(word, 23), loads = bit(word, 22), is_pair = bit(word, 21);
    if (is_pair && (is_ordered || !bit(word, 31))) { /* compare and swap */
        note_write(in, register_or_none(word, RM));
        if (!is_ordered)
            note_write(in, register_or_none(word | 1u << RM, RM));
    } else if (loads) {
        note_write(in, register_or_none(word, RD));
        if (is_pair)
            note_write(in, register_or_none(word, RT2));
    } else if (!is_ordered) {
        note_write(in, register_or_none(word, RM));
    }
}

static void decode_memory(uint32_t word, jp_instruction *in) {
    enum { EXCLUSIVE, LITERAL, PAIR, SINGLE };
    unsigned group = bits(word, 28, 2);
    bool is_vector = bit(word, 26);
    if (group == PAIR) {
        decode_pair(word, in);
    } else if (group == SINGLE) {
        decode_single(word, in);
    } else if (group == EXCLUSIVE && !is_vector) {
        decode_exclusive(word, in);
    } else if (group == EXCLUSIVE) { /* whole vectors, such as ld1 */
        if (bit(word, 23))
            note_write(in, register_or_sp(word, RN));
    } else if (!bit(word, 24)) {
        if (!is_vector && bits(word, 30, 2) != 3)
            note_write(in, register_or_none(word, RD));
    } else if (matches(word, 0x04200c00, 0)) { /* ldapur, stlur */
        if (bits(word, 22, 2))
            note_write(in, register_or_none(word, RD));
    } else { /* tags, block copies and other rare things */
        note_write(in, register_or_none(word, RD));
        note_write(in, register_or_sp(word, RN));
        note_write(in, register_or_none(word, RM));
    }
}

/* Stubs build an address in x16 or x17 and jump at once. A switch adds two registers first. */
static bool ends_stub(uint32_t word, uint32_t before) {
    unsigned target_register = bits(word, RN, 5);
    bool builds_address = matches(before, 0xffc003ff, 0x91000210) || /* add x16, x16, n */
                          matches(before, 0xffc003fe, 0xf9400210) || /* ldr x16/x17, [x16, n] */
                          matches(before, 0xff00001e, 0x58000010) || /* ldr x16/x17, literal */
                          matches(before, 0xff80001e, 0xf2800010) || /* movk x16/x17 */
                          matches(before, 0xffffffbf, 0xd503219f);   /* autia1716 */
    return (target_register == JP_X16 || target_register == JP_X17) && builds_address;
}

static enum jp_flow flow_by_register(uint32_t word, uint32_t before) {
    enum { JUMP, CALL, RETURN };
    bool authenticates = bit(word, 11);
    switch (bits(word, 21, 3)) {
    case JUMP:
        return ends_stub(word, before) ? JP_FLOW_EXTERNAL : JP_FLOW_COMPUTED;
    case CALL:
        return JP_FLOW_CALL;
    case RETURN:
        return authenticates || bits(word, RN, 5) == JP_LR ? JP_FLOW_RETURN : JP_FLOW_COMPUTED;
    default:
        return JP_FLOW_TRAP;
    }
}

static void set_branch(jp_instruction *in, enum jp_flow flow, int64_t instructions) {
    in->flow = (uint8_t)flow;
    in->target = in->next + (size_t)(instructions - 1) * JP_INSTRUCTION_SIZE;
}

/* A loop that probes a large frame ends in `cmp sp, xN; b.ne`, perhaps with the probe between. */
static void note_probe_loop(const uint8_t *code, size_t offset, jp_instruction *in) {
    uint32_t before = jp_word_before(code, offset, 1);
    if (matches(before, 0xff8003ff, 0xf90003ff)) /* xzr to or from [sp, n] */
        before = jp_word_before(code, offset, 2);
    if (matches(before, 0xffe0ffff, 0xeb2063ff)) {
        in->operation = JP_OP_JUMP_UNLESS_SP;
        in->source = register_or_none(before, RM);
    }
}

static void decode_system(uint32_t word, jp_instruction *in) {
    if (word == 0xd503201f)
        in->operation = JP_OP_PADDING;
    else if (matches(word, 0xffffff1f, 0xd503211f)) /* pacia1716 and its variants */
        note_write(in, JP_X17);
    else if (word == 0xd503251f) /* chkfeat */
        note_write(in, JP_X16);
    else if (bit(word, 21))
        note_write(in, register_or_none(word, RD));
    if (bit(word, 21) && bit(word, 22)) /* into a pair */
        note_write(in, register_or_none(word | 1, RD));
}

static void decode_control(const uint8_t *code, size_t offset, uint32_t word, jp_instruction *in) {
    enum { NOT_EQUAL = 1 };
    if (matches(word, 0x7c000000, 0x14000000)) {
        set_branch(in, bit(word, 31) ? JP_FLOW_CALL : JP_FLOW_JUMP, signed_bits(word, 0, 26));
    } else if (matches(word, 0x7e000000, 0x34000000)) { /* cbz */
        set_branch(in, JP_FLOW_BRANCH, signed_bits(word, 5, 19));
    } else if (matches(word, 0x7e000000, 0x36000000)) { /* tbz */
        set_branch(in, JP_FLOW_BRANCH, signed_bits(word, 5, 14));
    } else if (matches(word, 0x7e000000, 0x74000000)) { /* cbgt and its variants */
        set_branch(in, JP_FLOW_BRANCH, signed_bits(word, 5, 9));
    } else if (matches(word, 0xff000000, 0x54000000)) {
        set_branch(in, JP_FLOW_BRANCH, signed_bits(word, 5, 19));
        if (bits(word, 0, 4) == NOT_EQUAL)
            note_probe_loop(code, offset, in);
    } else if (matches(word, 0xffc0001f, 0x5500001f)) { /* retaasppc */
        in->flow = JP_FLOW_RETURN;
    } else if (matches(word, 0xfe1f0000, 0xd61f0000)) {
        in->flow = (uint8_t)flow_by_register(word, jp_word_before(code, offset, 1));
    } else if (matches(word, 0xffe0001f, 0xd4000001)) { /* svc */
        in->writes = 1u << JP_X0 | 1u << JP_X1;
        if (jp_word_before(code, offset, 1) == JP_MOV_X8_SIGRETURN)
            in->flow = JP_FLOW_TRAP;
    } else if (matches(word, 0xff800000, 0xd5000000)) {
        decode_system(word, in);
    } else {
        in->flow = JP_FLOW_TRAP;
    }
    if (in->flow == JP_FLOW_CALL)
        in->writes = (uint32_t)~(JP_CALLEE_SAVED | 1u << JP_SP);
}

bool jp_decode_at(const uint8_t *code, size_t size, size_t offset, jp_instruction *in) {
    if (offset >= size || size - offset < JP_INSTRUCTION_SIZE)
        return false;
    uint32_t word = jp_word_before(code, offset, 0), group = bits(word, 25, 4);
    *in = (jp_instruction){
        .next = offset + JP_INSTRUCTION_SIZE,
        .destination = JP_NO_REGISTER,
        .source = JP_NO_REGISTER,
        .other = JP_NO_REGISTER,
        .words = {JP_NO_REGISTER, JP_NO_REGISTER},
    };
    if (matches(group, 0xe, 0x8))
        decode_with_immediate(word, in);
    else if (matches(group, 0xe, 0xa))
        decode_control(code, offset, word, in);
    else if (matches(group, 0x5, 0x4))
        decode_memory(word, in);
    else if (matches(group, 0x7, 0x5))
        decode_with_registers(word, in);
    else if (matches(group, 0x7, 0x7))
        decode_vector(word, in);
    else if (group == 0x2)
        decode_sve(word, in);
    else if (group == 0 && bit(word, 31)) /* the matrix extension, where only movt writes one */
        note_write(in, matches(word, 0xffff8fe0, 0xc04c03e0) ? register_or_none(word, RD)
                                                             : JP_NO_REGISTER);
    else
        in->flow = JP_FLOW_TRAP;
    return true;
}
