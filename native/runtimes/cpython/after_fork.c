/* Some releases of CPython, 3.13.0 and 3.14.0 among them, count the threads for their warning only
 * after the parent's fork hooks have run. So ours come back in a pending call, which the
 * interpreter makes as soon as `os.fork` has returned. */
#include "runtimes/cpython/cpython.h"

#include "runtimes/cpython/module.h"

typedef struct {
    PyObject *function;
    PyFrameObject *forker; /* owned */
    int instruction;       /* its call of `os.fork` */
} deferred_call;

static void call(PyObject *function) {
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
}

/* Pending calls are also made inside later hooks that are written in Python. */
static bool is_in_later_hook(const deferred_call *deferred) {
    PyFrameObject *frame = PyEval_GetFrame();
    if (frame == deferred->forker || PyFrame_GetLasti(deferred->forker) != deferred->instruction)
        return false;
    while (frame && frame != deferred->forker) {
        frame = PyFrame_GetBack(frame);
        Py_XDECREF(frame); /* it is running, so the thread keeps it */
    }
    return frame != NULL;
}

static int call_unless_early(void *context) {
    deferred_call *deferred = context;
    if (is_in_later_hook(deferred) && Py_AddPendingCall(call_unless_early, deferred) == 0)
        return 0;
    call(deferred->function);
    Py_DECREF(deferred->forker);
    free(deferred);
    return 0;
}

static bool defer(PyObject *function) {
    /* Among other threads there is a warning anyway, and only the main one makes pending calls. */
    PyThreadState *own = PyThreadState_Get();
    if (own->interp != PyInterpreterState_Main() || !jp_thread_state_is_only(own))
        return false;
    PyFrameObject *forker = PyEval_GetFrame();
    deferred_call *deferred = forker ? malloc(sizeof *deferred) : NULL;
    if (!deferred)
        return false;
    *deferred = (deferred_call){function, forker, PyFrame_GetLasti(forker)};
    if (Py_AddPendingCall(call_unless_early, deferred) != 0) {
        free(deferred);
        return false;
    }
    Py_INCREF(forker);
    return true;
}

void jp_cpython_call_after_fork(uintptr_t function) {
    PyGILState_STATE gil = PyGILState_Ensure();
    if (!defer((PyObject *)function))
        call((PyObject *)function);
    PyGILState_Release(gil);
}
