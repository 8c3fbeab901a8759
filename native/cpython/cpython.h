/* The only part of jitprof that knows the interpreter's insides. */
#ifndef JP_CPYTHON_H
#define JP_CPYTHON_H

#define Py_BUILD_CORE_MODULE 1
#include <Python.h>

#include "interpreter.h"

/* The calling thread's state, or NULL. Handler-safe; `ip` is where the thread was interrupted. */
PyThreadState *jp_thread_state_find(uintptr_t ip);

/* Call the first once, from a Python thread that has released the GIL, and the second before each
 * recording. */
void jp_thread_state_locate(void);
void jp_thread_state_prepare(void);

/* The id of what should be a code object, defined in `definitions` when it is first seen; 0 if it
 * is no code object, or there is no room. Handler-safe. */
uint64_t jp_code_object_id(PyCodeObject *code, jp_memory *memory, jp_ring *definitions);

/* Call the first once, with the GIL, and the second before each recording. */
void jp_code_objects_watch(void);
void jp_code_objects_forget(void);

typedef struct {
    uintptr_t start, end;
} jp_extent;

/* Where a library's function lies, by its CFI; empty if that is not known. Not for handlers. */
jp_extent jp_extent_of_function(uintptr_t address);

static inline bool jp_extent_holds(jp_extent extent, uintptr_t address) {
    return address >= extent.start && address < extent.end;
}

#endif
