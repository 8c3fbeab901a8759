/* Each entry names a range of code and its unwind information: the prologue's steps, last first.
 * Information may be chained to another entry's, whose prologue ran before. Epilogues are not
 * described; they have a fixed form instead.
 *
 *     +----------------+ <- the caller's stack pointer
 *     | return address |
 *     | pushes         |
 *     | allocation     | <- the frame register, if there is one, points in here
 *     +----------------+ <- the frame: saves count from here, and so does `depth`
 */
#include "tables/pe/tables.h"

#include "arch/x86_64/encoding.h"
#include "binary/pe.h"

enum {
    ENTRY_BYTES = 12,
    WORD = 8,
    IS_CHAINED = 4 << 3,
    LONGEST_CHAIN = 32,
    LONGEST_RUN = 1024, /* of chained entries that are taken for one function */
    MOST_JUMPS = 4,
};

enum step {
    PUSH,
    ALLOCATE_LARGE,
    ALLOCATE_SMALL,
    SET_FRAME,
    SAVE,
    SAVE_FAR,
    EPILOGUE,
    SAVE_VECTOR = 8,
    SAVE_VECTOR_FAR,
    MACHINE_FRAME,
};

typedef struct {
    uint32_t start, end, information;
} entry;

typedef struct {
    unsigned prologue_size, frame_register, frame_offset;
    jp_cursor steps;
    bool is_chained;
    entry parent;
} information;

uintptr_t jp_pe_roots[3];

static entry entry_at(const uint8_t *at) {
    return (entry){jp_pe_u32(at), jp_pe_u32(at + 4), jp_pe_u32(at + 8)};
}

static bool take_entry(jp_cursor *bytes, entry *found) {
    jp_cursor taken = jp_cursor_take(bytes, ENTRY_BYTES);
    if (!taken.failed)
        *found = entry_at(taken.at);
    return !taken.failed;
}

static bool read_information(const jp_pe_code *library, entry function, information *found) {
    jp_cursor bytes = jp_pe_at((const uint8_t *)library->base, function.information & ~1u);
    /* An odd offset leads to another entry, which says it all. */
    *found = (information){.is_chained = function.information & 1};
    if (!found->is_chained) {
        unsigned head = (unsigned)jp_cursor_unsigned(&bytes, 1), version = head & 7;
        found->prologue_size = (unsigned)jp_cursor_unsigned(&bytes, 1);
        size_t slots = (size_t)jp_cursor_unsigned(&bytes, 1);
        unsigned frame = (unsigned)jp_cursor_unsigned(&bytes, 1);
        found->frame_register = frame & 15, found->frame_offset = frame & 0xf0;
        found->steps = jp_cursor_take(&bytes, 2 * slots);
        found->is_chained = head & IS_CHAINED;
        if (bytes.failed || (version != 1 && version != 2))
            return false;
        jp_cursor_take(&bytes, slots % 2 * 2);
    }
    return !found->is_chained || take_entry(&bytes, &found->parent);
}

/* The last entry that starts at or before the address, or NULL. */
static const uint8_t *find_nearest(const jp_pe_code *library, uintptr_t address) {
    const jp_cfi_tables *table = &library->tables;
    size_t count = (size_t)(table->header_end - table->header) / ENTRY_BYTES;
    JP_PARTITION_POINT(low, count,
                       entry_at(table->header + i * ENTRY_BYTES).start <= address - library->base);
    return low ? table->header + (low - 1) * ENTRY_BYTES : NULL;
}

static const uint8_t *find_entry(const jp_pe_code *library, uintptr_t address) {
    const uint8_t *nearest = find_nearest(library, address);
    return nearest && address - library->base < entry_at(nearest).end ? nearest : NULL;
}

/* A prologue's steps, undone one by one. Places are depths above the frame's lowest address. */
typedef struct {
    jp_cfi_row *row;
    uint64_t depth;
    uint32_t saved; /* registers whose place counts from the frame register's frame, if any */
    unsigned frame_register;
    uint64_t frame_depth, frame_offset;
    bool has_frame_register, has_machine_frame;
} prologue_state;

static void note_place(prologue_state *u, unsigned number, uint64_t depth) {
    u->row->columns[number] = (jp_cfi_column){JP_CFI_AT_OFFSET, depth, NULL};
    u->saved &= ~(1u << number);
}

/* The amount that follows a step in one slot, to be scaled, or in two. */
static uint64_t take_amount(jp_cursor *steps, bool is_far, unsigned scale) {
    return is_far ? jp_cursor_unsigned(steps, 4) : jp_cursor_unsigned(steps, 2) * scale;
}

