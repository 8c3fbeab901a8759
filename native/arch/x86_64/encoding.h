/* Splits an x86-64 instruction into its fields.
 *
 *     prefixes | REX, VEX, EVEX or XOP | opcode | ModRM | SIB | displacement | immediate
 */
#ifndef JP_ARCH_X86_64_ENCODING_H
#define JP_ARCH_X86_64_ENCODING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum jp_opcode_map {
    JP_MAP_PRIMARY,
    JP_MAP_0F,
    JP_MAP_0F38,
    JP_MAP_0F3A,
    JP_MAP_5 = 5, /* half-precision floats, as is map 6 */
    JP_MAP_6,
    JP_MAP_XOP_8 = 8,
    JP_MAP_XOP_9,
    JP_MAP_XOP_A,
};

/* The prefix that tells apart instructions with one opcode, numbered as VEX does. */
enum jp_simd_prefix {
    JP_PREFIX_NONE,
    JP_PREFIX_66,
    JP_PREFIX_F3,
    JP_PREFIX_F2,
};

/* What a memory operand is relative to. */
enum jp_addressing {
    JP_NOT_MEMORY,
    JP_BASE_RELATIVE, /* rm + displacement */
    JP_RIP_RELATIVE,  /* the next instruction + displacement */
    JP_OTHER_MEMORY,  /* indexed, absolute, segmented or 32-bit */
};

/* Registers are numbered as the processor does, not as DWARF does. */
typedef struct {
    int64_t immediate;
    int32_t displacement;
    uint8_t length;
    uint8_t map;         /* enum jp_opcode_map */
    uint8_t simd_prefix; /* enum jp_simd_prefix */
    uint8_t addressing;  /* enum jp_addressing */
    uint8_t opcode;
    uint8_t reg;  /* ModRM's register operand; in a group, its low bits extend the opcode */
    uint8_t rm;   /* ModRM's other operand; without ModRM, the opcode's low bits */
    uint8_t vvvv; /* the extra operand of VEX, EVEX and XOP */
    bool rex;
    bool vex;    /* or EVEX or XOP */
    bool wide;   /* 64-bit operands */
    bool narrow; /* 16-bit operands */
} jp_encoding;

/* Reads the instruction at code[0]. Fails if it is unknown or longer than size. Handler-safe. */
bool jp_encoding_read(const uint8_t *code, size_t size, jp_encoding *encoding);

/* The DWARF number of the register that an instruction or a Windows unwind code calls `number`. */
uint8_t jp_encoding_dwarf_number(uint8_t number);

/* The general registers that it may write, one bit per DWARF number. It may name too many, but
 * leaves out what a call, a return or a callee does. Handler-safe. */
uint16_t jp_writes_of(const jp_encoding *encoding);

#endif
