/* Whether a thread is in CPython's cycle collector. */
#include "cpython/cpython.h"

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#include <internal/pycore_interp.h>
#pragma GCC diagnostic pop

static bool is_layout_known;

/* The interpreter's structure may change between bug-fix releases, so see that ours fits. */
void jp_collector_locate(void) {
    const volatile int *enabled = &PyInterpreterState_Get()->gc.enabled;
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
    return is_layout_known && holds_gil && state->interp->gc.collecting;
}
