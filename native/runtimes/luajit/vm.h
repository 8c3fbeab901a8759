/* What the parts of the LuaJIT adapter offer each other. */
#ifndef JP_LUAJIT_VM_H
#define JP_LUAJIT_VM_H

#include "runtimes/luajit/objects.h"

/* interpreter.c: the machine code of the interpreter and of traces */

/* What the VM is doing at an address. */
enum jp_luajit_part {
    JP_LUAJIT_TRACE,
    JP_LUAJIT_BYTECODE,
    JP_LUAJIT_TRANSITION, /* it is being entered or left, and has no Lua frame */
    JP_LUAJIT_CALLBACK,   /* the same for an FFI callback, which has its Lua frame for a part */
    JP_LUAJIT_RETURNING,  /* it is about to be left, and the pc's register has the base below */
    JP_LUAJIT_TRACE_EXIT, /* the trace's frame is still there */
    JP_LUAJIT_HELPER,     /* a small function with no frame, such as `floor` */
};

/* The interpreter is followed by the function that makes FFI calls. Its unwind rule is wrong for so
 * many bytes at its start, and for its last. */
enum { JP_LUAJIT_FFI_PROLOGUE = 4 };

/* Finds the parts in the interpreter's code. False if one is missing. Not for handlers. */
bool jp_luajit_find_parts(uintptr_t start, uintptr_t end, uintptr_t ffi_end);

/* The rest of this file is for hooks, unless it says otherwise. */

enum jp_luajit_part jp_luajit_part_at(uintptr_t ip);
intptr_t jp_luajit_stack_offset(const jitprof_registers *at, jitprof_saved *saved, void *data);

/* What the registers say of the running Lua frame. Each may be invalid. */
typedef struct {
    uintptr_t base, pc;
    bool is_storing_link; /* the frame's link is still only in `pc` */
} jp_luajit_position;

jp_luajit_position jp_luajit_position_in(const uintptr_t *registers);

/* Whether, at this address in the interpreter, the base is kept in the frame pointer. */
bool jp_luajit_base_is_in_fp(uintptr_t ip);

/* The base of the frame that is returning to a continuation at this instruction, or 0. */
uintptr_t jp_luajit_continuation_base(const uintptr_t *registers);

/* The number in the nearest trace head before `*at`, which it moves there; 0 once there is none. */
uint32_t jp_luajit_previous_head(uintptr_t *at, uintptr_t limit);

/* frames.c */

/* `library` points to the first address of LuaJIT's library, and the one after its last. */
int jp_luajit_read_frames(const jitprof_native_frame *frame, void *library);

/* traces.c */

enum { JP_LUAJIT_DEEPEST_INLINING = 24 };

typedef struct {
    prototype function;
    uintptr_t pc; /* after the instruction that is running, or 0 */
} jp_luajit_location;

/* NULL if no trace holds `address`. */
const lua_trace *jp_luajit_trace_at(uintptr_t global, uintptr_t address);

/* Fills in the calls that a place in a trace stands for, outermost first, and returns their
 * count. The first is the frame at the trace's base, whose function is `running` unless the trace
 * has made a tail call. */
size_t jp_luajit_trace_locations(const lua_trace *trace, const jitprof_registers *at,
                                 prototype running,
                                 jp_luajit_location locations[JP_LUAJIT_DEEPEST_INLINING]);

/* names.c */

typedef struct {
    char text[104];
} jp_luajit_name;

/* Where a function may be stored: a thread, and its stack up to a frame's base. */
typedef struct {
    const lua_thread *thread;
    uintptr_t base;
} jp_luajit_scope;

/* 0 if there is no room for its name. */
uint64_t jp_luajit_function_id(prototype function, const jp_luajit_scope *scope);
uint64_t jp_luajit_trace_id(const lua_trace *trace, const jp_luajit_scope *scope);

/* The line of the instruction before `pc`, or 0. */
int jp_luajit_line_before(prototype function, uintptr_t pc);

/* Names the functions of a chunk that has just been loaded. */
void jp_luajit_name_chunk(prototype chunk);

/* definitions.c and variables.c. Each leaves `name` empty if it finds none. */

/* By the statement at `index` in `parent`, which makes the function. */
void jp_luajit_name_by_definition(prototype parent, uint32_t index, jp_luajit_name *name);

/* By a variable or field that holds the function now. */
void jp_luajit_name_by_variable(prototype function, const jp_luajit_scope *scope,
                                jp_luajit_name *name);

/* Each adds to `name` as much as fits, and returns false if there is nothing to add. */
bool jp_luajit_add_text(jp_luajit_name *name, const char *text);
bool jp_luajit_add_string(jp_luajit_name *name, uintptr_t string);
bool jp_luajit_add_upvalue(jp_luajit_name *name, prototype function, uint32_t number);
bool jp_luajit_add_local(jp_luajit_name *name, prototype function, uint32_t index, uint32_t slot);

#endif
