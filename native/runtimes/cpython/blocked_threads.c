/* Finding another thread's state, in a list that may change while it is read. */
#include "runtimes/cpython/cpython.h"

enum { MOST_THREADS = 1 << 14 };

static const PyThreadState *view_state(const PyThreadState *state, jp_page_copies *mirror) {
    bool is_aligned = (uintptr_t)state % sizeof state == 0;
    return state && is_aligned ? jp_page_copies_view(mirror, (uintptr_t)state, sizeof *state)
                               : NULL;
}

/* A state that has been freed keeps its thread's id, but its neighbour no longer leads to it. */
static bool is_listed(const PyThreadState *state, const PyThreadState *view,
                      jp_page_copies *mirror) {
    const PyThreadState *before = view_state(view->prev, mirror);
    return (before ? before->next : PyInterpreterState_ThreadHead(PyInterpreterState_Main())) ==
           state;
}

/* Up to 3.11 a new thread's state has its parent's id until it runs, and then it has no frame. */
static bool is_in_use_by(uint32_t thread, const PyThreadState *view) {
    return view->native_thread_id == thread && view->datastack_chunk;
}

static bool is_of(uint32_t thread, const PyThreadState *state, jp_page_copies *mirror) {
    const PyThreadState *view = view_state(state, mirror);
    return view && is_in_use_by(thread, view) && is_listed(state, view, mirror);
}

static const PyThreadState *search(uint32_t thread, jp_page_copies *mirror) {
    const PyThreadState *view;
    const PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Main());
    for (int count = 0; count < MOST_THREADS && (view = view_state(state, mirror)); count++) {
        if (is_in_use_by(thread, view))
            return state;
        state = view->next;
    }
    return NULL;
}

/* Threads are asked for oldest first, and listed newest first. So the state before the last one
 * found spares most searches, which would take quadratic time. */
const PyThreadState *jp_thread_state_of_blocked(uint32_t thread, const PyThreadState *likely,
                                                jp_page_copies *mirror) {
    static const PyThreadState *following;
    if (is_of(thread, likely, mirror))
        return likely;
    const PyThreadState *state =
        is_of(thread, following, mirror) ? following : search(thread, mirror);
    const PyThreadState *view = view_state(state, mirror);
    following = view ? view->prev : following;
    return state;
}
