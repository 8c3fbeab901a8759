/* A trace has no line table. It has snapshots, which say how to rebuild the Lua stack at an exit,
 * and so where it is at some of its instructions. */
#include "runtimes/luajit/vm.h"

static const lua_trace *trace_if_at(uintptr_t global, uint32_t number, uintptr_t address) {
    uintptr_t traces = word_at(global + jp_luajit_layout.traces);
    uint32_t count = (uint32_t)(word_at(global + jp_luajit_layout.traces + SLOT) >> 32);
    const lua_trace *trace =
        number < count ? object_at(word_at(traces + number * SLOT), TYPE_TRACE, sizeof *trace)
                       : NULL;
    return trace && trace->number == number && address - trace->code < trace->code_size ? trace
                                                                                        : NULL;
}

const lua_trace *jp_luajit_trace_at(uintptr_t global, uintptr_t address) {
    enum { LONGEST_HEAD = 512, LONGEST_SCAN = 32 << 10, MOST_TRIES = 16 };
    const lua_trace *trace =
        trace_if_at(global, (uint32_t)word_at(global + jp_luajit_layout.vm_state), address);
    /* The state is not the trace's number in the collector, nor in a trace's head until that has
     * set it. */
    uintptr_t at = address + LONGEST_HEAD;
    for (uint32_t number, tries = 0; !trace && tries < MOST_TRIES; tries++) {
        if (!(number = jp_luajit_previous_head(&at, address - LONGEST_SCAN)))
            break;
        trace = trace_if_at(global, number, address);
        if (at < address)
            break;
    }
    return trace;
}

/* Only a function's first instruction has a header opcode. */
static prototype prototype_containing(uintptr_t pc) {
    enum { LONGEST_FUNCTION = 1 << 14 };
    for (uintptr_t at = pc; pc - at < LONGEST_FUNCTION * INSTRUCTION; at -= INSTRUCTION) {
        if (instruction_at(at).op >= OP_FIRST_HEADER) {
            prototype function = prototype_at(at - sizeof(lua_prototype));
            return holds_pc(function, pc) ? function : (prototype){0};
        }
    }
    return (prototype){0};
}

/* A snapshot at a branch names the path that the trace did not take. This gives the branch. */
static uintptr_t executed_pc(prototype function, uintptr_t pc) {
    enum { LONGEST_SCAN = 256, JUMP_BIAS = 0x8000 };
    if (pc == code_of(function))
        return pc + INSTRUCTION;
    uint8_t before = instruction_at(pc - INSTRUCTION).op;
    if (before >= OP_FORL && before <= OP_JITERL)
        return pc;
    for (uintptr_t next = pc;
         next > code_of(function) + INSTRUCTION && pc - next < LONGEST_SCAN * INSTRUCTION;
         next -= INSTRUCTION) {
        lua_instruction jump = instruction_at(next - INSTRUCTION);
        if (jump.op == OP_JMP && instruction_at(next - 2 * INSTRUCTION).op <= OP_LAST_TEST &&
            (next == pc || next + (uintptr_t)(jump.d - JUMP_BIAS) * INSTRUCTION == pc))
            return next - INSTRUCTION;
    }
    return pc + INSTRUCTION;
}

typedef struct {
    size_t count;
    uintptr_t pcs[JP_LUAJIT_DEEPEST_INLINING]; /* innermost first, and 0 for a standard function */
    bool has_tail_called;
} calls;

/* 0 unless the slot holds a link. The first frame's has an entry only after a tail call. */
static uint32_t entry_for(const uint32_t *entries, size_t count, size_t slot) {
    enum { SLOT_SHIFT = 24, IS_LINK = 0x30000 };
    for (size_t i = 0; i < count; i++)
        if (entries[i] >> SLOT_SHIFT == slot && entries[i] & IS_LINK)
            return entries[i];
    return 0;
}

