/* What an arm64 instruction does to the flow of control, the general registers and the stack.
 * Handler-safe. */
#ifndef JP_ARCH_AARCH64_DECODE_H
#define JP_ARCH_AARCH64_DECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "arch/flow.h"
#include "base/platform.h"

enum { JP_INSTRUCTION_SIZE = 4, JP_NO_REGISTER = 0xff };

/* mov x8, #139: with the svc after it, this is where Linux has a signal handler return to. */
#define JP_MOV_X8_SIGRETURN 0xd2801168

enum jp_operation {
    JP_OP_OTHER,
    JP_OP_PADDING,
    JP_OP_COPY,     /* destination = source + number */
    JP_OP_ADD,      /* destination = source + other * number */
    JP_OP_CONSTANT, /* destination = number */
    JP_OP_INSERT,   /* 16 bits of destination, from bit `size` up, become number */
    JP_OP_LOAD,     /* `size` bytes at source + number; then source moves by write_back */
    JP_OP_STORE,
    JP_OP_JUMP_UNLESS_SP, /* a branch that is taken unless sp equals source */
};

typedef struct {
    int64_t number;
    size_t next, target; /* offsets in the code; the target may lie outside it */
    uint32_t writes;     /* general registers and sp, one bit each; it may name too many */
    int16_t write_back;
    uint8_t flow, operation;
    uint8_t destination, source, other; /* or JP_NO_REGISTER */
    uint8_t words[2]; /* the registers whose 64 bits are loaded or stored, or JP_NO_REGISTER */
    uint8_t size;
} jp_instruction;

/* False if no whole instruction lies at the offset. What is no instruction is a trap. */
bool jp_decode_at(const uint8_t *code, size_t size, size_t offset, jp_instruction *in);

/* The word that lies `back` instructions before the offset, or 0. */
static inline uint32_t jp_word_before(const uint8_t *code, size_t offset, size_t back) {
    uint32_t word = 0;
    if (offset >= back * sizeof word)
        memcpy(&word, code + offset - back * sizeof word, sizeof word);
    return word;
}

static inline bool jp_decode_writes(const jp_instruction *in, unsigned number) {
    return in->writes >> number & 1;
}

/* Whether the next instruction cannot follow this one. */
static inline bool jp_decode_ends_block(const jp_instruction *in) {
    return in->flow >= JP_FLOW_JUMP;
}

#endif
