/* Each entry names a range of code and its unwind information: an unwind code for each step of the
 * prologue, last first. Information may be chained to another entry's, whose prologue ran before.
 * Epilogues are not described; they have a fixed form instead.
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

enum unwind_op {
    UWOP_PUSH_NONVOL,
    UWOP_ALLOC_LARGE,
    UWOP_ALLOC_SMALL,
    UWOP_SET_FPREG,
    UWOP_SAVE_NONVOL,
    UWOP_SAVE_NONVOL_FAR,
    UWOP_EPILOG,
    UWOP_SAVE_XMM128 = 8,
    UWOP_SAVE_XMM128_FAR,
    UWOP_PUSH_MACHFRAME,
};

typedef struct {
    uint32_t start, end, info_offset;
} runtime_function;

typedef struct {
    unsigned prologue_size, frame_register, frame_offset;
    jp_cursor codes;
    bool is_chained;
    runtime_function parent;
} unwind_info;

uintptr_t jp_pe_roots[3];

static runtime_function entry_at(const uint8_t *at) {
    return (runtime_function){jp_pe_u32(at), jp_pe_u32(at + 4), jp_pe_u32(at + 8)};
}

static bool take_entry(jp_cursor *bytes, runtime_function *found) {
    jp_cursor taken = jp_cursor_take(bytes, ENTRY_BYTES);
    if (!taken.failed)
        *found = entry_at(taken.at);
    return !taken.failed;
}

static bool read_unwind_info(const jp_pe_code *library, runtime_function function,
                             unwind_info *found) {
    jp_cursor bytes = jp_pe_at((const uint8_t *)library->base, function.info_offset & ~1u);
    /* An odd offset leads to another entry, which is used in its place. */
    *found = (unwind_info){.is_chained = function.info_offset & 1};
    if (!found->is_chained) {
        unsigned head = (unsigned)jp_cursor_unsigned(&bytes, 1), version = head & 7;
        found->prologue_size = (unsigned)jp_cursor_unsigned(&bytes, 1);
        size_t slots = (size_t)jp_cursor_unsigned(&bytes, 1);
        unsigned frame = (unsigned)jp_cursor_unsigned(&bytes, 1);
        found->frame_register = frame & 15, found->frame_offset = frame & 0xf0;
        found->codes = jp_cursor_take(&bytes, 2 * slots);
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

/* A prologue's steps, undone one by one. Locations are depths above the frame's lowest address. */
typedef struct {
    jp_cfi_row *row;
    uint64_t depth;
    uint32_t frame_relative; /* registers that are located from the frame register's frame */
    unsigned frame_register;
    uint64_t frame_depth, frame_offset;
    bool has_frame_register, has_machine_frame;
} prologue_state;

static void note_saved(prologue_state *state, unsigned number, uint64_t depth) {
    state->row->columns[number] = (jp_cfi_column){JP_CFI_AT_OFFSET, depth, NULL};
    state->frame_relative &= ~(1u << number);
}

/* The operand that follows a code in one slot, to be scaled, or in two. */
static uint64_t take_operand(jp_cursor *codes, bool is_far, unsigned scale) {
    return is_far ? jp_cursor_unsigned(codes, 4) : jp_cursor_unsigned(codes, 2) * scale;
}

/* Undoes the steps that have run `offset` bytes into the prologue. */
static bool apply_codes(prologue_state *state, unwind_info info, uint64_t offset) {
    uint64_t frame = state->depth;
    for (jp_cursor *codes = &info.codes; codes->at < codes->end;) {
        bool has_run = jp_cursor_unsigned(codes, 1) <= offset;
        unsigned code = (unsigned)jp_cursor_unsigned(codes, 1), op = code & 15, op_info = code >> 4;
        uint64_t amount = 0;
        if (op == UWOP_ALLOC_LARGE || op == UWOP_SAVE_NONVOL || op == UWOP_SAVE_NONVOL_FAR)
            amount = take_operand(
                codes, op == UWOP_ALLOC_LARGE ? op_info : op == UWOP_SAVE_NONVOL_FAR, WORD);
        else if (op == UWOP_SAVE_XMM128 || op == UWOP_SAVE_XMM128_FAR)
            take_operand(codes, op == UWOP_SAVE_XMM128_FAR, 1);
        else if (op > UWOP_PUSH_MACHFRAME || op == UWOP_EPILOG + 1)
            return false;
        if (!has_run)
            continue;
        if (op == UWOP_PUSH_NONVOL) {
            note_saved(state, jp_encoding_dwarf_number(op_info), state->depth);
            state->depth += WORD;
        } else if (op == UWOP_ALLOC_LARGE || op == UWOP_ALLOC_SMALL) {
            state->depth += op == UWOP_ALLOC_LARGE ? amount : (op_info + 1) * WORD;
        } else if (op == UWOP_SET_FPREG && !state->has_frame_register) {
            state->has_frame_register = true;
            state->frame_register = jp_encoding_dwarf_number(info.frame_register);
            state->frame_depth = state->depth, state->frame_offset = info.frame_offset;
        } else if (op == UWOP_SAVE_NONVOL || op == UWOP_SAVE_NONVOL_FAR) {
            note_saved(state, jp_encoding_dwarf_number(op_info),
                       amount + (info.frame_register ? 0 : frame));
            state->frame_relative |= (uint32_t)(info.frame_register != 0)
                                     << jp_encoding_dwarf_number(op_info);
        } else if (op == UWOP_PUSH_MACHFRAME) {
            state->depth += op_info ? WORD : 0; /* an error code */
            note_saved(state, JP_RSP, state->depth + 3 * WORD);
            state->has_machine_frame = true;
        }
    }
    return !info.codes.failed;
}

/* The return address lies at `depth`. DWARF counts from just above it. */
static const jp_cfi_row *finish(prologue_state *state) {
    jp_cfi_row *row = state->row;
    note_saved(state, JP_RIP, state->depth);
    uint64_t top = state->depth + WORD;
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++)
        if (row->columns[number].location == JP_CFI_AT_OFFSET)
            row->columns[number].number +=
                (state->frame_relative >> number & 1 ? state->frame_depth : 0) - top;
    row->cfa = (jp_cfi_column){JP_CFI_IN_REGISTER, JP_RSP, NULL};
    row->cfa_offset = top;
    if (state->has_frame_register) {
        row->cfa.number = state->frame_register;
        row->cfa_offset = top - state->frame_depth - state->frame_offset;
    }
    return row;
}

