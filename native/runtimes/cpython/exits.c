/* Redirects os._exit, os.execv, os.execve and os.kill. Wrappers in Python would show in tracebacks
 * and reprs, and would miss a name that was bound before the recording began. */
#include "runtimes/cpython/cpython.h"

#include <signal.h>

#ifdef JP_ON_WINDOWS
#include <windows.h>
#endif

#include "live/control.h"
#include "recorder/recorder.h"
#include "runtimes/cpython/module.h"

typedef PyObject *(*positional_function)(PyObject *, PyObject *const *, Py_ssize_t);
typedef PyObject *(*keyword_function)(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);

typedef struct {
    PyCFunctionObject *function; /* NULL unless it is redirected */
    PyMethodDef *original, ours; /* both stay valid, for calls that are under way */
} redirection;

/* Changed only between JP_BEGIN_EXCLUSIVE and JP_END_EXCLUSIVE. */
static redirection exit_call, execv_call, execve_call, kill_call, terminate_call;
static PyObject *finish;             /* what to call before the process leaves, or NULL */
static bool finishes_beside_threads; /* whether to call it while other threads run */
static PyObject *terminated;         /* a set of the processes that the program has terminated */

static void redirect(redirection *call, uintptr_t address, int flags, void (*ours)(void)) {
    PyCFunctionObject *function = (PyCFunctionObject *)address;
    if (call->function || !PyCFunction_CheckExact((PyObject *)function) ||
        function->m_ml->ml_flags != flags)
        return;
    PyMethodDef definition = *function->m_ml;
    definition.ml_meth = (PyCFunction)ours;
    *call = (redirection){function, function->m_ml, definition};
    function->m_ml = &call->ours;
}

static void restore(redirection *call) {
    if (call->function)
        call->function->m_ml = call->original;
    call->function = NULL;
}

static PyObject *call_original(const redirection *call, PyObject *module, PyObject *const *values,
                               Py_ssize_t count, PyObject *names) {
    void (*original)(void) = (void (*)(void))call->original->ml_meth;
    if (call->original->ml_flags & METH_KEYWORDS)
        return ((keyword_function)original)(module, values, count, names);
    return ((positional_function)original)(module, values, count);
}

/* No exception may keep the process from leaving, but Ctrl-C must not be lost if it stays. */
static PyObject *without_exception(PyObject *result) {
    if (!result && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    PyErr_Clear();
    return result;
}

static PyObject *share_finish(void) {
    PyObject *shared;
    JP_BEGIN_EXCLUSIVE;
    shared = Py_XNewRef(finish);
    JP_END_EXCLUSIVE;
    return shared;
}

static PyObject *leave(const redirection *call, bool is_clean, PyObject *module,
                       PyObject *const *values, Py_ssize_t count, PyObject *names) {
    PyThreadState *own = PyThreadState_Get();
    bool may_finish = finishes_beside_threads || jp_thread_state_is_only(own);
    if (!may_finish && !is_clean) /* a watchdog's exit must not wait for what it has found stuck */
        return call_original(call, module, values, count, names);

    PyEval_SaveThread();
    jp_recorder_add_info("exited", call != &exit_call ? "exec" : is_clean ? "1" : "");
    jp_background_suspend(); /* which writes out all that it has */
    PyEval_RestoreThread(own);
    PyObject *before = may_finish ? share_finish() : NULL;
    PyObject *undo = before ? PyObject_Vectorcall(before, values, (size_t)count, names) : NULL;
    without_exception(undo);

    PyObject *result = call_original(call, module, values, count, names);

    PyObject *kind, *error, *traceback;
    PyErr_Fetch(&kind, &error, &traceback);
    PyEval_SaveThread();
    jp_recorder_add_info("exited", ""); /* an empty value withdraws it */
    jp_background_resume();
    PyEval_RestoreThread(own);
    if (undo && undo != Py_None)
        Py_XDECREF(without_exception(PyObject_CallNoArgs(undo)));
    Py_XDECREF(undo);
    Py_XDECREF(before);
    PyErr_Restore(kind, error, traceback);
    return result;
}

static bool is_number(PyObject *object, long number) {
    int has_overflowed;
    return PyLong_Check(object) && PyLong_AsLongAndOverflow(object, &has_overflowed) == number;
}

static PyObject *our_exit(PyObject *module, PyObject *const *values, Py_ssize_t count,
                          PyObject *names) {
    bool has_status = count || (names && PyTuple_GET_SIZE(names));
    return leave(&exit_call, has_status && is_number(values[0], 0), module, values, count, names);
}

static PyObject *our_execv(PyObject *module, PyObject *const *values, Py_ssize_t count) {
    return leave(&execv_call, true, module, values, count, NULL);
}

static PyObject *our_execve(PyObject *module, PyObject *const *values, Py_ssize_t count,
                            PyObject *names) {
    return leave(&execve_call, true, module, values, count, names);
}

static PyObject *our_kill(PyObject *module, PyObject *const *values, Py_ssize_t count) {
    PyObject *result = call_original(&kill_call, module, values, count, NULL);
    if (result && PyLong_CheckExact(values[0]) && is_number(values[1], SIGTERM) &&
        PySet_Add(terminated, values[0]) < 0)
        PyErr_Clear();
    return result;
}

/* Windows ends a process by its handle. */
static PyObject *our_terminate(PyObject *module, PyObject *const *values, Py_ssize_t count) {
    PyObject *result = call_original(&terminate_call, module, values, count, NULL);
#ifdef JP_ON_WINDOWS
    PyObject *pid =
        result ? PyLong_FromUnsignedLong(GetProcessId(PyLong_AsVoidPtr(values[0]))) : NULL;
    if (result && (!pid || PySet_Add(terminated, pid) < 0))
        PyErr_Clear();
    Py_XDECREF(pid);
#endif
    return result;
}

void jp_exits_watch(uintptr_t os_exit, uintptr_t os_execv, uintptr_t os_execve, uintptr_t before,
                    bool waits_for_threads) {
    JP_BEGIN_EXCLUSIVE;
    Py_XSETREF(finish, Py_NewRef((PyObject *)before));
    finishes_beside_threads = waits_for_threads;
    redirect(&exit_call, os_exit, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))our_exit);
    redirect(&execv_call, os_execv, METH_FASTCALL, (void (*)(void))our_execv);
    redirect(&execve_call, os_execve, METH_FASTCALL | METH_KEYWORDS, (void (*)(void))our_execve);
    JP_END_EXCLUSIVE;
}

void jp_exits_unwatch(void) {
    JP_BEGIN_EXCLUSIVE;
    restore(&exit_call);
    restore(&execv_call);
    restore(&execve_call);
    Py_CLEAR(finish);
    JP_END_EXCLUSIVE;
}

void jp_kills_watch(uintptr_t os_kill, uintptr_t terminate_process, uintptr_t set) {
    JP_BEGIN_EXCLUSIVE;
    if (set) {
        terminated = terminated ? terminated : Py_NewRef((PyObject *)set);
        redirect(&kill_call, os_kill, METH_FASTCALL, (void (*)(void))our_kill);
        redirect(&terminate_call, terminate_process, METH_FASTCALL, (void (*)(void))our_terminate);
    } else {
        restore(&kill_call);
        restore(&terminate_call);
    }
    JP_END_EXCLUSIVE;
}
