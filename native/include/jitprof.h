/* jitprof for JIT authors: name your generated code and your interpreter's frames, and record.
 *
 * jitprof.get_include() is this file's folder, and jitprof.get_library() the library to link to;
 * name its folder with -Wl,-rpath too, or on Windows in PATH. It needs no Python. Everything works
 * whether or not a profiler is running, and from any thread, but not from a signal handler. Strings
 * are UTF-8, and whatever you pass is copied. Zero a structure before you fill it in.
 *
 * A function that returns int gives 0, or -1 after changing nothing; jitprof_error says why. */
#ifndef JITPROF_H
#define JITPROF_H

#include <stddef.h>
#include <stdint.h>
#ifdef _MSC_VER
#include <intrin.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

#ifndef _WIN32
#define JITPROF_API __attribute__((visibility("default")))
#elif defined(JITPROF_PRIVATE_BUILDING)
#define JITPROF_API __declspec(dllexport)
#else
#define JITPROF_API __declspec(dllimport)
#endif

/* One line on this thread's last failure. It lasts until the next one. */
JITPROF_API const char *jitprof_error(void);

/* Virtual functions: names for what has no machine code of its own */

/* Names an id of your choice, before or after it is first used. `file` may be NULL and `line` 0.
 * An id keeps its first definition; only repeating that one exactly is no failure. */
JITPROF_API int jitprof_define_function(uint64_t id, const char *name, const char *file, int line);

/* An id that no function has. These are all above 2^62. */
JITPROF_API uint64_t jitprof_new_function_id(void);

/* Code regions
 *
 * The stack offset is the number of bytes from a base register to the caller's stack pointer. On
 * x86-64 the return address is the word below that, so it is 8 at a function's first instruction.
 * On arm64 it is 0 there, and the return address is in the link register until saved_lr says where
 * it has been stored. On x86-64, saved_lr stays 0. */

enum {
    JITPROF_SP = 0,
    JITPROF_FP = 1,
};

/* Holds from code_offset up to the next rule. */
typedef struct {
    uint32_t code_offset;
    int32_t stack_offset;
    int32_t base;               /* JITPROF_SP or JITPROF_FP */
    int32_t saved_fp, saved_lr; /* bytes below the caller's sp; 0: still in the register */
} jitprof_rule;

typedef struct {
    uintptr_t ip, sp, fp, lr; /* fp is 0 if a callee has lost it */
    int interrupted;          /* if not, ip is a return address */
} jitprof_registers;

typedef struct {
    intptr_t fp, lr; /* bytes below the caller's sp; 0: still in the register */
} jitprof_saved;

enum {
    JITPROF_NOT_MINE = -1, /* unwind as if there were no hook */
    JITPROF_UNKNOWN = -2,  /* end the walk, and mark the stack incomplete */
};

/* Returns the stack offset from at->sp, or one of the two answers above. It runs in a signal
 * handler: it must take no lock, allocate nothing and read only memory that it knows is there. */
typedef intptr_t (*jitprof_offset_hook)(const jitprof_registers *at, jitprof_saved *saved,
                                        void *data);

/* One frame of a region that has a frames hook. */
typedef struct {
    jitprof_registers at; /* fp may be 0 in all but a stack's innermost four hooked frames */
    uintptr_t caller_sp;
    uintptr_t callee_ip;        /* an address in the function that it is calling, or 0 */
    const uintptr_t *registers; /* all of them, by DWARF number, if it is the leaf; or NULL */
    void *notes; /* JITPROF_NOTES_SIZE bytes that last for one stack, for this hook and data */
} jitprof_native_frame;

enum { JITPROF_NOTES_SIZE = 512 };

/* Reports the guest frames that stand inside a native frame; see "Frames that a hook reads". It
 * returns 0, or JITPROF_UNKNOWN to drop them and mark the stack incomplete. */
typedef int (*jitprof_frames_hook)(const jitprof_native_frame *frame, void *data);

