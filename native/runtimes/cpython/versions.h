/* How CPython's frames differ from 3.11 to 3.15. */
#ifndef JP_CPYTHON_VERSIONS_H
#define JP_CPYTHON_VERSIONS_H

#include "runtimes/cpython/cpython.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#else
#include <internal/pycore_frame.h>
#endif
#pragma GCC diagnostic pop

/* Each call of the evaluation loop keeps an anchor in its native frame: a _PyCFrame up to 3.12,
 * and an entry frame since. */
#define JP_HAS_CFRAMES (PY_VERSION_HEX < 0x030D0000)

static inline PyCodeObject *code_of(const _PyInterpreterFrame *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    return (PyCodeObject *)(frame->f_executable.bits & ~(uintptr_t)3); /* the low bits are tags */
#elif PY_VERSION_HEX >= 0x030D0000
    return (PyCodeObject *)frame->f_executable;
#else
    return frame->f_code;
#endif
}

static inline const void *function_of(const _PyInterpreterFrame *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    return (const void *)(frame->f_funcobj.bits & ~(uintptr_t)3);
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->f_funcobj;
#else
    return frame->f_func;
#endif
}

/* The index of the frame's current instruction while it has not begun to run. */
enum { JP_NOT_BEGUN = PY_VERSION_HEX >= 0x030D0000 ? 0 : -1 };

/* Where the bytecode that the frame runs begins, or 0. Without the GIL, each thread specializes a
 * copy of its own, which the code object lists. That one must be alive. */
static inline uintptr_t bytecode_of(const _PyInterpreterFrame *frame, const PyCodeObject *code,
                                    jp_memory *memory) {
#ifdef Py_GIL_DISABLED
    if (frame->tlbc_index != 0) {
        const PyCodeObject *head = jp_memory_view_live(memory, code, JP_CODE_HEAD_SIZE);
        const _PyCodeArray *list = head ? _Py_atomic_load_ptr_acquire(&head->co_tlbc) : NULL;
        const Py_ssize_t *count = list ? jp_memory_view_live(memory, list, sizeof *count) : NULL;
        if (!count || frame->tlbc_index < 0 || frame->tlbc_index >= *count)
            return 0;
        /* Another thread may have just replaced the list, so its count is not trusted far. */
        const uintptr_t *copy = (const uintptr_t *)list->entries + frame->tlbc_index;
        copy = (uintptr_t)copy / JP_PAGE == (uintptr_t)list / JP_PAGE
                   ? jp_memory_view_live(memory, copy, sizeof *copy)
                   : jp_memory_view(memory, copy, sizeof *copy);
        return copy ? *copy : 0;
    }
#endif
    (void)frame, (void)memory;
    return (uintptr_t)code->co_code_adaptive;
}

static inline uintptr_t instruction_pointer(const _PyInterpreterFrame *frame) {
#if PY_VERSION_HEX >= 0x030D0000
    return (uintptr_t)frame->instr_ptr;
#else
    return (uintptr_t)frame->prev_instr;
#endif
}

static inline intptr_t instruction_of(const _PyInterpreterFrame *frame, jp_memory *memory) {
    uintptr_t start = bytecode_of(frame, code_of(frame), memory);
    return (intptr_t)(instruction_pointer(frame) - start) / (intptr_t)sizeof(_Py_CODEUNIT);
}

static inline bool is_entry_frame(const _PyInterpreterFrame *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    return frame->owner == FRAME_OWNED_BY_INTERPRETER;
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->owner == FRAME_OWNED_BY_CSTACK;
#else
    (void)frame;
    return false;
#endif
}

/* The first is the newest _PyCFrame, where there are any. The second is always a frame. */
#if JP_HAS_CFRAMES
#define start_of_chain(state) ((const void *)(state)->cframe)
#define newest_frame(state) ((state)->cframe->current_frame)
#else
#define start_of_chain(state) ((const void *)(state)->current_frame)
#define newest_frame(state) ((state)->current_frame)
#endif

/* What the oldest frame points to. */
static inline const _PyInterpreterFrame *end_of_chain(const PyThreadState *state) {
#if PY_VERSION_HEX >= 0x030F0000
    return state->base_frame;
#else
    (void)state;
    return NULL;
#endif
}

/* Where the frame ends on the thread's data stack. */
static inline uintptr_t end_of_frame(const _PyInterpreterFrame *frame, const PyCodeObject *code) {
    size_t slots = (size_t)code->co_nlocalsplus + (size_t)code->co_stacksize;
    return (uintptr_t)frame + offsetof(_PyInterpreterFrame, localsplus) + slots * sizeof(void *);
}

#endif
