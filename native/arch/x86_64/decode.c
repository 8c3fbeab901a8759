#include "arch/x86_64/decode.h"

#include "arch/x86_64/encoding.h"
#include "base/abi_x86_64.h"

/* Opcode extensions in ModRM's reg field, for the groups 81, 83 and ff. */
enum {
    EXTENSION_ADD = 0,
    EXTENSION_SUB = 5,

    EXTENSION_CALL = 2,
    EXTENSION_JUMP = 4,
    EXTENSION_PUSH = 6,
};

static void set_operation(jp_instruction *out, enum jp_operation operation, uint8_t destination,
                          uint8_t source, int64_t number) {
    out->operation = (uint8_t)operation;
    out->destination = destination;
    out->source = source;
    out->number = number;
}

static uint8_t rm_register(const jp_encoding *in) {
    return in->addressing == JP_NOT_MEMORY ? jp_encoding_dwarf_number(in->rm) : JP_NO_REGISTER;
}

static enum jp_flow primary_flow(const jp_encoding *in) {
    uint8_t opcode = in->opcode;
    if ((opcode & 0xf0) == 0x70 || (opcode & 0xfc) == 0xe0) /* jcc; loop and jrcxz */
        return JP_FLOW_BRANCH;
    switch (opcode) {
    case 0xc2:
    case 0xc3:
        return JP_FLOW_RETURN;
    case 0xc7: /* xbegin, or mov */
        return (in->reg & 7) == 7 ? JP_FLOW_BRANCH : JP_FLOW_NEXT;
    case 0xcc: /* int3 */
    case 0xf4: /* hlt */
        return JP_FLOW_TRAP;
    case 0xe8:
        return JP_FLOW_CALL;
    case 0xe9:
        return in->immediate == 0 ? JP_FLOW_UNRELOCATED : JP_FLOW_JUMP;
    case 0xeb:
        return JP_FLOW_JUMP;
    case 0xff:
        if ((in->reg & 7) == EXTENSION_JUMP)
            return in->addressing == JP_RIP_RELATIVE ? JP_FLOW_EXTERNAL : JP_FLOW_COMPUTED;
        if ((in->reg & 7) == EXTENSION_CALL)
            return JP_FLOW_CALL;
        /* The odd extensions from 3 up are far transfers, or invalid. */
        return (in->reg & 7) > EXTENSION_CALL && (in->reg & 1) ? JP_FLOW_TRAP : JP_FLOW_NEXT;
    default:
        return JP_FLOW_NEXT;
    }
}

static enum jp_flow flow_0f(const jp_encoding *in) {
    if ((in->opcode & 0xf0) == 0x80)
        return JP_FLOW_BRANCH;
    bool is_ud = in->opcode == 0x0b || in->opcode == 0xb9 || in->opcode == 0xff;
    return is_ud ? JP_FLOW_TRAP : JP_FLOW_NEXT;
}

static void find_stack_operation(const jp_encoding *in, jp_instruction *out) {
    uint8_t opcode = in->opcode;
    if ((opcode & 0xf8) == 0x50 || (opcode == 0xff && (in->reg & 7) == EXTENSION_PUSH))
        set_operation(out, JP_OP_PUSH, JP_NO_REGISTER, rm_register(in), 0);
    else if ((opcode & 0xf8) == 0x58 || opcode == 0x8f)
        set_operation(out, JP_OP_POP, rm_register(in), JP_NO_REGISTER, 0);
    else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c)
        out->operation = JP_OP_PUSH;
    else if (opcode == 0x9d)
        out->operation = JP_OP_POP;
    else if (opcode == 0xc9)
        out->operation = JP_OP_LEAVE;
}

static void find_register_operation(const jp_encoding *in, jp_instruction *out) {
    uint8_t reg = jp_encoding_dwarf_number(in->reg);
    uint8_t rm = jp_encoding_dwarf_number(in->rm);
    bool into_reg = in->opcode & 2;
    uint8_t destination = into_reg ? reg : rm;
    uint8_t source = into_reg ? rm : reg;
    switch (in->opcode) {
    case 0x01:
    case 0x03:
        set_operation(out, JP_OP_ADD, destination, source, 0);
        break;
    case 0x29:
    case 0x2b:
        set_operation(out, JP_OP_SUBTRACT, destination, source, 0);
        break;
    case 0x81:
    case 0x83:
        if ((in->reg & 7) == EXTENSION_ADD)
            set_operation(out, JP_OP_COPY, rm, rm, in->immediate);
        else if ((in->reg & 7) == EXTENSION_SUB)
            set_operation(out, JP_OP_COPY, rm, rm, -in->immediate);
        break;
    case 0x89:
    case 0x8b:
        set_operation(out, JP_OP_COPY, destination, source, 0);
        break;
    }
}