static bool apply_chain(const jp_pe_code *library, runtime_function function, uint64_t offset,
                        prologue_state *state) {
    unwind_info info;
    for (int links = 0; links < LONGEST_CHAIN && read_unwind_info(library, function, &info);
         links++) {
        if (!apply_codes(state, info, links || offset >= info.prologue_size ? UINT64_MAX : offset))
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

enum exit { NO_EXIT, FUNCTION_EXIT, DIRECT_JUMP };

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
        return FUNCTION_EXIT;
    if (byte == 0xe9 || byte == 0xeb) {
        uint64_t distance = jp_cursor_signed(&code, byte == 0xe9 ? 4 : 1);
        *target = (uintptr_t)code.at + distance;
        return code.failed ? NO_EXIT : DIRECT_JUMP;
    }
    unsigned operand = (unsigned)jp_cursor_unsigned(&code, 1);
    return byte == 0xff && (operand == 0x25 || (is_wide && (operand & 0x38) == 0x20))
               ? FUNCTION_EXIT
               : NO_EXIT;
}

static void take_pops(jp_cursor *code, prologue_state *state) {
    for (int count = 0; count < JP_REGISTER_COUNT; count++) {
        jp_cursor rest = *code;
        unsigned byte = (unsigned)jp_cursor_unsigned(&rest, 1), high = 0;
        if ((byte & 0xf0) == 0x40)
            high = (byte & 1) * 8, byte = (unsigned)jp_cursor_unsigned(&rest, 1);
        if ((byte & 0xf8) != 0x58)
            return;
        note_saved(state, jp_encoding_dwarf_number(high + (byte & 7)), state->depth);
        state->depth += WORD;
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
        prologue_state state = begin_prologue(row);
        const uint8_t *found = find_entry(library, address);
        if (!found || address < library->start || address >= library->end)
            return finish(&state); /* a jump out of the tables is to the start of a leaf */
        jp_cursor code = {(const uint8_t *)address, (const uint8_t *)library->end, false};
        take_pops(&code, &state);
        uintptr_t target;
        enum exit exit = exit_at(code, &target);
        if (exit == FUNCTION_EXIT || (exit == DIRECT_JUMP && state.depth))
            return finish(&state);
        runtime_function function = entry_at(found);
        uint64_t start = library->base + function.start;
        if (exit == NO_EXIT || target - start - 1 < function.end - function.start - 1) {
            state = begin_prologue(row);
            return apply_chain(library, function, address - start, &state) ? finish(&state) : NULL;
        }
        address = target;
    }
    return NULL;
}

const jp_cfi_row *jp_pe_find_row(const jp_pe_code *library, const jp_fde *fde, uintptr_t address,
                                 bool interrupted, jp_cfi_row *row) {
    prologue_state state = begin_prologue(row);
    if (is_root(fde->start)) {
        state.row->columns[JP_RIP].location = JP_CFI_UNDEFINED;
        return state.row;
    }
    if (!fde->instructions.at) /* a leaf, to which nothing returns */
        return interrupted ? finish(&state) : NULL;
    if (interrupted && !fde->is_signal_frame)
        return row_of_interrupted(library, address, state.row);
    runtime_function function = entry_at(fde->instructions.at);
    uint64_t offset = address - library->base - function.start;
    return apply_chain(library, function, offset, &state) ? finish(&state) : NULL;
}

static bool is_chained(const jp_pe_code *library, runtime_function function) {
    unwind_info info;
    return read_unwind_info(library, function, &info) && info.is_chained;
}

static bool has_machine_frame(unwind_info info) {
    jp_cfi_row row;
    prologue_state state = begin_prologue(&row);
    return apply_codes(&state, info, UINT64_MAX) && state.has_machine_frame;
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
    runtime_function first = entry_at(found), last = first, next;
    unwind_info info;
    for (int links = 0; read_unwind_info(library, first, &info) && info.is_chained; links++) {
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