/* Holds from code_offset up to the next row. Line 0 is no line. */
typedef struct {
    uint32_t code_offset;
    int32_t line;
} jitprof_line;

typedef struct {
    uint64_t function_id;
    int32_t line;
} jitprof_call;

/* The code in [start_offset, end_offset) stands for these calls, outermost first. */
typedef struct {
    uint32_t start_offset, end_offset;
    const jitprof_call *calls;
    size_t call_count;
} jitprof_inlined;

typedef struct {
    const void *address;
    size_t size;
    const char *name;
    const char *file; /* or NULL */
    int first_line;   /* or 0 */

    /* Set at most one of these five. With none, the rules are derived from the machine code. */
    int32_t stack_offset; /* of the body; prologue and epilogues are derived */
    const jitprof_rule *rules;
    size_t rule_count;
    int frame_pointer; /* nonzero: the code keeps the usual chain */
    const void *cfi;   /* .eh_frame entries, or the bare instructions of one FDE */
    size_t cfi_size;
    jitprof_offset_hook hook;
    void *hook_data;

    /* Both sorted by offset. */
    const jitprof_line *lines;
    size_t line_count;
    const jitprof_inlined *inlined;
    size_t inlined_count;

    jitprof_frames_hook frames_hook; /* it gets hook_data too */
    void *reserved[7];
} jitprof_code;

typedef struct jitprof_region jitprof_region;

/* Returns NULL on failure. */
JITPROF_API jitprof_region *jitprof_register_code(const jitprof_code *code);

/* Describes the code anew, once it has been patched or moved. Earlier samples keep their meaning.
 */
JITPROF_API int jitprof_update_code(jitprof_region *region, const jitprof_code *code);

/* Call it before the code is freed. It frees `region`, which may be NULL. Once this or an update
 * returns, the earlier hook is no longer running. */
JITPROF_API void jitprof_close_code(jitprof_region *region);

/* Guest frames: an interpreter's own calls
 *
 * A guest frame stands inside the native frame that pushed it, so set its line and pop it from the
 * same function. It also ends with that native frame, when a longjmp or an exception ends it. */

JITPROF_API void jitprof_push(uint64_t function_id);
JITPROF_API void jitprof_set_line(int line);
JITPROF_API void jitprof_pop(void);

/* The same, on behalf of the native frame whose JITPROF_THIS_FRAME is given: for helpers. */
JITPROF_API void jitprof_push_in(const void *frame, uint64_t function_id);
JITPROF_API void jitprof_set_line_in(const void *frame, int line);
JITPROF_API void jitprof_pop_in(const void *frame);

/* Where a jump may land, take the depth before and unwind to it after. Otherwise the frames that
 * the catcher itself pushed after its setjmp, or in a try block, are in doubt. That includes those
 * of an inlined function. On Windows and macOS, jitprof learns of a jump in no other way. */
JITPROF_API size_t jitprof_depth(void);
JITPROF_API void jitprof_unwind_to(size_t depth);

/* Where the calling function's return address lies. */
#ifdef _MSC_VER
#define JITPROF_THIS_FRAME ((const void *)_AddressOfReturnAddress())
#elif defined(__aarch64__)
#define JITPROF_THIS_FRAME ((const void *)((void **)__builtin_frame_address(0) + 1))
#else
#define JITPROF_THIS_FRAME ((const void *)((void **)__builtin_dwarf_cfa() - 1))
#endif

/* Generated code calls the three functions. C says exactly which frame it means, and inlines them.
 */
#define jitprof_push(function_id) jitprof_private_push(JITPROF_THIS_FRAME, function_id)
#define jitprof_set_line(line) jitprof_private_set_line(JITPROF_THIS_FRAME, line)
#define jitprof_pop() jitprof_private_pop(JITPROF_THIS_FRAME)

/* Trampolines: a named frame around a call */

/* An address to call in place of `target`, or NULL on failure. `stack_bytes` is the size of the
 * arguments that the ABI puts on the stack: with too few, the target reads junk. `stack_alignment`
 * is the largest alignment among them, or 0 if none needs more than 16. On Windows, leave out the
 * shadow space. */
