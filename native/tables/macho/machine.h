/* What each machine's encodings and instructions mean. Handler-safe. */
#ifndef JP_TABLES_MACHO_MACHINE_H
#define JP_TABLES_MACHO_MACHINE_H

#include <string.h>

#include "arch/flow.h"
#include "tables/cfi/cfi.h"

#ifdef JP_ON_X86_64
enum { JP_MACHO_FRAME = 1, JP_MACHO_FRAMELESS, JP_MACHO_FRAMELESS_LARGE, JP_MACHO_DWARF };
#else
enum { JP_MACHO_FRAMELESS = 2, JP_MACHO_DWARF, JP_MACHO_FRAME, JP_MACHO_FRAME_SIGNED };
#endif

/* An encoding has flags about exceptions, a mode, and that mode's payload. */
enum { JP_MACHO_PAYLOAD = 0xffffff };

static inline unsigned jp_macho_mode(uint32_t encoding) {
    return encoding >> 24 & 15;
}

static inline void jp_macho_note_saved(jp_cfi_row *row, unsigned number, uint64_t depth) {
    row->columns[number] = (jp_cfi_column){JP_CFI_AT_OFFSET, -depth, NULL};
}

/* A row in which nothing is saved, but for the return address where calls push that. */
static inline void jp_macho_begin_row(jp_cfi_row *row, unsigned base, uint64_t offset) {
    memset(row, 0, sizeof *row);
    row->cfa = (jp_cfi_column){JP_CFI_IN_REGISTER, base, NULL};
    row->cfa_offset = offset;
    if (!JP_HAS_LINK_REGISTER)
        jp_macho_note_saved(row, JP_CFI_RETURN_COLUMN, JP_RETURN_ADDRESS_DEPTH);
}

/* False if the encoding holds no row. `code` begins where its entry does. */
bool jp_macho_decode_row(uint32_t encoding, jp_cursor code, jp_cfi_row *row);

enum jp_macho_action {
    JP_MACHO_COPY,  /* reg = base + offset */
    JP_MACHO_LOAD,  /* reg = [base + offset] */
    JP_MACHO_STORE, /* [base + offset] = reg */
};

typedef struct {
    enum jp_macho_action action;
    unsigned reg, base;
    int64_t offset;
} jp_macho_move;

typedef struct {
    enum jp_flow flow; /* never unrelocated or external; a sure tail call counts as a return */
    uintptr_t next, target;
    unsigned move_count;
    jp_macho_move moves[3];
    uint64_t clobbers; /* registers that get other values, after the moves */
} jp_macho_instruction;

static inline void jp_macho_add_move(jp_macho_instruction *in, enum jp_macho_action action,
                                     unsigned reg, unsigned base, int64_t offset) {
    in->moves[in->move_count++] = (jp_macho_move){action, reg, base, offset};
}

/* False unless a known instruction lies between `address` and `end`. */
bool jp_macho_decode(uintptr_t address, uintptr_t end, jp_macho_instruction *in);

#endif
