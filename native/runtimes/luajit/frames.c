/* The Lua frames inside one native frame of the VM. Each link between two of them is checked: it
 * must lead from a call instruction to the function that has that instruction. */
#include "runtimes/luajit/vm.h"

/* A VM's state is the complement of one of these, or else the number of the running trace. */
enum { IN_INTERPRETER, IN_C, IN_COLLECTOR };

/* Where a thread's frames go on, above the native frames that have been read. */
typedef struct {
    uintptr_t thread, c_frame;
    uintptr_t base; /* 0 once it is uncertain */
} thread_position;

typedef struct {
    jp_luajit_position in_helper; /* a helper leaves its caller's registers alone */
    size_t count;
    thread_position threads[20];
} notes;

_Static_assert(sizeof(notes) <= JITPROF_NOTES_SIZE, "the notes must fit");

/* A Lua frame that is yet to be reported. */
typedef struct {
    uintptr_t base, link;
    jp_luajit_location location; /* with no function for C, and for a frame that is being left */
} lua_frame;

static bool is_on_stack(const lua_thread *thread, uintptr_t base) {
    /* A frame may begin past the end, just before the stack grows. */
    enum { EXTRA_STACK = 16 * SLOT };
    return base % SLOT == 0 && base >= thread->stack + 2 * SLOT &&
           base <= thread->stack_end + EXTRA_STACK;
}

static bool is_call_link(uintptr_t link) {
    return link % INSTRUCTION == 0;
}

static bool is_callback(const lua_frame *frame) {
    return (frame->link & LINK_KIND) == LINK_CONTINUATION &&
           word_at(frame->base - 4 * SLOT) == FFI_CALLBACK;
}

/* False if there is no frame at `base`. The pc is kept if the function has it. */
static bool read_frame(const lua_thread *thread, uintptr_t base, uintptr_t pc, lua_frame *frame) {
    uint64_t slots[2];
    if (!is_on_stack(thread, base) || !copy_from(base - sizeof slots, slots, sizeof slots))
        return false;
    const lua_function *function = function_in(slots[0]);
    prototype code = prototype_of(function);
    *frame = (lua_frame){base, slots[1], {code, holds_pc(code, pc) ? pc : 0}};
    /* The VM adds dummy frames, at the bottom and for some errors, with the thread as function. */
    return function ? function->builtin || code.view : address_in(slots[0], TYPE_THREAD) != 0;
}

static bool read_caller_at(const lua_thread *thread, uintptr_t base, uintptr_t pc,
                           lua_frame *caller) {
    lua_instruction call = instruction_at(pc - INSTRUCTION);
    bool is_call = call.op == OP_CALL || call.op == OP_CALLM || call.op == OP_ITERC ||
                   call.op == OP_ITERN || call.op == OP_JLOOP;
    return is_call && read_frame(thread, base - (call.a + 2u) * SLOT, pc, caller) &&
           caller->location.pc;
}

static bool report(jp_luajit_location location, const jp_luajit_scope *scope, bool is_inlined) {
    /* A few of the standard functions are bytecode, with no source. */
    if (!location.function.view || location.function.view->first_line < 0)
        return true;
    uint64_t id = jp_luajit_function_id(location.function, scope);
    jitprof_report_frame(id, jp_luajit_line_before(location.function, location.pc), is_inlined);
    return id != 0;
}

/* Reports `frame` and its callers, up to the one that C called. Returns the base below that one, or
 * 0 if that is uncertain. Each step leads down the stack, so this ends. */
static uintptr_t report_chain(const jp_luajit_scope *scope, lua_frame frame) {
    const lua_thread *thread = scope->thread;
    for (;;) {
        uintptr_t kind = frame.link & LINK_KIND, base = frame.base;
        if (kind != LINK_VARARG && !report(frame.location, scope, false))
            return 0;
        if (is_call_link(frame.link)) {
            if (!read_caller_at(thread, base, frame.link, &frame))
                return 0;
            continue;
        }
        uintptr_t below = base - (frame.link - kind);
        if (below >= base || !is_on_stack(thread, below))
            return 0;
        if (kind == LINK_TO_C || kind == LINK_TO_PROTECTED_C || is_callback(&frame))
            return below;
        jp_luajit_location location = frame.location;
        if (!read_frame(thread, below, kind == LINK_CONTINUATION ? word_at(base - 3 * SLOT) : 0,
                        &frame))
            return 0;
        if (kind == LINK_VARARG) /* the same call has two frames */
            frame.location = location;
        else if (frame.location.function.view && !frame.location.pc)
            return 0;
    }
}

/* The interpreter sets the base, the link and the pc one after the other. While it calls or
 * returns, the pc's register holds the link, and the frame's own slots may hold results. */