/* Undoes the steps that had been taken `done` bytes into the prologue. */
static bool undo(prologue_state *u, information info, uint64_t done) {
    uint64_t frame = u->depth;
    for (jp_cursor *steps = &info.steps; steps->at < steps->end;) {
        bool is_taken = jp_cursor_unsigned(steps, 1) <= done;
        unsigned code = (unsigned)jp_cursor_unsigned(steps, 1), step = code & 15,
                 detail = code >> 4;
        uint64_t amount = 0;
        if (step == ALLOCATE_LARGE || step == SAVE || step == SAVE_FAR)
            amount = take_amount(steps, step == ALLOCATE_LARGE ? detail : step == SAVE_FAR, WORD);
        else if (step == SAVE_VECTOR || step == SAVE_VECTOR_FAR)
            take_amount(steps, step == SAVE_VECTOR_FAR, 1);
        else if (step > MACHINE_FRAME || step == EPILOGUE + 1)
            return false;
        if (!is_taken)
            continue;
        if (step == PUSH) {
            note_place(u, jp_encoding_dwarf_number(detail), u->depth);
            u->depth += WORD;
        } else if (step == ALLOCATE_LARGE || step == ALLOCATE_SMALL) {
            u->depth += step == ALLOCATE_LARGE ? amount : (detail + 1) * WORD;
        } else if (step == SET_FRAME && !u->has_frame_register) {
            u->has_frame_register = true;
            u->frame_register = jp_encoding_dwarf_number(info.frame_register);
            u->frame_depth = u->depth, u->frame_offset = info.frame_offset;
        } else if (step == SAVE || step == SAVE_FAR) {
            note_place(u, jp_encoding_dwarf_number(detail),
                       amount + (info.frame_register ? 0 : frame));
            u->saved |= (uint32_t)(info.frame_register != 0) << jp_encoding_dwarf_number(detail);
        } else if (step == MACHINE_FRAME) {
            u->depth += detail ? WORD : 0; /* an error code */
            note_place(u, JP_RSP, u->depth + 3 * WORD);
            u->has_machine_frame = true;
        }
    }
    return !info.steps.failed;
}

/* The return address lies at `depth`. DWARF counts from just above it. */
static const jp_cfi_row *finish(prologue_state *u) {
    jp_cfi_row *row = u->row;
    note_place(u, JP_RIP, u->depth);
    uint64_t top = u->depth + WORD;
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
        if (row->columns[number].location == JP_CFI_AT_OFFSET)
            row->columns[number].number += (u->saved >> number & 1 ? u->frame_depth : 0) - top;
    row->cfa = (jp_cfi_column){JP_CFI_IN_REGISTER, JP_RSP, NULL};
    row->cfa_offset = top;
    if (u->has_frame_register) {
        row->cfa.number = u->frame_register;
        row->cfa_offset = top - u->frame_depth - u->frame_offset;
    }
    return row;
}

static bool undo_chain(const jp_pe_code *library, entry function, uint64_t done,
                       prologue_state *u) {
    information info;
    for (int links = 0; links < LONGEST_CHAIN && read_information(library, function, &info);
         links++) {
        if (!undo(u, info, links || done >= info.prologue_size ? UINT64_MAX : done))
            return false;
        if (!info.is_chained)
            return true;
        function = info.parent;
    }
    return false;
}

static prologue_state begin_prologue(jp_cfi_row *row) {
    memset(row, 0, sizeof *row);
    return (prologue_state){.row = row};
}

enum exit { STAYS, LEAVES, JUMPS };

/* What the instruction at the cursor does. An indirect jump leaves if it has a REX.W prefix, which
 * compilers add to say so, or goes through a pointer beside the code. */
static enum exit exit_at(jp_cursor code, uintptr_t *target) {
    unsigned byte = (unsigned)jp_cursor_unsigned(&code, 1);
    if (byte == 0xf2 || byte == 0xf3)
        byte = (unsigned)jp_cursor_unsigned(&code, 1);
    bool is_wide = (byte & 0xf8) == 0x48;
    if ((byte & 0xf0) == 0x40)
        byte = (unsigned)jp_cursor_unsigned(&code, 1);
    if (byte == 0xc3 || byte == 0xc2)
        return LEAVES;
    if (byte == 0xe9 || byte == 0xeb) {
        uint64_t distance = jp_cursor_signed(&code, byte == 0xe9 ? 4 : 1);
        *target = (uintptr_t)code.at + distance;
        return code.failed ? STAYS : JUMPS;
    }
    unsigned operand = (unsigned)jp_cursor_unsigned(&code, 1);
    return byte == 0xff && (operand == 0x25 || (is_wide && (operand & 0x38) == 0x20)) ? LEAVES
                                                                                      : STAYS;
}

