/* The interpreter is one piece of assembly, whose only unwind rule describes its body. Its other
 * parts have no symbols, so they are found by their instructions.
 *
 *     | return address |
 *     | rbp rbx r15 r14|
 *     |  lua_c_frame   | <- sp in the interpreter, C_FRAME_SIZE bytes below the caller's
 *     |    r12 r13     |
 *     |  spill slots   | <- sp in a trace, whose head and tail change it
 */
#include "runtimes/luajit/vm.h"

typedef struct {
    const char *bytes;
    size_t size;
} pattern;

#define PATTERN(text) ((pattern){text, sizeof text - 1})

#define PUSHES PATTERN("\x53\x41\x57\x41\x56\x48\x83\xec\x28") /* rbx, r15, r14; sub rsp, 40 */
#define POPS PATTERN("\x48\x83\xc4\x28\x41\x5e\x41\x5f\x5b\x5d")
#define ENTER_TRACE PATTERN("\x48\x83\xec\x10\x4c\x89\x64\x24\x10\x4c\x89\x6c\x24\x08\xff\xe0")
#define EXIT_TRACE PATTERN("\x41\x55\x41\x54\x41\x53\x41\x52") /* push r13, r12, r11, r10 */
#define POP_TRACE_FRAME PATTERN("\x4c\x8b\x21\x48\x89\xcc")    /* mov r12, [rcx]; mov rsp, rcx */
#define FIRST_HELPER PATTERN("\x48\xb8\xff\xff\xff\xff\xff\xff\xff\x7f") /* a mask for `floor` */
#define START_RETURN PATTERN("\x48\x83\xe3\xf8\x48\x29\xd3\x48\xf7\xdb") /* rbx = the old base */
#define STORE_BASE PATTERN("\x48\x89\x5d\x20")                           /* mov [rbp + 32], rbx */
#define START_CALL PATTERN("\x48\x8b\x69\xf0\x49\x89\xeb")           /* mov rbp, [rcx - 16]; ... */
#define START_PROTECTED PATTERN("\xff\xd1\x48\x85\xc0")              /* call rcx; test rax, rax */
#define SAVE_RETURN PATTERN("\x5d\x48\x89\x2c\x24")                  /* pop rbp; mov [rsp], rbp */
#define RESTORE_RETURN PATTERN("\x48\x8b\x2c\x24\x55\xc3")           /* mov rbp, [rsp]; push; ret */
#define MAKE_FRAME PATTERN("\x55\x48\x89\xe5")                       /* push rbp; mov rbp, rsp */
#define STORE_LINK PATTERN("\x48\x89\x5a\xf8")                       /* mov [rdx - 8], rbx */
#define BASE_FROM_FP PATTERN("\x48\x89\xea")                         /* mov rdx, rbp */
#define CONTINUE PATTERN("\x48\x01\xd1\x48\x83\xe3\xf8\x48\x89\xd5") /* ...; mov rbp, rdx */
#define AFTER_CONTINUE PATTERN("\x48\x29\xd5\xc1\xed\x03")           /* sub rbp, rdx; shr ebp, 3 */
#define END_CALLBACK PATTERN("\x48\x8b\x4c\x24\x10")                 /* mov rcx, [rsp + 16] */
#define STORE_TOP PATTERN("\x48\x89\x69\x28")                        /* mov [rcx + 40], rbp */
#define SET_STATE PATTERN("\x41\xc7\x86")                            /* mov dword [r14 + x], y */

typedef struct {
    uintptr_t start, end;
} range;

enum { RESUME, PCALL, CALL, PROTECT, CALLBACK, ENTRY_COUNT };

/* Set before any hook is registered. */
static struct {
    range all, entering_trace, leaving_trace, helpers, returning, leaving, entering, protecting;
    uintptr_t pushes[ENTRY_COUNT], pops[2], return_pushed[2], ffi_return;
    range ffi_prologue, continuation, callback, ending_callback;
} code;

static bool is_in(range range, uintptr_t address) {
    return range.start <= address && address < range.end;
}

/* 0 if it is not there, and then so is whatever is looked for after it. */
static uintptr_t find(pattern wanted, uintptr_t after) {
    if (!after)
        return 0;
    return (uintptr_t)memmem((void *)(after + 1), code.all.end - after - 1, wanted.bytes,
                             wanted.size);
}