static bool read_interrupted(const lua_thread *thread, jp_luajit_position at, lua_frame *frame) {
    if (!is_on_stack(thread, at.base))
        return false;
    bool is_frame = read_frame(thread, at.base, at.pc, frame);
    if (is_frame && frame->location.pc && !at.is_storing_link)
        return true;
    lua_frame other;
    if (is_call_link(at.pc) && read_caller_at(thread, at.base, at.pc, &other)) {
        *frame = other;
        return true;
    }
    /* Around a metamethod's call, the register has the distance to its frame, which has the pc. */
    uintptr_t above = at.base + (at.pc & ~(uintptr_t)LINK_KIND);
    if (!at.is_storing_link && above > at.base && is_on_stack(thread, above) &&
        read_frame(thread, at.base, word_at(above - 3 * SLOT), &other) && other.location.pc) {
        *frame = other;
        return true;
    }
    if (at.is_storing_link || (at.pc == word_at(at.base - SLOT) && !is_call_link(at.pc))) {
        *frame = (lua_frame){at.base, .link = at.pc};
        return true;
    }
    return is_frame && !frame->location.function.view;
}

static bool read_innermost(const jitprof_native_frame *native, const lua_thread *thread,
                           const lua_c_frame *c_frame, lua_frame *frame) {
    const notes *notes = native->notes;
    bool is_in_fp = jp_luajit_base_is_in_fp(native->at.ip);
    if (!native->at.interrupted) {
        if (jp_luajit_part_at(native->callee_ip) == JP_LUAJIT_HELPER)
            return read_interrupted(thread, notes->in_helper, frame);
        return is_in_fp ? read_frame(thread, native->at.fp, 0, frame)
                        : read_frame(thread, thread->base, c_frame->pc, frame);
    }
    if (!native->registers)
        return false;
    /* The base's register goes back to the frame below a callback, which runs further out. */
    uintptr_t continuation = jp_luajit_continuation_base(native->registers);
    if (is_on_stack(thread, continuation) && word_at(continuation - 4 * SLOT) == FFI_CALLBACK)
        return read_frame(thread, continuation, 0, frame) && is_callback(frame);
    jp_luajit_position at = jp_luajit_position_in(native->registers);
    if (is_in_fp && is_on_stack(thread, native->at.fp))
        at.base = native->at.fp;
    else if (!is_on_stack(thread, at.base)) /* its register is in use for a C call */
        at.base = thread->base;
    return read_interrupted(thread, at, frame);
}

/* A trace writes no frames until it ends. Those below its base are complete. */
static bool read_traced(const jitprof_native_frame *native, jp_luajit_scope *scope,
                        lua_frame *frame) {
    const lua_thread *thread = scope->thread;
    uintptr_t address = native->at.ip - !native->at.interrupted;
    scope->base = word_at(thread->global + jp_luajit_layout.trace_base);
    if (!read_frame(thread, scope->base ? scope->base : thread->base, 0, frame))
        return false;
    scope->base = frame->base;
    const lua_trace *trace = jp_luajit_part_at(address) == JP_LUAJIT_TRACE
                                 ? jp_luajit_trace_at(thread->global, address)
                                 : NULL;
    if (!trace)
        return true;
    jp_luajit_location locations[JP_LUAJIT_DEEPEST_INLINING];
    size_t count =
        jp_luajit_trace_locations(trace, &native->at, frame->location.function, locations);
    jitprof_report_code(jp_luajit_trace_id(trace, scope));
    frame->location = locations[0];
    while (--count)
        if (!report(locations[count], scope, true))
            return false;
    return true;
}

static jitprof_state state_of(const jitprof_native_frame *native, enum jp_luajit_part part,
                              const lua_thread *thread, const uintptr_t library[2]) {
    int32_t state = ~IN_INTERPRETER;
    copy_from(thread->global + jp_luajit_layout.vm_state, &state, sizeof state);
    if (~state == IN_COLLECTOR)
        return JITPROF_STATE_GC;
    if (~state > IN_COLLECTOR || part == JP_LUAJIT_TRACE_EXIT)
        return JITPROF_STATE_COMPILER;
    uintptr_t callee = native->callee_ip;
    if (part == JP_LUAJIT_TRACE) /* the VM counts a compiled FFI call as part of its trace */
        return callee && (callee < library[0] || callee >= library[1]) ? JITPROF_STATE_NATIVE
                                                                       : JITPROF_STATE_JIT;
    return ~state == IN_C ? JITPROF_STATE_NATIVE : JITPROF_STATE_INTERPRETER;
}

/* NULL if there is no room. A thread that is new to the notes is at its newest frame. */
static thread_position *position_for(notes *notes, uintptr_t address, const lua_thread *thread,
                                     bool *is_new) {
    for (size_t i = 0; i < notes->count; i++)
        if (notes->threads[i].thread == address)
            return &notes->threads[i];
    if (notes->count == JP_COUNT(notes->threads))
        return NULL;
    *is_new = true;
    notes->threads[notes->count] =
        (thread_position){address, thread->c_frame & ~(uintptr_t)C_FRAME_FLAGS, thread->base};
    return &notes->threads[notes->count++];
}