static void take_pops(jp_cursor *code, prologue_state *u) {
    for (int count = 0; count < JP_REGISTER_COUNT; count++) {
        jp_cursor rest = *code;
        unsigned byte = (unsigned)jp_cursor_unsigned(&rest, 1), high = 0;
        if ((byte & 0xf0) == 0x40)
            high = (byte & 1) * 8, byte = (unsigned)jp_cursor_unsigned(&rest, 1);
        if ((byte & 0xf8) != 0x58)
            return;
        note_place(u, jp_encoding_dwarf_number(high + (byte & 7)), u->depth);
        u->depth += WORD;
        *code = rest;
    }
}

static bool is_root(uintptr_t function) {
    for (size_t i = 0; i < JP_COUNT(jp_pe_roots); i++)
        if (function == jp_pe_roots[i])
            return true;
    return false;
}

/* A jump changes no register, so where one stands the row is that of its target. That tells a tail
 * call from a jump to a cold part of the same function. */
static const jp_cfi_row *row_of_interrupted(const jp_pe_code *library, uintptr_t address,
                                            jp_cfi_row *row) {
    for (int jumps = 0; jumps <= MOST_JUMPS; jumps++) {
        prologue_state u = begin_prologue(row);
        const uint8_t *found = find_entry(library, address);
        if (!found || address < library->start || address >= library->end)
            return finish(&u); /* a jump out of the tables is to the start of a leaf */
        jp_cursor code = {(const uint8_t *)address, (const uint8_t *)library->end, false};
        take_pops(&code, &u);
        uintptr_t target;
        enum exit exit = exit_at(code, &target);
        if (exit == LEAVES || (exit == JUMPS && u.depth))
            return finish(&u);
        entry function = entry_at(found);
        uint64_t start = library->base + function.start;
        if (exit == STAYS || target - start - 1 < function.end - function.start - 1) {
            u = begin_prologue(row);
            return undo_chain(library, function, address - start, &u) ? finish(&u) : NULL;
        }
        address = target;
    }
    return NULL;
}

const jp_cfi_row *jp_pe_find_row(const jp_pe_code *library, const jp_fde *fde, uintptr_t address,
                                 bool interrupted, jp_cfi_row *row) {
    prologue_state u = begin_prologue(row);
    if (is_root(fde->start)) {
        u.row->columns[JP_RIP].location = JP_CFI_UNDEFINED;
        return u.row;
    }
    if (!fde->instructions.at) /* a leaf, to which nothing returns */
        return interrupted ? finish(&u) : NULL;
    if (interrupted && !fde->is_signal_frame)
        return row_of_interrupted(library, address, u.row);
    entry function = entry_at(fde->instructions.at);
    uint64_t done = address - library->base - function.start;
    return undo_chain(library, function, done, &u) ? finish(&u) : NULL;
}

static bool is_chained(const jp_pe_code *library, entry function) {
    information info;
    return read_information(library, function, &info) && info.is_chained;
}

static bool has_machine_frame(information info) {
    jp_cfi_row row;
    prologue_state u = begin_prologue(&row);
    return undo(&u, info, UINT64_MAX) && u.has_machine_frame;
}

/* Where a leaf starts is not certain, so its extent is the one address. */
static bool find_leaf(const jp_pe_code *library, uintptr_t address, jp_fde *fde) {
    const uint8_t *before = find_nearest(library, address);
    uintptr_t start = before ? library->base + entry_at(before).end : 0;
    start = start > library->start ? start : library->start;
    *fde = (jp_fde){.start = address, .end = address + 1, .return_column = JP_RIP};
    return start <= address && address < library->end &&
           jp_pe_is_in_leaf((const uint8_t *)start, library->end - start, address - start);
}

/* The extent runs from the function's own start over the pieces that follow this entry. */
bool jp_pe_find_fde(const jp_pe_code *library, uintptr_t address, jp_fde *fde) {
    const uint8_t *found = find_entry(library, address);
    if (!found)
        return find_leaf(library, address, fde);
    entry first = entry_at(found), last = first, next;
    information info;
    for (int links = 0; read_information(library, first, &info) && info.is_chained; links++) {
        if (links == LONGEST_CHAIN)
            return false;
        first = info.parent;
    }
    jp_cursor rest = {found + ENTRY_BYTES, library->tables.header_end, false};
    for (int count = 0; count < LONGEST_RUN && take_entry(&rest, &next) && next.start == last.end &&
                        is_chained(library, next);
         count++)
        last = next;
    *fde = (jp_fde){.start = library->base + first.start,
                    .end = library->base + (last.end > first.end ? last.end : first.end),
                    .instructions = {found, found + ENTRY_BYTES, false},
                    .return_column = JP_RIP,
                    .is_signal_frame = has_machine_frame(info)};
    return true;
}