/* The links between inlined frames are constants. 0 if the slot has none. */
static uint64_t link_in(const lua_trace *trace, const uint32_t *entries, size_t count,
                        size_t slot) {
    enum { IR_SIZE = 8 };
    uint32_t entry = entry_for(entries, count, slot);
    return entry ? word_at(trace->ir + ((uint16_t)entry + 1u) * IR_SIZE) : 0;
}

static bool read_calls(const lua_trace *trace, const lua_snapshot *snapshot, calls *calls) {
    uintptr_t address = trace->entries + snapshot->first_entry * sizeof(uint32_t);
    size_t count = snapshot->entry_count;
    const uint32_t *entries =
        address % 4 ? NULL : jitprof_read(address, (count + 1) * sizeof *entries);
    if (!entries)
        return false;
    uint64_t pc_and_base = word_at(address + count * sizeof *entries);
    uintptr_t pc = pc_and_base >> 8;
    calls->count = 0;
    calls->has_tail_called = entry_for(entries, count, 1) != 0;
    for (size_t base = (uint8_t)pc_and_base + 2u; calls->count < JP_COUNT(calls->pcs);) {
        uint64_t link = base > 2 ? link_in(trace, entries, count, base - 1) : 0;
        if ((link & LINK_KIND) != LINK_VARARG) {
            calls->pcs[calls->count++] = pc;
            pc = (link & LINK_KIND) == LINK_CONTINUATION ? link_in(trace, entries, count, base - 3)
                                                         : 0;
        }
        if (!link)
            return base == 2;
        size_t size = link / SLOT;
        if (link % INSTRUCTION == 0)
            size = instruction_at((pc = link) - INSTRUCTION).a + 2u;
        if (size == 0 || size > base - 2)
            return false;
        base -= size;
    }
    return false;
}

/* Between two snapshots the trace may have returned from calls and made others. So only a call
 * that both have counts, and the rest of the time is its caller's. */
size_t jp_luajit_trace_locations(const lua_trace *trace, const jitprof_registers *at,
                                 prototype running,
                                 jp_luajit_location locations[JP_LUAJIT_DEEPEST_INLINING]) {
    enum { GUARD_BYTES = 12 }; /* a comparison and its jump, which the snapshot was made for */
    uintptr_t offset = at->ip - !at->interrupted - trace->code;
    locations[0] = (jp_luajit_location){running, 0};
    size_t total = trace->snapshot_count, index = 0, count = 0;
    const lua_snapshot *snapshots =
        trace->snapshots % 4 ? NULL : jitprof_read(trace->snapshots, total * sizeof *snapshots);
    if (!snapshots || !total)
        return 1;
    while (index + 1 < total && snapshots[index + 1].code_offset <= offset)
        index++;
    calls now, next;
    if (!read_calls(trace, &snapshots[index], &now))
        return 1;
    if (index + 1 == total || !read_calls(trace, &snapshots[index + 1], &next))
        next.count = 0;
    else if (at->interrupted && offset - snapshots[index].code_offset < GUARD_BYTES)
        next = now;
    for (bool is_same_call = true; is_same_call && count < now.count; count++) {
        bool is_innermost = count + 1 == now.count;
        uintptr_t pc = now.pcs[now.count - 1 - count];
        uintptr_t next_pc = count < next.count ? next.pcs[next.count - 1 - count] : 0;
        bool is_running = count == 0 && holds_pc(running, pc);
        prototype function = is_running ? running : pc ? prototype_containing(pc) : (prototype){0};
        bool stays = function.view ? holds_pc(function, next_pc) : count < next.count && !next_pc;
        if (!is_running && !(stays && (count || now.has_tail_called)))
            break;
        locations[count] = (jp_luajit_location){
            function, is_innermost && function.view ? executed_pc(function, pc) : pc};
        is_same_call = pc == next_pc && count + 1 < next.count;
    }
    return count ? count : 1;
}
