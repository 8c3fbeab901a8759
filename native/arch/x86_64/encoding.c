#include "arch/x86_64/encoding.h"

enum { LONGEST_INSTRUCTION = 15 };

/* What follows each opcode:
 *
 *     .  nothing    b  1 byte      z  2 or 4 bytes       B  ModRM and b    x  unknown
 *     m  ModRM      w  2 bytes     v  2, 4 or 8 bytes    Z  ModRM and z    p  it is a prefix
 *     e  3 bytes    d  4 bytes     o  an address         t  ModRM, and b or z if it is `test`
 */
static const char PRIMARY_FORMATS[] = "mmmmbzxxmmmmbzxx" /* 00 */
                                      "mmmmbzxxmmmmbzxx" /* 10 */
                                      "mmmmbzpxmmmmbzpx" /* 20 */
                                      "mmmmbzpxmmmmbzpx" /* 30 */
                                      "pppppppppppppppp" /* 40 */
                                      "................" /* 50 */
                                      "xxxmppppzZbB...." /* 60 */
                                      "bbbbbbbbbbbbbbbb" /* 70 */
                                      "BZxBmmmmmmmmmmmm" /* 80 */
                                      "..........x....." /* 90 */
                                      "oooo....bz......" /* a0 */
                                      "bbbbbbbbvvvvvvvv" /* b0 */
                                      "BBw.xxBZe.xx.bxx" /* c0 */
                                      "mmmmxxx.mmmmmmmm" /* d0 */
                                      "bbbbbbbbddxb...." /* e0 */
                                      "pxpp..tt......mm" /* f0 */;

static const char FORMATS_0F[] = "mmmmx..x..x.xm.B" /* 00 */
                                 "mmmmmmmmmmmmmmmm" /* 10 */
                                 "xxxxxxxxmmmmmmmm" /* 20 */
                                 "....xxx.xxxxxxxx" /* 30 */
                                 "mmmmmmmmmmmmmmmm" /* 40 */
                                 "mmmmmmmmmmmmmmmm" /* 50 */
                                 "mmmmmmmmmmmmmmmm" /* 60 */
                                 "BBBBmmm.xxxxmmmm" /* 70 */
                                 "dddddddddddddddd" /* 80 */
                                 "mmmmmmmmmmmmmmmm" /* 90 */
                                 "...mBmxx..xmBmmm" /* a0 */
                                 "mmmmmmmmmmBmmmmm" /* b0 */
                                 "mmBmBBBm........" /* c0 */
                                 "mmmmmmmmmmmmmmmm" /* d0 */
                                 "mmmmmmmmmmmmmmmm" /* e0 */
                                 "mmmmmmmmmmmmmmmm" /* f0 */;

/* The bits of a REX prefix. */
enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
};

typedef struct {
    const uint8_t *code;
    size_t size;
    size_t position; /* past size once the instruction is cut short */
    uint8_t rex;
    bool has_66;
    bool short_address;
    bool segmented;
} reader;

static inline uint8_t peek(const reader *in) {
    return in->position < in->size ? in->code[in->position] : 0;
}

static inline uint8_t take(reader *in) {
    uint8_t byte = peek(in);
    in->position++;
    return byte;
}

static inline int64_t take_signed(reader *in, unsigned bytes) {
    if (bytes == 0)
        return 0;
    uint64_t bits = 0;
    for (unsigned i = 0; i < bytes; i++)
        bits |= (uint64_t)take(in) << 8 * i;
    uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
    return (int64_t)((bits ^ sign) - sign);
}

static void read_prefixes(reader *in, jp_encoding *out) {
    while (PRIMARY_FORMATS[peek(in)] == 'p') {
        uint8_t prefix = take(in);
        in->rex = (prefix & 0xf0) == 0x40 ? prefix : 0; /* REX counts only if it comes last */
        in->has_66 |= prefix == 0x66;
        in->short_address |= prefix == 0x67;
        in->segmented |= prefix == 0x64 || prefix == 0x65;
        if (prefix == 0xf2 || prefix == 0xf3)
            out->simd_prefix = prefix == 0xf2 ? JP_PREFIX_F2 : JP_PREFIX_F3;
    }
    if (in->has_66 && out->simd_prefix == JP_PREFIX_NONE)
        out->simd_prefix = JP_PREFIX_66;
    out->rex = in->rex != 0;
}

