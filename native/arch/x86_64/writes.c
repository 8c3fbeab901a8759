#include "arch/x86_64/encoding.h"

#include "base/abi_x86_64.h"

/* What each opcode writes; a capital letter is the byte form:
 *
 *     r  reg         a  rax            s  what string instructions use    p  rsp
 *     m  rm          d  rax and rdx    *  what system instructions use    q  rsp and rm
 *     x  both        c  rcx            ?  it depends on other fields      f  rsp and rbp
 *     y  rm and rax
 */
static const char PRIMARY_WRITES[] = "MmRraa..MmRraa.." /* 00 */
                                     "MmRraa..MmRraa.." /* 10 */
                                     "MmRraa..MmRraa.." /* 20 */
                                     "MmRraa.........." /* 30 */
                                     "................" /* 40 */
                                     "ppppppppqqqqqqqq" /* 50 */
                                     "...r....prprssss" /* 60 */
                                     "................" /* 70 */
                                     "??.?..XxMmRrmr.q" /* 80 */
                                     "?yyyyyyyad..pp.a" /* 90 */
                                     "aa..ssss..ssssss" /* a0 */
                                     "MMMMMMMMmmmmmmmm" /* b0 */
                                     "Mm....Mmff...*.." /* c0 */
                                     "MmMm...a.......a" /* d0 */
                                     "ccc.aa......aa.." /* e0 */
                                     "......??......M?" /* f0 */;

static const char WRITES_0F[] = "m?rr.*.........." /* 00 */
                                "..............?." /* 10 */
                                "............??.." /* 20 */
                                ".ddd...*........" /* 30 */
                                "rrrrrrrrrrrrrrrr" /* 40 */
                                "r..............." /* 50 */
                                "................" /* 60 */
                                "..............?." /* 70 */
                                "................" /* 80 */
                                "MMMMMMMMMMMMMMMM" /* 90 */
                                "pp*.mm..pp.mmm?r" /* a0 */
                                "Yyrmrrrrr.?mrrrr" /* b0 */
                                "Xx...r.?mmmmmmmm" /* c0 */
                                ".......r........" /* d0 */
                                "................" /* e0 */
                                "................" /* f0 */;

enum {
    RAX = 1 << JP_RAX,
    RCX = 1 << JP_RCX,
    RDX = 1 << JP_RDX,
    RSP = 1 << JP_RSP,
    RBP = 1 << JP_RBP,
    STRING = RAX | RCX | 1 << JP_RSI | 1 << JP_RDI,
    SYSTEM = RAX | RCX | RDX | 1 << JP_RBX | 1 << JP_R11,
};

uint8_t jp_encoding_dwarf_number(uint8_t number) {
    static const uint8_t FIRST_EIGHT[] = {JP_RAX, JP_RCX, JP_RDX, JP_RBX,
                                          JP_RSP, JP_RBP, JP_RSI, JP_RDI};
    return number < 8 ? FIRST_EIGHT[number] : number;
}

static unsigned full_register(uint8_t number) {
    return 1u << jp_encoding_dwarf_number(number);
}

/* Without REX, byte registers 4 to 7 are ah, ch, dh and bh. */
static unsigned byte_register(const jp_encoding *in, uint8_t number) {
    return full_register(in->rex ? number : number & 3);
}

static unsigned full_rm(const jp_encoding *in) {
    return in->addressing == JP_NOT_MEMORY ? full_register(in->rm) : 0;
}

static unsigned byte_rm(const jp_encoding *in) {
    return in->addressing == JP_NOT_MEMORY ? byte_register(in, in->rm) : 0;
}

static bool is_scalar(const jp_encoding *in) {
    return in->simd_prefix == JP_PREFIX_F2 || in->simd_prefix == JP_PREFIX_F3;
}

static unsigned primary_group_writes(const jp_encoding *in) {
    unsigned extension = in->reg & 7;
    unsigned operand = in->opcode & 1 ? full_rm(in) : byte_rm(in);
    switch (in->opcode) {
    case 0x90: /* nop, or xchg with r8 */
        return in->rm == 0 ? 0 : RAX | full_rm(in);
    case 0xf6:
    case 0xf7: /* test; not and neg; mul and div */
        return extension < 2 ? 0 : extension < 4 ? operand : RAX | RDX;
    case 0xff: /* inc and dec; call and jmp; push */
        return extension < 2 ? operand : extension < 6 ? 0 : RSP;
    default: /* arithmetic, of which the last is cmp */
        return extension == 7 ? 0 : operand;
    }
}

