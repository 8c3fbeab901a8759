/* DWARF expressions (DWARF 5, section 2.5), as PLTs, signal frames and realigned stacks use. */
#include "tables/cfi/cfi.h"

enum {
    OP_ADDR = 0x03,
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08, /* then 1s, 2u, 2s, 4u, 4s, 8u */
    OP_CONST8S = 0x0f,
    OP_CONSTU,
    OP_CONSTS,
    OP_DUP,
    OP_DROP,
    OP_OVER,
    OP_PICK,
    OP_SWAP,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_NEG,
    OP_NOT,
    OP_OR,
    OP_PLUS,
    OP_PLUS_UCONST,
    OP_SHL,
    OP_SHR,
    OP_XOR = 0x27,
    OP_BRA,
    OP_EQ,
    OP_GE,
    OP_GT,
    OP_LE,
    OP_LT,
    OP_NE,
    OP_SKIP,
    OP_LIT0,
    OP_LIT31 = 0x4f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
    OP_BREGX = 0x92,
    OP_NOP = 0x96,
};

typedef struct {
    jp_cursor code;
    uintptr_t stack[16];
    unsigned depth;
} machine;

static void push(machine *m, uintptr_t value) {
    if (m->depth < JP_COUNT(m->stack))
        m->stack[m->depth++] = value;
    else
        jp_cursor_fail(&m->code);
}

static uintptr_t peek(machine *m, uint64_t below_top) {
    if (below_top < m->depth)
        return m->stack[m->depth - 1 - below_top];
    jp_cursor_fail(&m->code);
    return 0;
}

static uintptr_t pop(machine *m) {
    uintptr_t value = peek(m, 0);
    m->depth -= m->depth > 0;
    return value;
}

static uintptr_t combine(machine *m, unsigned opcode) {
    uintptr_t right = pop(m), left = pop(m);
    switch (opcode) {
    case OP_AND:
        return left & right;
    case OP_MINUS:
        return left - right;
    case OP_MUL:
        return left * right;
    case OP_OR:
        return left | right;
    case OP_PLUS:
        return left + right;
    case OP_SHL:
        return right < 64 ? left << right : 0;
    case OP_SHR:
        return right < 64 ? left >> right : 0;
    case OP_XOR:
        return left ^ right;
    case OP_EQ:
        return left == right;
    case OP_GE:
        return (intptr_t)left >= (intptr_t)right;
    case OP_GT:
        return (intptr_t)left > (intptr_t)right;
    case OP_LE:
        return (intptr_t)left <= (intptr_t)right;
    case OP_LT:
        return (intptr_t)left < (intptr_t)right;
    case OP_NE:
        return left != right;
    default:
        jp_cursor_fail(&m->code);
        return 0;
    }
}

static void run_operation(machine *m, const jp_registers *registers, jp_memory *memory) {
    jp_cursor *code = &m->code;
    unsigned opcode = jp_cursor_unsigned(code, 1);
    uintptr_t value = 0;
    if (opcode >= OP_LIT0 && opcode <= OP_LIT31) {
        push(m, opcode - OP_LIT0);
    } else if (opcode >= OP_CONST1U && opcode <= OP_CONST8S) {
        unsigned size = 1u << (opcode - OP_CONST1U) / 2;
        push(m, opcode & 1 ? jp_cursor_signed(code, size) : jp_cursor_unsigned(code, size));
    } else if ((opcode >= OP_BREG0 && opcode <= OP_BREG31) || opcode == OP_BREGX) {
        uint64_t number = opcode == OP_BREGX ? jp_cursor_uleb(code) : opcode - OP_BREG0;
        if (!jp_registers_get(registers, number, &value))
            jp_cursor_fail(code);
        push(m, value + jp_cursor_sleb(code));
    } else if (opcode == OP_ADDR) {
        push(m, jp_cursor_unsigned(code, sizeof value));
    } else if (opcode == OP_CONSTU || opcode == OP_CONSTS) {
        push(m, jp_cursor_leb(code, opcode == OP_CONSTS));
    } else if (opcode == OP_DEREF) {
        if (!jp_memory_read(memory, pop(m), &value))
            jp_cursor_fail(code);
        push(m, value);
    } else if (opcode == OP_DUP || opcode == OP_OVER || opcode == OP_PICK) {
        push(m, peek(m, opcode == OP_PICK ? jp_cursor_unsigned(code, 1) : opcode == OP_OVER));
    } else if (opcode == OP_DROP) {
        pop(m);
    } else if (opcode == OP_SWAP) {
        uintptr_t top = pop(m), second = pop(m);
        push(m, top);
        push(m, second);
    } else if (opcode == OP_NEG || opcode == OP_NOT) {
        push(m, ~pop(m) + (opcode == OP_NEG));
    } else if (opcode == OP_PLUS_UCONST) {
        value = pop(m);
        push(m, value + jp_cursor_uleb(code));
    } else if (opcode == OP_SKIP || opcode == OP_BRA) {
        /* A backward jump fails here as too long, so every expression ends. */
        uint64_t distance = jp_cursor_signed(code, 2);
        if (opcode == OP_SKIP || pop(m))
            jp_cursor_take(code, distance);
    } else if (opcode != OP_NOP) {
        push(m, combine(m, opcode));
    }
}

bool jp_cfi_evaluate(jp_cursor expression, const uintptr_t *cfa, const jp_registers *registers,
                     jp_memory *memory, uintptr_t *result) {
    machine m = {.code = expression};
    if (cfa)
        push(&m, *cfa);
    while (m.code.at < m.code.end)
        run_operation(&m, registers, memory);
    *result = pop(&m);
    return !m.code.failed;
}