static char vex_format(uint8_t escape, uint8_t map, uint8_t opcode) {
    if (escape == 0x8f)
        return map == JP_MAP_XOP_8   ? 'B'
               : map == JP_MAP_XOP_9 ? 'm'
               : map == JP_MAP_XOP_A ? 'Z'
                                     : 'x';
    switch (map) {
    case JP_MAP_0F:
        return opcode == 0x77 ? '.' : opcode >= 0x70 && FORMATS_0F[opcode] == 'B' ? 'B' : 'm';
    case JP_MAP_0F38:
        return 'm';
    case JP_MAP_0F3A:
        return 'B';
    case JP_MAP_5:
    case JP_MAP_6:
        return escape == 0x62 ? 'm' : 'x';
    default:
        return 'x';
    }
}

/* VEX, EVEX and XOP share two bytes, RXBmmmmm and WvvvvLpp, with R, X, B and v inverted. */
static char read_vex_opcode(reader *in, uint8_t escape, jp_encoding *out) {
    if (out->rex || out->simd_prefix != JP_PREFIX_NONE)
        return 'x';
    uint8_t first = take(in);
    uint8_t second;
    if (escape == 0xc5) {
        second = first & 0x7f;
        first = (first & 0x80) | 0x60 | JP_MAP_0F;
    } else {
        second = take(in);
    }
    out->map = first & 0x1f;
    if (escape == 0x62) {
        out->map &= 0x0f;
        if (!(second & 0x04)) /* APX uses this bit, and the map's highest, for r16 to r31 */
            return 'x';
        take(in);
    }
    in->rex = ((first ^ 0xff) >> 5) | (second & 0x80 ? REX_W : 0);
    out->vex = true;
    out->vvvv = ((second ^ 0xff) >> 3) & 15;
    out->simd_prefix = second & 3;
    out->opcode = take(in);
    return vex_format(escape, out->map, out->opcode);
}

/* Returns the opcode's format. */
static char read_opcode(reader *in, jp_encoding *out) {
    uint8_t byte = take(in);
    bool is_xop = byte == 0x8f && (peek(in) & 0x38) != 0;
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62 || is_xop)
        return read_vex_opcode(in, byte, out);
    if (byte != 0x0f) {
        out->opcode = byte;
        return PRIMARY_FORMATS[byte];
    }
    byte = take(in);
    if (byte == 0x38 || byte == 0x3a) {
        out->map = byte == 0x38 ? JP_MAP_0F38 : JP_MAP_0F3A;
        out->opcode = take(in);
        return byte == 0x38 ? 'm' : 'B';
    }
    out->map = JP_MAP_0F;
    out->opcode = byte;
    return FORMATS_0F[byte];
}

static void read_operands(reader *in, jp_encoding *out) {
    uint8_t modrm = take(in);
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    out->reg = ((modrm >> 3) & 7) | (in->rex & REX_R ? 8 : 0);
    if (mode != 3) {
        bool has_sib = base == 4;
        bool indexed = false;
        if (has_sib) {
            uint8_t sib = take(in);
            indexed = ((sib >> 3) & 7) != 4 || (in->rex & REX_X);
            base = sib & 7;
        }
        bool baseless = mode == 0 && base == 5;
        out->displacement = (int32_t)take_signed(in, mode == 2 || baseless ? 4 : mode);
        if (indexed || (baseless && has_sib) || in->short_address || in->segmented)
            out->addressing = JP_OTHER_MEMORY;
        else
            out->addressing = baseless ? JP_RIP_RELATIVE : JP_BASE_RELATIVE;
    }
    out->rm = (uint8_t)(base | (in->rex & REX_B ? 8 : 0));
}

static unsigned immediate_size(const reader *in, const jp_encoding *encoding, char format) {
    unsigned operand_size = encoding->narrow ? 2 : 4;
    switch (format) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'z':
    case 'Z':
        return operand_size;
    case 'v':
        return encoding->wide ? 8 : operand_size;
    case 'o':
        return in->short_address ? 4 : 8;
    case 't':
        return (encoding->reg & 7) > 1 ? 0 : encoding->opcode == 0xf6 ? 1 : operand_size;
    default:
        return 0;
    }
}

bool jp_encoding_read(const uint8_t *code, size_t size, jp_encoding *out) {
    reader in = {.code = code, .size = size < LONGEST_INSTRUCTION ? size : LONGEST_INSTRUCTION};
    *out = (jp_encoding){0};
    read_prefixes(&in, out);
    char format = read_opcode(&in, out);
    out->wide = in.rex & REX_W;
    out->narrow = in.has_66 && !out->wide;
    /* Intel and AMD disagree on the length of a 16-bit jump. */
    if (format == 'x' || (format == 'd' && out->narrow))
        return false;
    if (format == 'm' || format == 'B' || format == 'Z' || format == 't')
        read_operands(&in, out);
    else
        out->rm = (out->opcode & 7) | (in.rex & REX_B ? 8 : 0);
    out->immediate = take_signed(&in, immediate_size(&in, out, format));
    out->length = (uint8_t)in.position;
    return in.position <= in.size;
}
