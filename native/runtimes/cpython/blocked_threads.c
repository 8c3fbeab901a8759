/* Finding another thread's state, in a list that may change while it is read. */
#include "runtimes/cpython/cpython.h"

enum { MOST_THREADS = 1 << 14 };

static const PyThreadState *view_state(const PyThreadState *state, jp_page_copies *copies) {
    bool is_aligned = (uintptr_t)state % sizeof state == 0;
    return state && is_aligned ? jp_page_copies_view(copies, (uintptr_t)state, sizeof *state)
                               : NULL;
}

/* A state that has been freed keeps its thread's id, but its neighbour no longer leads to it. */
static bool is_listed(const PyThreadState *state, const PyThreadState *view,
                      jp_page_copies *copies) {
    const PyThreadState *before = view_state(view->prev, copies);
    return (before ? before->next : PyInterpreterState_ThreadHead(PyInterpreterState_Main())) ==
           state;
}

/* Up to 3.11 a new thread's state has its parent's id until it runs, and then it has no frame. */
static bool is_in_use_by(uint32_t thread, const PyThreadState *view) {
    return view->native_thread_id == thread && view->datastack_chunk;
}

static bool is_of(uint32_t thread, const PyThreadState *state, jp_page_copies *copies) {
    const PyThreadState *view = view_state(state, copies);
    return view && is_in_use_by(thread, view) && is_listed(state, view, copies);
}

static const PyThreadState *search(uint32_t thread, jp_page_copies *copies) {
    const PyThreadState *view;
    const PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    for (int count = 0; count < MOST_THREADS && (view = view_state(state, copies)); count++) {
        if (is_in_use_by(thread, view))
            return state;
        state = view->next;
    }
    return NULL;
}

/* Threads are asked for oldest first, and listed newest first. So the state before the last one
 * found spares most searches, which would take quadratic time. */
const PyThreadState *jp_thread_state_of_blocked(uint32_t thread, const PyThreadState *likely,
                                                jp_page_copies *copies) {
    static const PyThreadState *following;
    if (is_of(thread, likely, copies))
        return likely;
    const PyThreadState *state =
        is_of(thread, following, copies) ? following : search(thread, copies);
    const PyThreadState *view = view_state(state, copies);
    following = view ? view->prev : following;
    return state;
}
