#include "trees/trees.h"

PyTypeObject *jp_nodes_type, *jp_column_type;

uint32_t jp_number_below(PyObject *number, size_t end) {
    Py_ssize_t value = PyLong_AsSsize_t(number);
    if (value >= 0 && (size_t)value < end)
        return (uint32_t)value;
    if (!PyErr_Occurred())
        PyErr_Format(PyExc_IndexError, "%zd is not from 0 to below %zu", value, end);
    return JP_FAILED;
}

uint32_t jp_ask_once(PyObject *function, jp_sparse *known, uint32_t number) {
    uint32_t stored = jp_sparse_get(known, number); /* one more than the answer */
    if (stored)
        return stored - 1;
    PyObject *result = PyObject_CallFunction(function, "I", number);
    uint32_t answer = result ? jp_number_below(result, JP_FAILED) : JP_FAILED;
    Py_XDECREF(result);
    return answer != JP_FAILED && jp_sparse_set(known, number, answer + 1) ? answer : JP_FAILED;
}

PyObject *jp_table_item(PyObject *table, uint32_t number) {
    if (PyList_CheckExact(table))
        return PySequence_GetItem(table, number);
    PyObject *key = PyLong_FromUnsignedLong(number);
    PyObject *item = key ? PyObject_GetItem(table, key) : NULL;
    Py_XDECREF(key);
    return item;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyModule_AddType(module, *type) == 0;
}

PyMODINIT_FUNC PyInit__trees(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "jitprof._trees",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (!module || !add_type(module, &jp_nodes_spec, &jp_nodes_type) ||
        !add_type(module, &jp_column_spec, &jp_column_type)) {
        Py_XDECREF(module);
        return NULL;
    }
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