bool jp_luajit_find_parts(uintptr_t start, uintptr_t end, uintptr_t ffi_end) {
    code.all = (range){start, end};
    code.ffi_prologue = (range){end, end + JP_LUAJIT_FFI_PROLOGUE};
    code.ffi_return = ffi_end - 1;
    if (memcmp((const void *)end, MAKE_FRAME.bytes, MAKE_FRAME.size) != 0)
        return false;
    /* These come in this order. */
    uintptr_t at = find(ENTER_TRACE, start);
    code.entering_trace = (range){at + 1, at + ENTER_TRACE.size};
    at = find(START_RETURN, at);
    code.returning.start = at + START_RETURN.size;
    at = find(STORE_BASE, at);
    code.returning.end = code.leaving.start = at + 1;
    for (size_t i = 0; i < JP_COUNT(code.pops); i++)
        code.pops[i] = at = find(POPS, at);
    code.leaving.end = code.pops[0] + POPS.size + 1;
    for (int entry = RESUME; entry <= CALL; entry++)
        code.pushes[entry] = at = find(PUSHES, at);
    code.entering = (range){code.pushes[RESUME] - 1, at = find(START_CALL, at)};
    code.pushes[PROTECT] = at = find(PUSHES, at);
    code.protecting.start = at - 1;
    at = find(START_PROTECTED, at);
    code.protecting.end = at + 24; /* both of its paths end in jumps */
    code.continuation.start = at = find(CONTINUE, at);
    code.continuation.end = at = find(AFTER_CONTINUE, at);
    code.return_pushed[0] = at = find(SAVE_RETURN, at);
    at = find(RESTORE_RETURN, at);
    code.return_pushed[1] = at + RESTORE_RETURN.size - 1;
    code.leaving_trace.start = at = find(EXIT_TRACE, at);
    at = find(POP_TRACE_FRAME, at);
    code.leaving_trace.end = at + POP_TRACE_FRAME.size;
    code.helpers.start = at = find(FIRST_HELPER, at);
    code.helpers.end = code.pushes[CALLBACK] = at = find(PUSHES, at);
    code.callback = (range){at, end};
    code.ending_callback.start = at = find(END_CALLBACK, at);
    code.ending_callback.end = find(STORE_TOP, at);
    return code.ending_callback.end != 0;
}

enum jp_luajit_part jp_luajit_part_at(uintptr_t ip) {
    if (is_in(code.helpers, ip) || is_in(code.ffi_prologue, ip) || ip == code.ffi_return)
        return JP_LUAJIT_HELPER;
    if (!is_in(code.all, ip))
        return JP_LUAJIT_TRACE;
    if (is_in(code.leaving_trace, ip))
        return JP_LUAJIT_TRACE_EXIT;
    if (is_in(code.returning, ip))
        return JP_LUAJIT_RETURNING;
    if (is_in(code.entering, ip) || is_in(code.leaving, ip) || is_in(code.protecting, ip))
        return JP_LUAJIT_TRANSITION;
    if (is_in(code.callback, ip) && !is_in(code.ending_callback, ip))
        return JP_LUAJIT_CALLBACK;
    return JP_LUAJIT_BYTECODE;
}

/* 0 unless `ip` is in a prologue or an epilogue. */
static intptr_t offset_in_prologue_or_epilogue(uintptr_t ip, jitprof_saved *saved) {
    /* Stack offsets, by the distance from the push of rbp. A callback's stub has made that push. */
    static const uint8_t IN_PROLOGUE[] = {8, 16, 24, 0, 32, 0, 40};
    static const uint8_t IN_EPILOGUE[] = {0, 0, 0, 0, 40, 0, 32, 0, 24, 16, 8};
    intptr_t offset = 0;
    for (int entry = 0; entry < ENTRY_COUNT; entry++)
        if (ip - (code.pushes[entry] - 1) < sizeof IN_PROLOGUE)
            offset = IN_PROLOGUE[ip - (code.pushes[entry] - 1)];
    for (size_t i = 0; i < JP_COUNT(code.pops); i++)
        if (ip - code.pops[i] < sizeof IN_EPILOGUE)
            offset = IN_EPILOGUE[ip - code.pops[i]];
    if (offset == JP_RETURN_ADDRESS_DEPTH)
        saved->fp = 0;
    return offset;
}

