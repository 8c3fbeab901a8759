/* The type `Nodes`: adding to a tree, and reading it back. */
#include "trees/trees.h"

static uint32_t append(jp_nodes *nodes, uint32_t parent, uint32_t number) {
    if (!jp_vector_push(&nodes->numbers, number))
        return JP_FAILED;
    if (jp_vector_push(&nodes->parents, parent))
        return (uint32_t)nodes->parents.size - 1;
    nodes->numbers.size--;
    return JP_FAILED;
}

uint32_t jp_nodes_child(jp_nodes *nodes, uint32_t parent, uint32_t number) {
    uint32_t first = jp_sparse_get(&nodes->first_children, parent), node = first;
    if (first && nodes->numbers.cells[first] != number)
        node = jp_pairs_get(&nodes->other_children, parent, number);
    if (node || (node = append(nodes, parent, number)) == JP_FAILED)
        return node;
    bool is_linked = first ? jp_pairs_add(&nodes->other_children, parent, number, node)
                           : jp_sparse_set(&nodes->first_children, parent, node);
    return is_linked ? node : JP_FAILED;
}

static PyObject *child(jp_nodes *nodes, PyObject *arguments) {
    PyObject *given_parent, *given_number;
    if (!PyArg_UnpackTuple(arguments, "child", 2, 2, &given_parent, &given_number))
        return NULL;
    uint32_t parent = jp_number_below(given_parent, nodes->parents.size);
    if (parent == JP_FAILED)
        return NULL;
    uint32_t number = (uint32_t)PyLong_AsUnsignedLongMask(given_number);
    uint32_t node = PyErr_Occurred() ? JP_FAILED : jp_nodes_child(nodes, parent, number);
    return node == JP_FAILED ? NULL : PyLong_FromUnsignedLong(node);
}

typedef struct {
    uint32_t parent, offset, code_low, code_high;
} recorded_row;

static uint32_t append_recorded(jp_nodes *nodes, jp_nodes *addresses, recorded_row row) {
    if (row.parent >= nodes->parents.size) /* so damage cannot make a loop */
        return append(nodes, JP_ROOT, JP_ROOT);
    uint32_t words[] = {row.code_high, row.code_low, row.offset}, address = JP_ROOT;
    for (size_t i = 0; i < JP_COUNT(words) && address != JP_FAILED; i++)
        address = jp_nodes_child(addresses, address, words[i]);
    return address == JP_FAILED ? JP_FAILED : append(nodes, row.parent, address);
}

static PyObject *add_recorded(jp_nodes *nodes, PyObject *arguments) {
    Py_buffer rows;
    jp_nodes *addresses;
    if (!PyArg_ParseTuple(arguments, "y*O!", &rows, jp_nodes_type, &addresses))
        return NULL;
    recorded_row row;
    uint32_t node = JP_ROOT;
    for (size_t at = 0; at + sizeof row <= (size_t)rows.len && node != JP_FAILED;
         at += sizeof row) {
        memcpy(&row, (const char *)rows.buf + at, sizeof row);
        node = append_recorded(nodes, addresses, row);
    }
    PyBuffer_Release(&rows);
    return node == JP_FAILED ? NULL : Py_NewRef(Py_None);
}

static PyObject *set_number(jp_nodes *nodes, PyObject *arguments) {
    PyObject *given;
    unsigned number;
    if (!PyArg_ParseTuple(arguments, "OI", &given, &number))
        return NULL;
    uint32_t node = jp_number_below(given, nodes->parents.size);
    if (node == JP_FAILED)
        return NULL;
    nodes->numbers.cells[node] = number;
    return Py_NewRef(Py_None);
}

