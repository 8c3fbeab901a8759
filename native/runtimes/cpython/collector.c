/* Whether a thread is in CPython's cycle collector. */
#include "runtimes/cpython/layout.h"

static bool is_layout_known;

#ifdef Py_GIL_DISABLED

/* No offset is published for `stoptheworld` or the statistics, so the fields around them must lie
 * where they did in our headers. */
void jp_collector_locate(void) {
    const PyInterpreterState *first = PyInterpreterState_Main();
    is_layout_known =
        gil_of(first) == &first->_gil && collector_of(first) == &first->gc &&
        _PyRuntime.debug_offsets.gc.collecting == offsetof(struct _gc_runtime_state, collecting);
}

/* Differs from thread to thread, and from one collection to the next. */
static uintptr_t mark_of(const PyThreadState *state) {
    uintptr_t finished = 0;
    for (int generation = 0; generation < NUM_GENERATIONS; generation++)
        finished += (uintptr_t)state->interp->gc.generation_stats[generation].collections;
    return (uintptr_t)state ^ finished << 48;
}

/* Only while the world is stopped does CPython say which thread collects. It frees the garbage with
 * the others running again, so what was seen before is remembered. */
bool jp_collector_is_running(const PyThreadState *state) {
    static _Atomic uintptr_t collector; /* orders nothing */
    if (!is_layout_known || !is_collecting(state->interp))
        return false;
    if (state->interp->stoptheworld.requester != state)
        return atomic_load_explicit(&collector, memory_order_relaxed) == mark_of(state);
    atomic_store_explicit(&collector, mark_of(state), memory_order_relaxed);
    return true;
}

#else

void jp_collector_locate(void) {
    const volatile int *enabled = &collector_of(PyInterpreterState_Get())->enabled;
    int was_enabled = PyGC_Disable();
    bool follows = *enabled == 0;
    PyGC_Enable();
    is_layout_known = follows && *enabled == 1;
    if (!was_enabled)
        PyGC_Disable();
}

bool jp_collector_is_running(const PyThreadState *state) {
#if PY_VERSION_HEX >= 0x030C0000
    bool holds_gil = state->_status.active;
#else
    bool holds_gil = state == _PyThreadState_UncheckedGet();
#endif
    return is_layout_known && holds_gil && is_collecting(state->interp);
}

#endif