/* Whether the thread that the frame names has it in its own chain. */
static bool is_c_frame(uintptr_t address) {
    const lua_thread *thread = thread_at(word_at(address + offsetof(lua_c_frame, thread)));
    uintptr_t inner = 0, frame = thread ? thread->c_frame & ~(uintptr_t)C_FRAME_FLAGS : 0;
    while (frame > inner && frame < address) {
        inner = frame;
        frame = word_at(frame + offsetof(lua_c_frame, outer)) & ~(uintptr_t)C_FRAME_FLAGS;
    }
    return frame == address;
}

/* Looking for the frame is exact at every instruction: in a head, a tail and an exit stub too. */
static intptr_t offset_by_search(uintptr_t sp) {
    enum { LARGEST_FRAME = 2048 }; /* 256 spill slots, and all the registers at an exit */
    uintptr_t first = (sp + JP_STACK_ALIGNMENT - 1) & -(uintptr_t)JP_STACK_ALIGNMENT;
    for (uintptr_t frame = first; frame < sp + LARGEST_FRAME; frame += JP_STACK_ALIGNMENT)
        if (is_c_frame(frame))
            return (intptr_t)(frame + C_FRAME_SIZE - sp);
    return JITPROF_UNKNOWN;
}

intptr_t jp_luajit_stack_offset(const jitprof_registers *at, jitprof_saved *saved, void *data) {
    (void)data;
    uintptr_t ip = at->ip - !at->interrupted;
    enum jp_luajit_part part = jp_luajit_part_at(ip);
    if (ip == code.ffi_prologue.start + 1) /* rbp is pushed, but not yet changed */
        return SAVED_FP;
    if (part == JP_LUAJIT_HELPER)
        return JP_RETURN_ADDRESS_DEPTH;
    saved->fp = SAVED_FP;
    if (part == JP_LUAJIT_TRACE || part == JP_LUAJIT_TRACE_EXIT || is_in(code.entering_trace, ip))
        return offset_by_search(at->sp);
    if (!at->interrupted)
        return C_FRAME_SIZE;
    if (ip == code.return_pushed[0] || ip == code.return_pushed[1])
        return C_FRAME_SIZE + SLOT;
    intptr_t offset = offset_in_prologue_or_epilogue(ip, saved);
    return offset ? offset : C_FRAME_SIZE;
}

/* The interpreter's library stays loaded, so its code can be read in place. */
static bool is_at(pattern wanted, uintptr_t ip) {
    return is_in(code.all, ip) && ip + wanted.size <= code.all.end &&
           memcmp((const void *)ip, wanted.bytes, wanted.size) == 0;
}

jp_luajit_position jp_luajit_position_in(const uintptr_t *registers) {
    return (jp_luajit_position){registers[JP_RDX], registers[JP_RBX],
                                is_at(STORE_LINK, registers[JP_IP])};
}

bool jp_luajit_base_is_in_fp(uintptr_t ip) {
    enum { LONGEST_GAP = 12 }; /* the bytes from a call to the move that restores the base */
    for (uintptr_t at = ip; at <= ip + LONGEST_GAP; at++)
        if (is_at(BASE_FROM_FP, at))
            return true;
    return false;
}

uintptr_t jp_luajit_continuation_base(const uintptr_t *registers) {
    uintptr_t ip = registers[JP_IP];
    if (ip - code.continuation.start < CONTINUE.size)
        return registers[JP_RDX];
    return is_in(code.continuation, ip) || is_in(code.ending_callback, ip) ? registers[JP_FP] : 0;
}

uint32_t jp_luajit_previous_head(uintptr_t *at, uintptr_t limit) {
    struct __attribute__((packed)) {
        char opcode[3];
        uint32_t field, number;
    } head;
    uint32_t field = jp_luajit_layout.vm_state - jp_luajit_layout.dispatch;
    while (*at > limit) {
        enum { BLOCK_SIZE = 512 };
        uintptr_t start = (*at - 1) & -(uintptr_t)BLOCK_SIZE;
        const char *block = jitprof_read(start, BLOCK_SIZE);
        const char *last = block ? memrchr(block, SET_STATE.bytes[1], *at - start) : NULL;
        *at = last ? start + (uintptr_t)(last - block) : start;
        if (last && copy_from(*at - 1, &head, sizeof head) && head.field == field && head.number &&
            memcmp(head.opcode, SET_STATE.bytes, SET_STATE.size) == 0)
            return head.number;
    }
    return 0;
}
