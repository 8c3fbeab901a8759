/* A prologue may come late and an epilogue early, so no instruction can be taken to be in the body.
 * But the row is known at a return, at a call, and wherever the frame pointer is set or restored.
 * This follows the code to the nearest such place, and undoes what it does on the way. */
#include "tables/macho/index.h"

#include "arch/value.h"
#include "tables/macho/machine.h"

enum { MOST_INSTRUCTIONS = 4096, MOST_JUMPS = 256, MOST_PATHS = 48, MOST_SLOTS = 24 };

#define PRESERVED_REGISTERS                                                                        \
    (JP_CALLEE_SAVED | (uint64_t)JP_HAS_LINK_REGISTER << JP_CFI_RETURN_COLUMN)

/* Its values are in terms of the moment of interruption. */
typedef struct {
    uintptr_t address;
    jp_value registers[JP_REGISTER_COUNT];
    unsigned slot_count;
    jp_slot slots[MOST_SLOTS]; /* where it has saved registers */
} path;

typedef struct {
    jp_macho_index *index;
    jp_cfi_scratch *cfi;
    jp_cfi_row row;
    unsigned instructions_left, jump_count, postponed_count;
    uintptr_t jumps[MOST_JUMPS];
    path current, fallback, postponed[MOST_PATHS];
} search;

_Static_assert(sizeof(search) <= JP_LOOK_AHEAD_SCRATCH_BYTES, "the scratch memory is too small");

/* What instructions do */

static jp_value plus(jp_value start, uint64_t amount) {
    uint64_t offset = (uint64_t)(int64_t)start.offset + amount;
    if (amount && (start.kind != JP_VALUE_RELATIVE || (int32_t)offset != (int64_t)offset))
        return JP_NO_VALUE;
    return (jp_value){(int32_t)offset, start.base, start.kind};
}

/* slot_count if there is none. */
static unsigned find_slot(const path *p, jp_value address) {
    unsigned i = 0;
    while (i < p->slot_count && (p->slots[i].address.base != address.base ||
                                 p->slots[i].address.offset != address.offset))
        i++;
    return i;
}

static jp_value load(const path *p, jp_value address) {
    if (address.kind != JP_VALUE_RELATIVE)
        return JP_NO_VALUE;
    unsigned i = find_slot(p, address);
    return i < p->slot_count ? p->slots[i].value
                             : (jp_value){address.offset, address.base, JP_VALUE_LOADED};
}

static bool store(path *p, jp_value address, unsigned number) {
    unsigned i = find_slot(p, address);
    bool is_saving =
        PRESERVED_REGISTERS >> number & 1 && p->registers[number].kind != JP_VALUE_UNKNOWN;
    if (address.kind != JP_VALUE_RELATIVE || (i == p->slot_count && !is_saving))
        return true;
    if (i == MOST_SLOTS)
        return false;
    p->slot_count += i == p->slot_count;
    p->slots[i] = (jp_slot){address, p->registers[number]};
    return true;
}

static bool run(path *p, const jp_macho_instruction *in) {
    for (const jp_macho_move *move = in->moves; move < in->moves + in->move_count; move++) {
        jp_value sum = plus(p->registers[move->base], (uint64_t)move->offset);
        bool is_on_stack = move->base == JP_SP || move->base == JP_FP;
        if (move->action == JP_MACHO_COPY)
            p->registers[move->reg] = sum;
        else if (move->action == JP_MACHO_LOAD)
            p->registers[move->reg] = is_on_stack ? load(p, sum) : JP_NO_VALUE;
        else if (is_on_stack && !store(p, sum, move->reg))
            return false;
    }
    for (unsigned number = 0; in->clobbers >> number; number++)
        if (in->clobbers >> number & 1)
            p->registers[number].kind = JP_VALUE_UNKNOWN;
    p->address = in->next;
    return true;
}

/* 1 if the instruction makes a frame with this base, -1 if it takes one down, or else 0. */
static int change_of_frame(const jp_macho_instruction *in, uint64_t base) {
    for (const jp_macho_move *move = in->moves; move < in->moves + in->move_count; move++) {
        if (move->reg != base || move->base != JP_SP)
            continue;
        if (move->action == JP_MACHO_COPY)
            return base == JP_FP || move->offset < 0 ? 1 : -1;
        if (move->action == JP_MACHO_LOAD)
            return -1;
    }
    return 0;
}

/* From the row where a path has come to, back to the row where it began */

