/* The only part of jitprof that knows the interpreter's insides. */
#ifndef JP_CPYTHON_CPYTHON_H
#define JP_CPYTHON_CPYTHON_H

#define Py_BUILD_CORE_MODULE 1
#include <Python.h>

#include "sampling/interpreter.h"

#if defined Py_GIL_DISABLED && PY_MINOR_VERSION != 14
#error "of the free-threaded builds of CPython, jitprof supports only 3.14"
#endif

/* Between these a thread may call Python, and excludes other such sections of its file.
 */
#ifdef Py_GIL_DISABLED
JP_MAYBE_UNUSED static PyMutex jp_file_mutex;
#define JP_BEGIN_EXCLUSIVE                                                                         \
    PyGILState_STATE gil = PyGILState_Ensure();                                                    \
    Py_BEGIN_CRITICAL_SECTION_MUTEX(&jp_file_mutex)
#define JP_END_EXCLUSIVE                                                                           \
    Py_END_CRITICAL_SECTION();                                                                     \
    PyGILState_Release(gil)
#else
#define JP_BEGIN_EXCLUSIVE PyGILState_STATE gil = PyGILState_Ensure()
#define JP_END_EXCLUSIVE PyGILState_Release(gil)
#endif

/* The calling thread's state, or NULL. Handler-safe; `ip` is where the thread was interrupted. */
PyThreadState *jp_thread_state_find(uintptr_t ip);

/* Call it once, from a Python thread that has released the GIL. */
void jp_thread_state_locate(void);

/* The state of the blocked thread with this id in the main interpreter, or NULL. `likely` is tried
 * first. For the worker. */
const PyThreadState *jp_thread_state_of_blocked(uint32_t thread, const PyThreadState *likely,
                                                jp_page_copies *copies);

/* Whether the calling thread, whose state this is, is its interpreter's only one. */
static inline bool jp_thread_state_is_only(PyThreadState *own) {
    return PyInterpreterState_ThreadHead(own->interp) == own && !PyThreadState_Next(own);
}

#define JP_CODE_HEAD_SIZE offsetof(PyCodeObject, co_code_adaptive)

/* The id of what should be a code object, defined in `definitions` when it is first seen; 0 if it
 * is no code object, or there is no room. `function` should be running it. Handler-safe.
 */
uint64_t jp_code_object_id(PyCodeObject *code, const void *function, jp_memory *memory,
                           const jp_definitions *definitions);

/* Tells apart functions that a program makes from text, which may share name, file and lines: a
 * hash of the bytecode, names and constants of a live code object. It is the same in every process,
 * and however the interpreter has specialized the code. 0 if a part is unreadable. Handler-safe.
 */
uint64_t jp_code_digest(const PyCodeObject *code, jp_memory *memory);

/* What jp_code_object_id last gave for this live code object, or 0. It does not read the object. */
uint64_t jp_code_object_known_id(const PyCodeObject *code);

/* Call the first once, with the GIL, and the second before each recording. */
void jp_code_objects_watch(void);
void jp_code_objects_forget(void);

/* Call it at the start of a snapshot. */
void jp_code_objects_forget_snapshot(void);

/* The worker calls the first before it reads a blocked thread, and the second if that one woke. */
void jp_code_objects_before_blocked(void);
void jp_code_objects_forget_blocked(void);

/* A hash of the calling thread's frames and zones; 0 if one of them runs code that has no id yet.
 * It needs no GIL, but is not for handlers. */
uint64_t jp_frames_hash(void);

/* Adds the zones under a Python frame, innermost first. Handler-safe. */
void jp_zones_read(const void *frame_object, jp_guest_stack *stack);

/* Call the first once, with the GIL. The second is handler-safe. */
void jp_collector_locate(void);
bool jp_collector_is_running(const PyThreadState *state);

/* Call the first once, with the GIL. The second says whether an address is part of that lock. The
 * third is handler-safe, and names a holder by the address of its thread state. */
void jp_gil_locate(void);
bool jp_gil_holds(uintptr_t address);
jp_lock_state jp_gil_state(void);

typedef struct {
    uintptr_t start, end;
} jp_extent;

/* Where a library's function lies, by its CFI; empty if that is not known. Not for handlers. */
jp_extent jp_extent_of_function(uintptr_t address);

static inline bool jp_extent_holds(jp_extent extent, uintptr_t address) {
    return address >= extent.start && address < extent.end;
}

#endif
