/* Where the GIL lies and who has it, so that a wait for it can be told from any other. */
#include "runtimes/cpython/layout.h"

/* It is part of the main interpreter or of the runtime, and so is never freed. */
static const struct _gil_runtime_state *gil;

/* Fields are copied, since their types differ by version. */
static uintptr_t last_holder_of(const struct _gil_runtime_state *lock) {
    uintptr_t holder;
    memcpy(&holder, &lock->last_holder, sizeof holder);
    return holder;
}

void jp_gil_locate(void) {
    const struct _gil_runtime_state *found = gil_of(PyInterpreterState_Main());
#ifdef Py_GIL_DISABLED
    /* Nobody holds it now, but any import may turn it on. */
    bool fits = PyInterpreterState_Main()->ceval.gil == found;
#else
    bool fits = last_holder_of(found) == (uintptr_t)PyThreadState_Get();
#endif
    gil = fits ? found : NULL;
}

bool jp_gil_holds(uintptr_t address) {
    return gil && address - (uintptr_t)gil < sizeof *gil;
}

jp_lock_state jp_gil_state(void) {
    if (!gil)
        return (jp_lock_state){0};
    int locked;
    memcpy(&locked, &gil->locked, sizeof locked);
    return (jp_lock_state){last_holder_of(gil), locked > 0};
}