static jp_cfi_column column_for(jp_value content, unsigned number, jp_value cfa) {
    if (content.kind == JP_VALUE_RELATIVE && content.offset == 0)
        return (jp_cfi_column){content.base == number ? JP_CFI_UNCHANGED : JP_CFI_IN_REGISTER,
                               content.base, NULL};
    if (content.kind == JP_VALUE_LOADED && content.base == cfa.base && content.offset < cfa.offset)
        return (jp_cfi_column){JP_CFI_AT_OFFSET, (uint64_t)((int64_t)content.offset - cfa.offset),
                               NULL};
    return (jp_cfi_column){JP_CFI_UNDEFINED, 0, NULL};
}

static bool derive_row(search *s, const path *p, const jp_cfi_row *known_row) {
    if (!known_row || known_row->cfa.location != JP_CFI_IN_REGISTER ||
        known_row->cfa.number >= JP_REGISTER_COUNT)
        return false;
    jp_value cfa = plus(p->registers[known_row->cfa.number], known_row->cfa_offset);
    if (cfa.kind != JP_VALUE_RELATIVE ||
        (cfa.base == JP_SP && cfa.offset < JP_RETURN_ADDRESS_DEPTH))
        return false;
    jp_macho_begin_row(&s->row, cfa.base, (uint64_t)(int64_t)cfa.offset);
    for (unsigned number = 0; number < JP_REGISTER_COUNT; number++) {
        /* The others may be saved after the frame pointer is set. */
        bool is_needed = number == JP_FP || number == JP_CFI_RETURN_COLUMN;
        const jp_cfi_column *column = &known_row->columns[number];
        jp_value content = JP_NO_VALUE;
        if (column->location == JP_CFI_UNCHANGED)
            content = p->registers[number];
        else if (column->location == JP_CFI_AT_OFFSET && is_needed)
            content = load(p, plus(cfa, column->number));
        if (is_needed || JP_CALLEE_SAVED >> number & 1)
            s->row.columns[number] = column_for(content, number, cfa);
        if (is_needed && s->row.columns[number].location == JP_CFI_UNDEFINED)
            return false;
    }
    return true;
}

static bool derive_from_exit(search *s, const path *p) {
    jp_macho_begin_row(&s->cfi->row, JP_SP, JP_RETURN_ADDRESS_DEPTH);
    return derive_row(s, p, &s->cfi->row);
}

static const jp_cfi_row *row_in_body(search *s, uintptr_t address) {
    jp_macho_function function;
    return jp_macho_find_function(s->index, address, &function)
               ? jp_macho_row_in_body(&function, address, s->cfi)
               : NULL;
}

/* A call that the row knows nothing of would have clobbered the link register. */
static bool derive_from_call(search *s, const path *p) {
    const jp_cfi_row *row = row_in_body(s, p->address);
    return row && row->columns[JP_CFI_RETURN_COLUMN].location != JP_CFI_UNCHANGED &&
           derive_row(s, p, row);
}

static bool derive_from_frame_pointer(search *s, const path *p) {
    const jp_cfi_row *row = row_in_body(s, p->address);
    return row && row->cfa.number == JP_FP && derive_row(s, p, row);
}

/* A jump through a register is a switch or a tail call. Only what came before it can tell. */

enum frame { UNSURE, ABSENT, PRESENT };

/* What the code from `at` shows, as far as it runs straight on to `end`. */
static enum frame frame_after(uintptr_t at, uintptr_t end, uint64_t base, enum frame frame) {
    for (jp_macho_instruction in; at < end; at = in.next) {
        if (!jp_macho_decode(at, end, &in))
            in = (jp_macho_instruction){.flow = JP_FLOW_TRAP, .next = at + 1};
        int change = change_of_frame(&in, base);
        if (change)
            frame = change > 0 ? PRESENT : ABSENT;
        else if (in.flow != JP_FLOW_NEXT && in.flow != JP_FLOW_BRANCH)
            frame = UNSURE;
    }
    return frame;
}

/* Compilers that begin with the prologue leave the epilogues at the exits, but for a function that
 * needs its frame only at first. That one takes it down before its first branch. */
static bool keeps_frame_throughout(const jp_macho_function *function, uint64_t base) {
    uintptr_t end = function->start;
    jp_macho_instruction in;
    while (jp_macho_decode(end, function->end, &in) && in.flow == JP_FLOW_NEXT)
        end = in.next;
    return frame_after(function->start, end, base, ABSENT) == PRESENT;
}

/* Decoding that begins inside an instruction soon resynchronises. */
static uintptr_t instruction_before(const jp_macho_function *function, uintptr_t address) {
    enum { LOOK_BACK_BYTES = 512, RESYNC_BYTES = 128 };
    if (address - function->start <= LOOK_BACK_BYTES + RESYNC_BYTES)
        return function->start;
    uintptr_t at = address - LOOK_BACK_BYTES - RESYNC_BYTES;
    for (jp_macho_instruction in; at < address - LOOK_BACK_BYTES;)
        at = jp_macho_decode(at, address, &in) ? in.next : at + 1;
    return at;
}