/* The frame may be half built, so only the thread's own chain shows whether it is linked. */
static void step_over_transition(const jitprof_native_frame *native, uintptr_t address,
                                 const lua_c_frame *c_frame, const lua_thread *thread) {
    notes *notes = native->notes;
    bool is_new = false;
    thread_position *position = position_for(notes, c_frame->thread, thread, &is_new);
    if (position && position->c_frame == address)
        position->c_frame = c_frame->outer & ~(uintptr_t)C_FRAME_FLAGS;
    else if (is_new)
        notes->count--;
}

/* The position's base is that below the native frame's Lua frames, or 0. */
static int step_over_c_frame(notes *notes, thread_position *position, const lua_c_frame *c_frame,
                             const lua_thread *thread) {
    position->c_frame = c_frame->outer & ~(uintptr_t)C_FRAME_FLAGS;
    /* A thread's outermost native frame runs its outermost Lua frame. */
    if (!position->base || (!position->c_frame && position->base != thread->stack + 2 * SLOT))
        return JITPROF_UNKNOWN;
    if (!position->c_frame) /* which makes room for the thread that resumed it */
        *position = notes->threads[--notes->count];
    return 0;
}

/* A callback's native frame is linked before its Lua frame is made, and for a while after that is
 * dropped. The thread's newest frame is then the built-in function that called C, further out. */
static int step_over_callback(const jitprof_native_frame *native, uintptr_t address,
                              const lua_c_frame *c_frame, const lua_thread *thread) {
    notes *notes = native->notes;
    bool is_new = false;
    thread_position *position = position_for(notes, c_frame->thread, thread, &is_new);
    if (!position)
        return JITPROF_UNKNOWN;
    bool is_linked = position->c_frame == address;
    lua_frame frame;
    bool is_frame = read_frame(thread, position->base, c_frame->pc, &frame);
    if (is_frame && is_callback(&frame) && frame.location.function.view) {
        position->base = report_chain(&(jp_luajit_scope){thread, frame.base}, frame);
    } else if (!is_linked) {
        notes->count -= is_new;
        return 0;
    } else if (!is_frame || is_callback(&frame)) {
        position->base = 0; /* after a tail call, it may be this callback's or an outer one's */
    }
    if (is_linked)
        return step_over_c_frame(notes, position, c_frame, thread);
    return position->base ? 0 : JITPROF_UNKNOWN;
}

int jp_luajit_read_frames(const jitprof_native_frame *native, void *library) {
    notes *notes = native->notes;
    enum jp_luajit_part part = jp_luajit_part_at(native->at.ip - !native->at.interrupted);
    if (part == JP_LUAJIT_HELPER) {
        if (native->registers)
            notes->in_helper = jp_luajit_position_in(native->registers);
        return 0;
    }
    uintptr_t address = native->caller_sp - C_FRAME_SIZE;
    lua_c_frame c_frame;
    bool is_allocated = address >= native->at.sp && copy_from(address, &c_frame, sizeof c_frame);
    const lua_thread *thread = is_allocated ? thread_at(c_frame.thread) : NULL;
    if (thread)
        jitprof_report_state(state_of(native, part, thread, library));
    if (part == JP_LUAJIT_CALLBACK)
        return thread ? step_over_callback(native, address, &c_frame, thread) : 0;
    if (thread && part == JP_LUAJIT_TRANSITION)
        step_over_transition(native, address, &c_frame, thread);
    if (!thread || part == JP_LUAJIT_TRANSITION)
        return part == JP_LUAJIT_TRANSITION ? 0 : JITPROF_UNKNOWN;

    bool is_new = false;
    thread_position *position = position_for(notes, c_frame.thread, thread, &is_new);
    if (!position)
        return JITPROF_UNKNOWN;
    jp_luajit_scope scope = {thread, position->base};
    lua_frame frame;
    bool is_read = position->c_frame == address && position->base;
    if (is_read && part == JP_LUAJIT_RETURNING) {
        position->base = native->registers ? jp_luajit_position_in(native->registers).pc : 0;
        return step_over_c_frame(notes, position, &c_frame, thread);
    }
    if (is_read && (part == JP_LUAJIT_TRACE || (part == JP_LUAJIT_TRACE_EXIT && is_new)))
        is_read = is_new && read_traced(native, &scope, &frame);
    else if (is_read)
        is_read = is_new ? read_innermost(native, thread, &c_frame, &frame)
                         : read_frame(thread, position->base, c_frame.pc, &frame);
    scope.base = is_read ? frame.base : 0;
    position->base = is_read ? report_chain(&scope, frame) : 0;
    return step_over_c_frame(notes, position, &c_frame, thread);
}
