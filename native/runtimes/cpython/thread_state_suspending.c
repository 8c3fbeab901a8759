/* Finding the state of a thread that another one has suspended, where CPython keeps it. */
#include "runtimes/cpython/cpython.h"

#include "sampling/thread_suspending.h"

static jp_local place;
static bool is_located;

/* With the GIL released, no other thread-local holds the state. */
void jp_thread_state_locate(void) {
    is_located = jp_local_find(PyGILState_GetThisThreadState(),
                               (uintptr_t)PyGILState_GetThisThreadState, &place);
}

PyThreadState *jp_thread_state_find(uintptr_t ip) {
    (void)ip;
    return is_located ? (PyThreadState *)jp_suspended_read_local(place) : NULL;
}
