/* What an x86-64 instruction does, as far as finding frames goes. Handler-safe. */
#ifndef JP_ARCH_X86_64_DECODE_H
#define JP_ARCH_X86_64_DECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/flow.h"

enum jp_operation {
    JP_OP_OTHER,    /* nothing is known of the registers it writes */
    JP_OP_PADDING,  /* nop or int3 */
    JP_OP_SET,      /* destination = number */
    JP_OP_COPY,     /* destination = source + number */
    JP_OP_ADD,      /* destination += source */
    JP_OP_SUBTRACT, /* destination -= source */
    JP_OP_LOAD,     /* destination = [source + number] */
    JP_OP_STORE,    /* [destination + number] = source */
    JP_OP_PUSH,     /* source, if any */
    JP_OP_POP,      /* into destination, if any */
    JP_OP_LEAVE,

    /* Idioms, known by the instruction next to them. */
    JP_OP_PROBE,         /* a call followed by `sub rsp, rax` */
    JP_OP_JUMP_IF_SP,    /* `cmp rsp, source`, then je */
    JP_OP_JUMP_UNLESS_SP /* `cmp rsp, source`, then jne */
};

enum { JP_NO_REGISTER = 0xff };

/* Registers are DWARF numbers. Operations are on all 64 bits. */
typedef struct {
    int64_t number;    /* for JP_FLOW_EXTERNAL, the bytes pushed on top of the return address */
    size_t next;       /* the offset of the following instruction */
    size_t target;     /* any offset outside the code is at least its size */
    uint16_t writes;   /* one bit for each register that it may write, calls and returns aside */
    uint8_t flow;      /* enum jp_flow */
    uint8_t operation; /* enum jp_operation */
    uint8_t destination;
    uint8_t source;
} jp_instruction;

/* Fails if the instruction is unknown or not wholly inside code[0..size). Handler-safe. */
bool jp_decode_at(const uint8_t *code, size_t size, size_t offset, jp_instruction *instruction);

/* Whether the code alone cannot tell if the next instruction runs after this one. */
static inline bool jp_decode_may_fall_through(const jp_instruction *in) {
    return in->flow == JP_FLOW_CALL || in->flow == JP_FLOW_UNRELOCATED;
}

/* Whether a path ends here, with no successor that the instruction names. */
static inline bool jp_decode_ends_path(const jp_instruction *in) {
    return in->flow >= JP_FLOW_COMPUTED;
}

#endif
