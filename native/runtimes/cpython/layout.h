/* The interpreter's own structure changes between bug-fix releases, and one wheel serves them all.
 * So from 3.13 its fields are found by the offsets that the running CPython publishes for
 * debuggers. Whoever takes a field from here still checks that it behaves as it should. */
#ifndef JP_CPYTHON_LAYOUT_H
#define JP_CPYTHON_LAYOUT_H

#include "runtimes/cpython/cpython.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#pragma GCC diagnostic pop

/* These are handler-safe. */
static inline const struct _gil_runtime_state *gil_of(const PyInterpreterState *interpreter) {
#if PY_VERSION_HEX >= 0x030D0000
    uint64_t offset = _PyRuntime.debug_offsets.interpreter_state.gil_runtime_state;
    return (const void *)((const char *)interpreter + offset);
#elif PY_VERSION_HEX >= 0x030C0000
    return interpreter->ceval.gil;
#else
    (void)interpreter;
    return &_PyRuntime.ceval.gil;
#endif
}

static inline const struct _gc_runtime_state *collector_of(const PyInterpreterState *interpreter) {
#if PY_VERSION_HEX >= 0x030D0000
    uint64_t offset = _PyRuntime.debug_offsets.interpreter_state.gc;
    return (const void *)((const char *)interpreter + offset);
#else
    return &interpreter->gc;
#endif
}

static inline bool is_collecting(const PyInterpreterState *interpreter) {
#if PY_VERSION_HEX >= 0x030D0000
    uint64_t offset = _PyRuntime.debug_offsets.gc.collecting;
    return *(const int *)((const char *)collector_of(interpreter) + offset);
#else
    return collector_of(interpreter)->collecting;
#endif
}

#endif
