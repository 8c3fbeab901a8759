/* The fields of LuaJIT 2.1's objects that jitprof reads, in a build with 64-bit references. A field
 * named `other` stands for ones that it does not. All of this is for hooks, and trusts no pointer.
 */
#ifndef JP_LUAJIT_OBJECTS_H
#define JP_LUAJIT_OBJECTS_H

#include <string.h>

#include "include/jitprof.h"
#include "runtimes/luajit/luajit.h"

enum lua_type {
    TYPE_STRING = 4,
    TYPE_UPVALUE,
    TYPE_THREAD,
    TYPE_PROTOTYPE,
    TYPE_FUNCTION,
    TYPE_TRACE,
    TYPE_TABLE = 11,
};

enum { TYPE_OFFSET = 9, SLOT = 8, INSTRUCTION = 4, POINTER_BITS = 47 };

typedef struct {
    uint8_t other[20];
    uint32_t length; /* the characters follow */
} lua_string;

typedef struct {
    uint8_t other[32];
    uintptr_t value;
} lua_upvalue;

typedef struct {
    uint8_t other[16];
    uintptr_t global, other_list, base, top, stack_end, stack, other_upvalues, globals, c_frame;
} lua_thread;

typedef struct {
    uint8_t other[12];
    uint32_t instruction_count;
    uintptr_t other_pair[2], constants, other_list;
    uint32_t object_count, other_count, size, other_flags;
    uintptr_t chunk_name;
    int32_t first_line, line_count;
    uintptr_t lines, upvalue_names, variables; /* 0 if stripped; the instructions follow */
} lua_prototype;

typedef struct {
    uint8_t other[10];
    uint8_t builtin; /* 0 for a Lua function */
    uint8_t upvalue_count;
    uintptr_t other_pair[2], code; /* pointers to the upvalues follow */
} lua_function;

typedef struct {
    uint8_t other[40];
    uintptr_t nodes;
    uint32_t other_count, node_mask;
} lua_table;

typedef struct {
    uint64_t value, key, next;
} lua_node;

typedef struct {
    uint8_t other[10];
    uint16_t snapshot_count;
    uintptr_t other_pair[2], ir, other_counts, snapshots, entries, prototype, start_pc;
    uint32_t other_instruction, code_size;
    uintptr_t code, other_sizes;
    uint16_t number, link, root;
} lua_trace;

/* The Lua stack as it is from code_offset on. Its entries are followed by the pc and the base. */
typedef struct {
    uint32_t first_entry;
    uint16_t other_reference, code_offset;
    uint8_t other_pair[2], entry_count, other_count;
} lua_snapshot;

/* What the VM keeps at the bottom of each of its native frames. */
typedef struct {
    uint64_t other;
    int32_t result_count; /* negative while it only protects a C function */
    int32_t other_handler;
    uintptr_t thread, pc, outer;
} lua_c_frame;

enum { C_FRAME_SIZE = 80, C_FRAME_FLAGS = 3, SAVED_FP = 16 };

/* A Lua frame. Its link is the caller's pc, or else the bytes down to the caller's base with a kind
 * in the low bits.
 *
 *     |    locals    | <- the frame's base
 *     |     link     |
 *     |   function   |
 *     | caller's pc  |    these two only below a metamethod or an FFI callback
 *     | continuation |
 */
enum { LINK_TO_C = 1, LINK_CONTINUATION, LINK_VARARG, LINK_TO_PROTECTED_C = 5, LINK_KIND = 7 };
enum { FFI_CALLBACK = 1 /* as a continuation */ };

enum lua_operation {
    OP_LAST_TEST = 15,
    OP_UGET = 45,
    OP_USETV,
    OP_FNEW = 51,
    OP_GGET = 54,
    OP_GSET,
    OP_TGETS = 57,
    OP_TSETS = 61,
    OP_CALLM = 65,
    OP_CALL,
    OP_ITERC = 69,
    OP_ITERN,
    OP_FORL = 79,
    OP_JITERL = 84,
    OP_JLOOP = 87,
    OP_JMP,
    OP_FIRST_HEADER,
};

typedef struct {
    uint8_t op, a;
    union {
        uint16_t d;
        struct {
            uint8_t c, b;
        };
    };
} lua_instruction;

JP_READS_ANYTHING static inline bool copy_from(uintptr_t address, void *out, size_t size) {
    const void *bytes = jitprof_read(address, size);
    return bytes && memcpy(out, bytes, size);
}

/* 0 if it cannot be read. */
static inline uintptr_t word_at(uintptr_t address) {
    uintptr_t word;
    return copy_from(address, &word, sizeof word) ? word : 0;
}

static inline lua_instruction instruction_at(uintptr_t address) {
    lua_instruction instruction;
    return copy_from(address, &instruction, sizeof instruction) ? instruction
                                                                : (lua_instruction){.op = 0xff};
}

static inline const void *object_at(uintptr_t address, enum lua_type type, size_t size) {
    const uint8_t *object = address % SLOT ? NULL : jitprof_read(address, size);
    return object && object[TYPE_OFFSET] == type ? object : NULL;
}

/* The address of the object that a value refers to, or 0 if it is of another type. */
static inline uintptr_t address_in(uint64_t value, enum lua_type type) {
    return ~value >> POINTER_BITS == type ? value & (((uint64_t)1 << POINTER_BITS) - 1) : 0;
}

static inline const lua_thread *thread_at(uintptr_t address) {
    return object_at(address, TYPE_THREAD, sizeof(lua_thread));
}

static inline const lua_function *function_in(uint64_t value) {
    return object_at(address_in(value, TYPE_FUNCTION), TYPE_FUNCTION, sizeof(lua_function));
}

/* A prototype and where it lies. The view is NULL if there is none. */
typedef struct {
    uintptr_t address;
    const lua_prototype *view;
} prototype;

static inline prototype prototype_at(uintptr_t address) {
    return (prototype){address, object_at(address, TYPE_PROTOTYPE, sizeof(lua_prototype))};
}

static inline prototype prototype_of(const lua_function *function) {
    return function && !function->builtin ? prototype_at(function->code - sizeof(lua_prototype))
                                          : (prototype){0};
}

static inline uintptr_t code_of(prototype function) {
    return function.address + sizeof(lua_prototype);
}

/* Whether `pc` is at one of its instructions, or just past the last. */
static inline bool holds_pc(prototype function, uintptr_t pc) {
    return function.view && pc % INSTRUCTION == 0 &&
           (pc - code_of(function)) / INSTRUCTION <= function.view->instruction_count;
}

#endif