JITPROF_API void *jitprof_make_trampoline(uint64_t function_id, const void *target,
                                          size_t stack_bytes, size_t stack_alignment);

/* Calls that are under way return as usual. Start no more: the address will be reused. */
JITPROF_API int jitprof_close_trampoline(void *address);

/* States */

typedef uint32_t jitprof_state;

enum {
    JITPROF_STATE_AUTOMATIC = 0, /* it follows from the stack */
    JITPROF_STATE_JIT = 1,
    JITPROF_STATE_INTERPRETER = 2,
    JITPROF_STATE_NATIVE = 3,
    JITPROF_STATE_GC = 4,
    JITPROF_STATE_COMPILER = 5,
};

/* Sets this thread's state, and returns the one before. */
JITPROF_API jitprof_state jitprof_set_state(jitprof_state state);

/* The state with this name, which may be a new one. JITPROF_STATE_AUTOMATIC on failure. */
JITPROF_API jitprof_state jitprof_state_named(const char *name);

/* Frames that a hook reads
 *
 * An interpreter that keeps its own stack need push nothing. Its region's frames hook is called at
 * each sample, for each of the region's frames, from the leaf to the root. It has the duties of an
 * offset hook, and may be called on another thread, for one that sleeps. So both hooks of such a
 * region must read the thread's memory with jitprof_read alone. Hooks may call only these five. */

/* Where the bytes can be read until the hook returns, or NULL. Outside a hook it is NULL. */
JITPROF_API const void *jitprof_read(uintptr_t address, size_t size);

/* The id of the function with this name and place, which is defined at the first call. `file` may
 * be NULL. It gives 0 if the name is empty, or the process has no room for more such names. */
JITPROF_API uint64_t jitprof_intern_function(const char *name, const char *file, int line);

/* Adds a guest frame, as the caller of the one reported before. */
JITPROF_API void jitprof_report_frame(uint64_t function_id, int line, int inlined);

/* The state of a sample in this frame, or in libraries that it calls. One that was set wins. */
JITPROF_API void jitprof_report_state(jitprof_state state);

/* Names the native frame itself, in a region that holds many pieces of code, by an id from
 * jitprof_intern_function. Views fold it away, in favour of the guest frames inside it. */
JITPROF_API void jitprof_report_code(uint64_t function_id);

/* Recording */

typedef struct {
    const char *path; /* a new file, an empty one or an earlier recording, kept as PATH~ */
    uint32_t rate;    /* samples per CPU second; 0 for 997 */
    int polled;       /* nonzero: keep samples for jitprof_poll too */
    intptr_t memory;  /* nonzero: sample the blocks that jitprof_note_alloc is told of */
    void *reserved[7];
} jitprof_options;

/* A recording that is still running at exit is stopped then. */
JITPROF_API int jitprof_start(const jitprof_options *options);
JITPROF_API int jitprof_stop(void);

/* These two act on whichever recording is running, and otherwise do nothing. */
JITPROF_API void jitprof_pause(void);
JITPROF_API void jitprof_resume(void);

/* A runtime's own heap */

/* Call the first when your heap hands out a block, and the second before its address can be used
 * again. Any thread may, but no signal handler. They keep errno, and never call malloc. */
JITPROF_API void jitprof_note_alloc(void *block, size_t size);
JITPROF_API void jitprof_note_free(void *block);

/* Stacks */

typedef enum {
    JITPROF_FRAME_UNKNOWN = 0, /* a gap */
    JITPROF_FRAME_NATIVE = 1,  /* named by its exported symbol, or else "library+0xoffset" */
    JITPROF_FRAME_JIT = 2,
    JITPROF_FRAME_VIRTUAL = 3,
    JITPROF_FRAME_PYTHON = 4, /* named "<python>" */
} jitprof_frame_kind;