static PyObject *path(jp_nodes *nodes, PyObject *arguments) {
    PyObject *given, *table;
    if (!PyArg_UnpackTuple(arguments, "path", 2, 2, &given, &table))
        return NULL;
    uint32_t leaf = jp_number_below(given, nodes->parents.size);
    if (leaf == JP_FAILED)
        return NULL;
    Py_ssize_t depth = 0;
    for (uint32_t node = leaf; node; node = nodes->parents.cells[node])
        depth++;
    PyObject *items = PyTuple_New(depth);
    for (uint32_t node = leaf; items && node; node = nodes->parents.cells[node]) {
        uint32_t number = nodes->numbers.cells[node];
        PyObject *item =
            table == Py_None ? PyLong_FromUnsignedLong(number) : jp_table_item(table, number);
        if (item)
            PyTuple_SET_ITEM(items, --depth, item);
        else
            Py_CLEAR(items);
    }
    return items;
}

static PyObject *depth(jp_nodes *nodes, PyObject *no_arguments) {
    (void)no_arguments;
    uint32_t *depths = PyMem_Calloc(nodes->parents.size, sizeof *depths), greatest = 0;
    if (!depths)
        return PyErr_NoMemory();
    for (size_t node = 1; node < nodes->parents.size; node++) {
        depths[node] = depths[nodes->parents.cells[node]] + 1;
        greatest = depths[node] > greatest ? depths[node] : greatest;
    }
    PyMem_Free(depths);
    return PyLong_FromUnsignedLong(greatest);
}

static PyObject *columns(jp_nodes *nodes, PyObject *no_arguments) {
    (void)no_arguments;
    PyObject *parents = jp_vector_bytes(&nodes->parents);
    return Py_BuildValue("NN", parents, parents ? jp_vector_bytes(&nodes->numbers) : NULL);
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)arguments, (void)keywords;
    PyObject *nodes = type->tp_alloc(type, 0);
    if (nodes && append((jp_nodes *)nodes, JP_ROOT, 0) == JP_FAILED)
        Py_CLEAR(nodes);
    return nodes;
}

static void destroy(jp_nodes *nodes) {
    PyTypeObject *type = Py_TYPE(nodes);
    jp_vector_free(&nodes->parents);
    jp_vector_free(&nodes->numbers);
    jp_sparse_free(&nodes->first_children);
    jp_pairs_free(&nodes->other_children);
    type->tp_free(nodes);
    Py_DECREF(type);
}

static Py_ssize_t length(jp_nodes *nodes) {
    return (Py_ssize_t)nodes->parents.size;
}

#define METHODS(X)                                                                                 \
    X(child, child)                                                                                \
    X(add_recorded, add_recorded)                                                                  \
    X(set_number, set_number)                                                                      \
    X(path, path)                                                                                  \
    X(depth, depth)                                                                                \
    X(columns, columns)                                                                            \
    X(parents, jp_nodes_parents)                                                                   \
    X(mapped, jp_nodes_mapped)                                                                     \
    X(innermost, jp_nodes_innermost)                                                               \
    X(transduce, jp_nodes_transduce)                                                               \
    X(depth_first, jp_nodes_depth_first)                                                           \
    X(path_sums, jp_nodes_path_sums)                                                               \
    X(subtree_totals, jp_nodes_subtree_totals)                                                     \
    X(totals, jp_nodes_totals)

#define DEFINE_LOCKED(name, function)                                                              \
    static PyObject *locked_##name(PyObject *nodes, PyObject *arguments) {                         \
        JP_RETURN_LOCKED(function((jp_nodes *)nodes, arguments));                                  \
    }
#define LIST_LOCKED(name, function) {#name, locked_##name, METH_VARARGS, NULL},

METHODS(DEFINE_LOCKED)

static PyMethodDef methods[] = {METHODS(LIST_LOCKED){0}};

static PyType_Slot slots[] = {
    {Py_tp_new, (void *)create},
    {Py_tp_dealloc, (void *)destroy},
    {Py_sq_length, (void *)length},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec jp_nodes_spec = {"jitprof._trees.Nodes", sizeof(jp_nodes), 0, Py_TPFLAGS_DEFAULT,
                             slots};