static bool derive_by_looking_back(search *s, const path *p) {
    jp_macho_function function;
    if (!jp_macho_find_function(s->index, p->address, &function) || !function.has_extent)
        return false;
    const jp_cfi_row *row = jp_macho_row_in_body(&function, p->address, s->cfi);
    uint64_t base = row ? row->cfa.number : JP_REGISTER_COUNT;
    if (base == JP_SP && row->cfa_offset == JP_RETURN_ADDRESS_DEPTH)
        return derive_row(s, p, row);
    if (base != JP_SP && base != JP_FP)
        return false;
    uintptr_t from = instruction_before(&function, p->address);
    enum frame frame =
        frame_after(from, p->address, base, from == function.start ? ABSENT : UNSURE);
    if (frame == ABSENT)
        return derive_from_exit(s, p);
    return (frame == PRESENT || keeps_frame_throughout(&function, base)) && derive_row(s, p, row);
}

/* The search */

static bool is_new_jump(search *s, uintptr_t address) {
    for (unsigned i = 0; i < s->jump_count; i++)
        if (s->jumps[i] == address)
            return false;
    if (s->jump_count == MOST_JUMPS)
        return false;
    s->jumps[s->jump_count++] = address;
    return true;
}

/* Goes the way that leads further on, which skips loops, and leaves the other for later. */
static void branch(search *s, const jp_macho_instruction *in) {
    bool is_forward = in->target > in->next;
    s->current.address = is_forward ? in->next : in->target;
    if (s->postponed_count < MOST_PATHS)
        s->postponed[s->postponed_count++] = s->current;
    s->current.address = is_forward ? in->target : in->next;
}

static bool stop_with_fallback(search *s) {
    if (!s->fallback.address)
        s->fallback = s->current;
    return false;
}

/* In the shared cache, jumps go straight to other images. */
static bool has_left_function(const search *s, const jp_macho_code *code) {
    const jp_macho_image *image = &s->index->image;
    bool is_outside = s->current.address - image->start >= image->end - image->start;
    return code ? code->stub_size != 0 : is_outside && image->is_in_shared_cache;
}

static bool follow(search *s) {
    path *p = &s->current;
    for (jp_macho_instruction in; s->instructions_left; s->instructions_left--) {
        const jp_macho_code *code = jp_macho_code_at(&s->index->image, p->address);
        if (has_left_function(s, code))
            return derive_from_exit(s, p);
        if (!code || code->binds_lazily || !jp_macho_decode(p->address, code->end, &in) ||
            in.flow == JP_FLOW_TRAP)
            return false;
        if (in.flow == JP_FLOW_RETURN)
            return derive_from_exit(s, p);
        if (in.flow == JP_FLOW_CALL)
            return derive_from_call(s, p);
        if (in.flow == JP_FLOW_COMPUTED)
            return stop_with_fallback(s);
        int change = change_of_frame(&in, JP_FP);
        if (change < 0 && derive_from_frame_pointer(s, p))
            return true;
        if (in.flow != JP_FLOW_NEXT && !is_new_jump(s, p->address))
            return stop_with_fallback(s);
        if (!run(p, &in))
            return false;
        if (change > 0 && derive_from_frame_pointer(s, p))
            return true;
        if (in.flow == JP_FLOW_JUMP)
            p->address = in.target;
        else if (in.flow == JP_FLOW_BRANCH)
            branch(s, &in);
    }
    return stop_with_fallback(s);
}

const jp_cfi_row *jp_macho_row_of_interrupted(jp_macho_index *index, uintptr_t address,
                                              jp_rule_scratch *scratch) {
    search *s = (search *)scratch->look_ahead;
    s->index = index;
    s->cfi = &scratch->cfi;
    s->instructions_left = MOST_INSTRUCTIONS;
    s->jump_count = s->postponed_count = s->current.slot_count = 0;
    s->fallback.address = 0;
    s->current.address = address;
    for (uint8_t number = 0; number < JP_REGISTER_COUNT; number++)
        s->current.registers[number] = (jp_value){.kind = JP_VALUE_RELATIVE, .base = number};
    bool is_found;
    while (!(is_found = follow(s)) && s->postponed_count)
        s->current = s->postponed[--s->postponed_count];
    if (!is_found && !(s->fallback.address && derive_by_looking_back(s, &s->fallback)))
        return NULL;
    scratch->cfi.row = s->row;
    return &scratch->cfi.row;
}