typedef struct {
    const char *name;
    const char *file;     /* or NULL */
    uint64_t function_id; /* of a virtual frame */
    uintptr_t address;    /* of a native or JIT frame */
    int line;             /* or 0 */
    int inlined;
    jitprof_frame_kind kind;
    void *reserved[2];
} jitprof_frame;

typedef struct {
    const jitprof_frame *frames; /* root first */
    size_t frame_count;
    const char *state;
    uint64_t samples; /* with this stack, state and thread since the last poll */
    double seconds;
    uint32_t thread_id;
    int complete;
} jitprof_stack;

/* The stack and its strings last until the callback returns. */
typedef void (*jitprof_stack_callback)(const jitprof_stack *stack, void *data);

/* Calls back, on this thread, for each distinct stack sampled since the last poll, and returns the
 * number of samples. A sample takes about 10 ms to get here. Poll once more after jitprof_stop. */
JITPROF_API uint64_t jitprof_poll(jitprof_stack_callback callback, void *data);

/* Calls back once with this thread's stack: its innermost `depth` frames, or all if that is 0. */
JITPROF_API int jitprof_dump_stack(size_t depth, jitprof_stack_callback callback, void *data);

/* Looking in from outside */

/* Lets `jitprof dump`, `top` and `attach` reach this process, until it ends. */
JITPROF_API int jitprof_listen(void);

/* Returns a section's text, which must last until the safe point returns. NULL is no text. */
typedef const char *(*jitprof_section_callback)(void *data);

typedef struct jitprof_section jitprof_section;

/* Adds a section to each `jitprof dump`. Returns NULL on failure. */
JITPROF_API jitprof_section *jitprof_add_section(const char *name,
                                                 jitprof_section_callback callback, void *data);

/* It frees `section`, which may be NULL. Once it returns the callback is no longer running, so the
 * callback must not call it. */
JITPROF_API void jitprof_remove_section(jitprof_section *section);

/* Runs the callbacks here, if a dump is waiting for them; it waits for a second. Otherwise this
 * costs two loads. jitprof_poll is a safe point too. */
JITPROF_API void jitprof_safe_point(void);

/* Verifying, on Linux x86-64 alone */

typedef enum {
    JITPROF_RULES_RIGHT = 0,
    JITPROF_RULE_MISSING = 1,
    JITPROF_STACK_OFFSET_WRONG = 2,
    JITPROF_SAVED_FP_WRONG = 3,
    JITPROF_NEVER_ENTERED = 4,
    JITPROF_NOT_FOLLOWED = 5, /* the call could not be stepped to its end */
} jitprof_finding;

/* All but the first field are about the first instruction whose rule is missing or wrong. */
typedef struct {
    jitprof_finding finding;
    jitprof_rule registered, right; /* saved_fp is -1 for "nowhere" */
    uint8_t code[16];               /* from that instruction on */
    size_t code_size;
    void *reserved[4];
} jitprof_verdict;

/* Single-steps call(data) on this thread, and compares the region's rules with the true frame at
 * each instruction. The call always runs to its end. `verdict` may be NULL. */
JITPROF_API int jitprof_verify(const jitprof_region *region, void (*call)(void *data), void *data,
                               jitprof_verdict *verdict);

/* Output for perf, on Linux alone */

/* Writes every region, present and future, to /tmp/perf-PID.map if `map` is nonzero, and to
 * jit-PID.dump in `jitdump_folder` unless that is NULL. A forked child writes to neither. */
JITPROF_API int jitprof_start_perf_export(int map, const char *jitdump_folder);

/* It always stops. It fails if a write has failed, which ended that file early. */
JITPROF_API int jitprof_stop_perf_export(void);

/* Private from here on: the common cases of the three macros, which cost less than a call would.
 * A later library may send every case to its functions, by keeping `top` equal to `limit`. */

typedef struct {
    uintptr_t anchor, check_word;
    uint64_t function_id;
    int32_t line;
    uint32_t origin;
} jitprof_private_frame;

typedef struct {
    jitprof_private_frame *top, *limit;
} jitprof_private_stack;