static void find_memory_operation(const jp_encoding *in, jp_instruction *out) {
    uint8_t reg = jp_encoding_dwarf_number(in->reg);
    uint8_t base = jp_encoding_dwarf_number(in->rm);
    if (in->opcode == 0x89)
        set_operation(out, JP_OP_STORE, base, reg, in->displacement);
    else if (in->opcode == 0x8b)
        set_operation(out, JP_OP_LOAD, reg, base, in->displacement);
    else if (in->opcode == 0x8d)
        set_operation(out, JP_OP_COPY, reg, base, in->displacement);
}

static void find_operation(const jp_encoding *in, jp_instruction *out) {
    bool is_move_immediate = (in->opcode & 0xf8) == 0xb8 || (in->opcode == 0xc7 && in->reg == 0);
    if (in->opcode == 0xcc ||
        (in->opcode == 0x90 && in->rm == 0 && in->simd_prefix != JP_PREFIX_F3)) {
        out->operation = JP_OP_PADDING;
    } else if (in->narrow) {
        return;
    } else if (out->flow == JP_FLOW_COMPUTED) {
        out->source = rm_register(in);
    } else if (is_move_immediate && in->addressing == JP_NOT_MEMORY) {
        int64_t number = in->wide ? in->immediate : (int64_t)(uint32_t)in->immediate;
        set_operation(out, JP_OP_SET, rm_register(in), JP_NO_REGISTER, number);
    } else {
        if (out->writes & 1u << JP_RSP)
            find_stack_operation(in, out);
        if (in->wide && in->addressing == JP_NOT_MEMORY)
            find_register_operation(in, out);
        else if (in->wide && in->addressing == JP_BASE_RELATIVE)
            find_memory_operation(in, out);
    }
}

/* Reads the instruction of exactly `length` bytes that ends at offset, if there is one. */
static bool read_before(const uint8_t *code, size_t offset, size_t length, jp_encoding *out) {
    return offset >= length && jp_encoding_read(code + offset - length, length, out) &&
           out->length == length && out->map == JP_MAP_PRIMARY;
}

/* Stack-probe loops end in `cmp rsp, limit; jne`, so they leave with rsp at the limit. */
static void find_sp_comparison(const uint8_t *code, size_t offset, const jp_encoding *branch,
                               jp_instruction *out) {
    enum { CMP_LENGTH = 3 };
    unsigned condition = branch->opcode & 0x0f;
    jp_encoding cmp;
    if ((condition != 4 && condition != 5) || !read_before(code, offset, CMP_LENGTH, &cmp))
        return;
    if ((cmp.opcode != 0x39 && cmp.opcode != 0x3b) || !cmp.wide || cmp.addressing != JP_NOT_MEMORY)
        return;
    uint8_t left = jp_encoding_dwarf_number(cmp.reg);
    uint8_t right = jp_encoding_dwarf_number(cmp.rm);
    if (left == JP_RSP || right == JP_RSP)
        set_operation(out, condition == 4 ? JP_OP_JUMP_IF_SP : JP_OP_JUMP_UNLESS_SP, JP_RSP,
                      left == JP_RSP ? right : left, 0);
}

static bool is_sub_rsp_rax(const uint8_t *code, size_t size) {
    return size >= 3 && code[0] == 0x48 && code[1] == 0x29 && code[2] == 0xc4;
}

/* The PLT's head is `push [GOT + 8]; jmp [GOT + 16]`, and the stub before it pushed an index. */
static bool is_lazy_binding(const uint8_t *code, size_t offset, const jp_encoding *jump) {
    enum { PUSH_LENGTH = 6 };
    jp_encoding push;
    return read_before(code, offset, PUSH_LENGTH, &push) && push.opcode == 0xff &&
           push.reg == EXTENSION_PUSH && push.addressing == JP_RIP_RELATIVE &&
           (int64_t)push.displacement + 8 == (int64_t)jump->displacement + jump->length;
}

bool jp_decode_at(const uint8_t *code, size_t size, size_t offset, jp_instruction *out) {
    jp_encoding in;
    if (offset >= size || !jp_encoding_read(code + offset, size - offset, &in))
        return false;
    *out = (jp_instruction){
        .next = offset + in.length,
        .target = offset + in.length + (size_t)in.immediate,
        .writes = jp_writes_of(&in),
        .destination = JP_NO_REGISTER,
        .source = JP_NO_REGISTER,
    };
    if (in.map == JP_MAP_PRIMARY) {
        out->flow = (uint8_t)primary_flow(&in);
        find_operation(&in, out);
    } else if (in.map == JP_MAP_0F && !in.vex) {
        out->flow = (uint8_t)flow_0f(&in);
        out->operation = in.opcode == 0x1f ? JP_OP_PADDING : JP_OP_OTHER;
    }
    if (out->flow == JP_FLOW_BRANCH)
        find_sp_comparison(code, offset, &in, out);
    else if (out->flow == JP_FLOW_CALL && is_sub_rsp_rax(code + out->next, size - out->next))
        out->operation = JP_OP_PROBE;
    else if (out->flow == JP_FLOW_EXTERNAL && is_lazy_binding(code, offset, &in))
        out->number = 16;
    return true;
}