static unsigned group_0f_writes(const jp_encoding *in) {
    unsigned extension = in->reg & 7;
    switch (in->opcode) {
    case 0x01: /* smsw; xgetbv, rdtscp and the like */
        return extension == 4 ? full_rm(in) : SYSTEM;
    case 0x1e: /* rdssp */
        return extension == 1 ? full_rm(in) : 0;
    case 0x7e: /* movd */
        return is_scalar(in) ? 0 : full_rm(in);
    case 0xae: /* rdfsbase and rdgsbase */
        return extension < 2 ? full_rm(in) : 0;
    case 0xba: /* bt; bts, btr and btc */
        return extension == 4 ? 0 : full_rm(in);
    case 0xc7: /* cmpxchg16b; rdrand and the like */
        return extension == 1 ? RAX | RDX : full_rm(in);
    default: /* conversions to an integer */
        return is_scalar(in) ? full_register(in->reg) : 0;
    }
}

static unsigned legacy_writes(const jp_encoding *in) {
    bool primary = in->map == JP_MAP_PRIMARY;
    switch ((primary ? PRIMARY_WRITES : WRITES_0F)[in->opcode]) {
    case 'r':
        return full_register(in->reg);
    case 'R':
        return byte_register(in, in->reg);
    case 'm':
        return full_rm(in);
    case 'M':
        return byte_rm(in);
    case 'x':
        return full_register(in->reg) | full_rm(in);
    case 'X':
        return byte_register(in, in->reg) | byte_rm(in);
    case 'y':
        return RAX | full_rm(in);
    case 'Y':
        return RAX | byte_rm(in);
    case 'a':
        return RAX;
    case 'd':
        return RAX | RDX;
    case 'c':
        return RCX;
    case 's':
        return STRING;
    case '*':
        return SYSTEM;
    case 'p':
        return RSP;
    case 'q':
        return RSP | full_rm(in);
    case 'f':
        return RSP | RBP;
    case '?':
        return primary ? primary_group_writes(in) : group_0f_writes(in);
    default:
        return 0;
    }
}

/* Maps 0F and 5 under VEX and EVEX. */
static unsigned vector_writes(const jp_encoding *in) {
    switch (in->opcode) {
    case 0x2c:
    case 0x2d:
    case 0x6c:
    case 0x6d:
    case 0x78:
    case 0x79: /* conversions to an integer */
        return is_scalar(in) ? full_register(in->reg) : 0;
    case 0x50: /* vmovmskps */
    case 0x93: /* kmov */
    case 0xc5: /* vpextrw */
    case 0xd7: /* vpmovmskb */
        return full_register(in->reg);
    case 0x7e: /* vmovd and vmovw */
        return is_scalar(in) ? 0 : full_rm(in);
    default:
        return 0;
    }
}

/* Only the map's end holds integer instructions: movbe, crc32, adx, BMI and cmpccxadd. */
static unsigned writes_0f38(const jp_encoding *in) {
    if (in->opcode < 0xe0)
        return 0;
    if (in->vex && in->opcode == 0xf3) /* blsr, blsmsk and blsi */
        return full_register(in->vvvv);
    if (in->vex && in->opcode == 0xf6) /* mulx */
        return full_register(in->vvvv) | full_register(in->reg);
    return full_register(in->reg);
}

static unsigned writes_0f3a(const jp_encoding *in) {
    if (in->opcode >= 0x14 && in->opcode <= 0x17) /* pextr and extractps */
        return full_rm(in);
    if (in->opcode == 0x61 || in->opcode == 0x63) /* pcmpestri and pcmpistri */
        return RCX;
    return in->opcode == 0xf0 ? full_register(in->reg) : 0; /* rorx */
}

uint16_t jp_writes_of(const jp_encoding *in) {
    switch (in->map) {
    case JP_MAP_PRIMARY:
    case JP_MAP_0F:
    case JP_MAP_5:
        return (uint16_t)(in->vex ? vector_writes(in) : legacy_writes(in));
    case JP_MAP_0F38:
        return (uint16_t)writes_0f38(in);
    case JP_MAP_0F3A:
        return (uint16_t)writes_0f3a(in);
    case JP_MAP_XOP_9: /* TBM and slwpcb */
        return (uint16_t)(in->opcode <= 0x12 ? full_register(in->vvvv) | full_rm(in) : 0);
    case JP_MAP_XOP_A: /* bextr */
        return (uint16_t)full_register(in->reg);
    default:
        return 0;
    }
}
