/* From 3.12, CPython warns of a fork in a process with threads; ours must not be the cause.
 * This is C because a fork hook's exceptions are dropped, and in Python code any signal handler
 * may raise one, as Ctrl-C does. */
#include "runtimes/cpython/cpython.h"

#include "live/control.h"
#include "runtimes/cpython/module.h"

static bool is_text(PyObject *object, const char *text) {
    return PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, text) == 0;
}

static bool covers_module(PyObject *modules, PyObject *module) {
    if (modules == Py_None)
        return true;
    if (PyUnicode_Check(modules))
        return PyUnicode_Compare(modules, module) == 0;
    PyObject *match = PyObject_CallMethod(modules, "match", "O", module);
    bool covers = match != Py_None;
    Py_XDECREF(match);
    return covers;
}

static bool filters_show(PyObject *filters, PyObject *module) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(filters) && !PyErr_Occurred(); i++) {
        PyObject *action, *message, *category, *modules;
        int line;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(filters, i), "OOO!Oi", &action, &message,
                              &PyType_Type, &category, &modules, &line))
            break;
        bool ignores = is_text(action, "ignore"), is_general = message == Py_None && !line;
        if (PyType_IsSubtype((PyTypeObject *)PyExc_DeprecationWarning, (PyTypeObject *)category) &&
            (is_general || !ignores) && covers_module(modules, module))
            return !ignores;
    }
    return true;
}

/* From 3.14 a context may have its own, as in any `catch_warnings` of a free-threaded build. */
static PyObject *filters_in_force(PyObject *warnings) {
    /* Not as attributes: making the message for a missing one runs signal handlers. */
    PyObject *names = PyModule_Check(warnings) ? PyModule_GetDict(warnings) : NULL;
    if (!names)
        return NULL;
    PyObject *variable = PyDict_GetItemString(names, "_warnings_context"), *context = NULL;
    if (variable && PyContextVar_Get(variable, NULL, &context) < 0)
        PyErr_Clear();
    PyObject *filters = context ? PyObject_GetAttrString(context, "_filters")
                                : Py_XNewRef(PyDict_GetItemString(names, "filters"));
    Py_XDECREF(context);
    return filters;
}

/* By default only __main__ shows them. So multiprocessing is spared the millisecond that suspending
 * costs. */
static bool caller_shows_deprecations(void) {
    PyObject *globals = PyEval_GetGlobals();
    PyObject *module = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
    if (!module || !PyUnicode_Check(module))
        return true;
    PyObject *warnings = PyDict_GetItemString(PyImport_GetModuleDict(), "warnings");
    if (!warnings)
        return is_text(module, "__main__");
    PyObject *filters = filters_in_force(warnings);
    bool shows = !filters || !PyList_Check(filters) || filters_show(filters, module);
    Py_XDECREF(filters);
    PyErr_Clear();
    return shows;
}

void jp_cpython_before_fork(void) {
    PyGILState_STATE gil = PyGILState_Ensure();
    bool must_suspend = jp_thread_state_is_only(PyThreadState_Get()) && caller_shows_deprecations();
    PyGILState_Release(gil);
    if (must_suspend)
        jp_background_suspend();
}

/* Some releases of CPython, 3.13.0 and 3.14.0 among them, count the threads for their warning only
 * after the parent's fork hooks have run. So ours resume in a pending call, which the
 * interpreter makes as soon as `os.fork` has returned. */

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
