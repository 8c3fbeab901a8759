#ifndef JP_CPYTHON_ONLY_THREAD_H
#define JP_CPYTHON_ONLY_THREAD_H

#include "runtimes/cpython/cpython.h"

/* Whether the calling thread, whose state this is, is its interpreter's only one. */
static inline bool jp_thread_state_is_only(PyThreadState *own) {
    return PyInterpreterState_ThreadHead(own->interp) == own && !PyThreadState_Next(own);
}

#endif