#ifdef _MSC_VER
#define JITPROF_PRIVATE_EXPECT(condition, value) (condition)
#define JITPROF_PRIVATE_LOCAL __declspec(thread)
#else
#define JITPROF_PRIVATE_EXPECT __builtin_expect
#define JITPROF_PRIVATE_LOCAL __thread
#endif

/* Only on Linux is another library's thread-local as near as one's own. */
#if defined(__linux__)
JITPROF_API extern __thread jitprof_private_stack jitprof_private_frames
    __attribute__((tls_model("initial-exec")));
#elif defined(JITPROF_PRIVATE_BUILDING)
extern JITPROF_PRIVATE_LOCAL jitprof_private_stack jitprof_private_frames;
#endif

#if defined(__linux__) || defined(JITPROF_PRIVATE_BUILDING)

/* Returns 0, having done nothing, in any but the common case. */
static inline int jitprof_private_try_push(uintptr_t anchor, uintptr_t check_word,
                                           uint64_t function_id, uint32_t origin) {
    jitprof_private_frame *top = jitprof_private_frames.top;
    if (JITPROF_PRIVATE_EXPECT(top == jitprof_private_frames.limit || top->anchor <= anchor, 0))
        return 0;
    /* Volatile keeps the order: a sample sees the frame whole or not at all. */
    volatile jitprof_private_frame *next = top + 1;
    next->anchor = anchor;
    next->check_word = check_word;
    next->function_id = function_id;
    next->line = 0;
    next->origin = origin;
    *(jitprof_private_frame *volatile *)&jitprof_private_frames.top = top + 1;
    return 1;
}

static inline int jitprof_private_is_newest(uintptr_t anchor) {
    jitprof_private_frame *top = jitprof_private_frames.top;
    return (int)JITPROF_PRIVATE_EXPECT(top->anchor == anchor && top != jitprof_private_frames.limit,
                                       1);
}

#endif

JITPROF_API void jitprof_private_push_here(const void *frame, uint64_t function_id);
JITPROF_API void jitprof_private_note_load(void);

#ifdef __linux__

#ifndef JITPROF_PRIVATE_BUILDING
/* So that this library's jumps are heard of. It is weak for those who load jitprof by themselves.
 */
#pragma weak jitprof_private_note_load
__attribute__((constructor)) static void jitprof_private_at_load(void) {
    if (jitprof_private_note_load)
        jitprof_private_note_load();
}
#endif

/* Keeps the compiler from moving the guest's work across a change to its frames. */
#define JITPROF_PRIVATE_FENCE() __asm__ __volatile__("" ::: "memory")

static inline void jitprof_private_push(const void *frame, uint64_t function_id) {
#ifdef __aarch64__
    JITPROF_PRIVATE_FENCE(); /* the prologue has yet to store what is read next */
#endif
    if (!jitprof_private_try_push((uintptr_t)frame, *(const uintptr_t *)frame, function_id, 0))
        jitprof_push_in(frame, function_id);
    JITPROF_PRIVATE_FENCE();
}

static inline void jitprof_private_set_line(const void *frame, int line) {
    JITPROF_PRIVATE_FENCE();
    if (jitprof_private_is_newest((uintptr_t)frame))
        jitprof_private_frames.top->line = line;
    else
        jitprof_set_line_in(frame, line);
    JITPROF_PRIVATE_FENCE();
}

static inline void jitprof_private_pop(const void *frame) {
    JITPROF_PRIVATE_FENCE();
    if (jitprof_private_is_newest((uintptr_t)frame))
        jitprof_private_frames.top--;
    else
        jitprof_pop_in(frame);
    JITPROF_PRIVATE_FENCE();
}

/* The call's return address shows whether the push is in a try block. */
#ifdef __cpp_exceptions
#define jitprof_private_push jitprof_private_push_here
#endif

#else
#define jitprof_private_push jitprof_push_in
#define jitprof_private_set_line jitprof_set_line_in
#define jitprof_private_pop jitprof_pop_in
#endif

#ifdef __cplusplus
}
#endif

#endif
