/* The type `Column`: a value for each node, which is worked out when it is first asked for. */
#include "trees/trees.h"

/* What an edit adds its frames below. model/call_tree.py has the same numbers. */
enum base { CALLER, CALLERS_CALLER, START, ANCHOR, BASE_COUNT };

/* The cells of an edit. */
enum { NEXT_STATE, BASE, FRAME_COUNT, FRAMES };

typedef struct column {
    PyObject base;
    jp_nodes *source;
    uint32_t (*find)(struct column *, uint32_t node); /* a node, or NULL if `given` is a table */
    PyObject *given;
    jp_sparse found; /* by node, one more than its result */

    jp_sparse passes; /* a search's, for jp_ask_once */

    /* A transducer's. */
    jp_nodes *into;
    uint32_t start;
    struct column *anchors; /* or NULL */
    PyObject *spend;        /* or NULL */
    jp_sparse states;       /* by node */
    jp_pairs transitions;   /* from a state and a number to one more than an index in `edits` */
    jp_vector edits;
} column;

static uint32_t find_parent(column *self, uint32_t node) {
    return self->source->parents.cells[node];
}

/* It tests no frame above the one that it finds. */
static uint32_t find_innermost(column *self, uint32_t leaf) {
    uint32_t last = leaf, stored;
    while (!(stored = jp_sparse_get(&self->found, last))) {
        uint32_t number = self->source->numbers.cells[last];
        uint32_t passes = last ? jp_ask_once(self->given, &self->passes, number) : true;
        if (passes == JP_FAILED)
            return JP_FAILED;
        if (passes) {
            stored = last + 1;
            break;
        }
        last = find_parent(self, last);
    }
    for (uint32_t node = leaf; node != last; node = find_parent(self, node))
        if (!jp_sparse_set(&self->found, node, stored))
            return JP_FAILED;
    return stored - 1;
}

static bool push_number(jp_vector *cells, PyObject *given, size_t end) {
    uint32_t number = jp_number_below(given, end);
    return number != JP_FAILED && jp_vector_push(cells, number);
}

/* Asks Python, and returns the edit's index. */
static uint32_t add_edit(column *self, uint32_t state, uint32_t number) {
    PyObject *result = PyObject_CallFunction(self->given, "II", state, number);
    PyObject *next_state, *base, *frames;
    uint32_t index = (uint32_t)self->edits.size;
    bool is_added = result &&
                    PyArg_Parse(result, "(OOO!)", &next_state, &base, &PyTuple_Type, &frames) &&
                    push_number(&self->edits, next_state, JP_FAILED) &&
                    push_number(&self->edits, base, BASE_COUNT) &&
                    jp_vector_push(&self->edits, (uint32_t)PyTuple_GET_SIZE(frames));
    for (Py_ssize_t i = 0; is_added && i < PyTuple_GET_SIZE(frames); i++)
        is_added = push_number(&self->edits, PyTuple_GET_ITEM(frames, i), JP_FAILED);
    /* Another thread may have asked meanwhile. */
    if (is_added && !jp_pairs_get(&self->transitions, state, number))
        is_added = jp_pairs_add(&self->transitions, state, number, index + 1);
    Py_XDECREF(result);
    return is_added ? index : JP_FAILED;
}

static uint32_t base_of(column *self, enum base base, uint32_t caller, uint32_t node) {
    if (base == ANCHOR)
        return self->anchors ? self->anchors->find(self->anchors, node) : node;
    return base == CALLER  ? caller
           : base == START ? self->start
                           : self->into->parents.cells[caller];
}

/* What `node` becomes by an edit, given what its parent has become. */
static uint32_t apply(column *self, uint32_t index, uint32_t caller, uint32_t node) {
    uint32_t count = self->edits.cells[index + FRAME_COUNT];
    if (count > 1 && self->spend) {
        PyObject *result = PyObject_CallFunction(self->spend, "I", count);
        if (!result)
            return JP_FAILED;
        Py_DECREF(result);
    }
    enum base base = (enum base)self->edits.cells[index + BASE];
    if (base == ANCHOR && self->into != self->source) {
        PyErr_SetString(PyExc_ValueError, "an anchor is a node of the tree that is read");
        return JP_FAILED;
    }
    uint32_t result = base_of(self, base, caller, node);
    const uint32_t *frames = &self->edits.cells[index + FRAMES];
    if (self->into == self->source && count == 1 && result == find_parent(self, node) &&
        frames[0] == self->source->numbers.cells[node])
        return node;
    for (uint32_t i = 0; i < count && result != JP_FAILED; i++)
        result = jp_nodes_child(self->into, result, frames[i]);
    return result;
}

/* Goes down `pending`, whose last node is the outermost, from that one's parent. */
static uint32_t transduce_down(column *self, const jp_vector *pending, uint32_t parent) {
    uint32_t result = jp_sparse_get(&self->found, parent) - 1;
    uint32_t state = jp_sparse_get(&self->states, parent);
    for (size_t left = pending->size; left; left--) {
        uint32_t node = pending->cells[left - 1], number = self->source->numbers.cells[node];
        uint32_t stored = jp_pairs_get(&self->transitions, state, number);
        uint32_t index = stored ? stored - 1 : add_edit(self, state, number);
        if (index == JP_FAILED || (result = apply(self, index, result, node)) == JP_FAILED)
            return JP_FAILED;
        state = self->edits.cells[index + NEXT_STATE];
        if (!jp_sparse_set(&self->states, node, state) ||
            !jp_sparse_set(&self->found, node, result + 1))
            return JP_FAILED;
    }
    return result;
}

static uint32_t find_transduced(column *self, uint32_t node) {
    jp_vector pending = {0};
    bool has_room = true;
    for (; has_room && !jp_sparse_get(&self->found, node); node = find_parent(self, node))
        has_room = jp_vector_push(&pending, node);
    uint32_t result = has_room ? transduce_down(self, &pending, node) : JP_FAILED;
    jp_vector_free(&pending);
    return result;
}

static PyObject *item(column *self, Py_ssize_t node) {
    if (node < 0 || (size_t)node >= self->source->parents.size)
        return PyErr_Format(PyExc_IndexError, "the tree has no node %zd", node);
    if (!self->find)
        return jp_table_item(self->given, self->source->numbers.cells[node]);
    uint32_t result = self->find(self, (uint32_t)node);
    return result == JP_FAILED ? NULL : PyLong_FromUnsignedLong(result);
}

static PyObject *state_of(column *self, PyObject *given) {
    uint32_t node = jp_number_below(given, self->source->parents.size);
    if (node == JP_FAILED || (self->find && self->find(self, node) == JP_FAILED))
        return NULL;
    return PyLong_FromUnsignedLong(jp_sparse_get(&self->states, node));
}

/* Making them */

static column *new_column(jp_nodes *source, uint32_t (*find)(column *, uint32_t), PyObject *given) {
    column *self = (column *)jp_column_type->tp_alloc(jp_column_type, 0);
    if (self) {
        self->source = (jp_nodes *)Py_NewRef(source);
        self->find = find;
        self->given = Py_NewRef(given);
    }
    return self;
}

PyObject *jp_nodes_parents(jp_nodes *nodes, PyObject *no_arguments) {
    return (PyObject *)new_column(nodes, find_parent, no_arguments);
}

PyObject *jp_nodes_mapped(jp_nodes *nodes, PyObject *arguments) {
    PyObject *table;
    bool is_parsed = PyArg_ParseTuple(arguments, "O", &table);
    return is_parsed ? (PyObject *)new_column(nodes, NULL, table) : NULL;
}

PyObject *jp_nodes_innermost(jp_nodes *nodes, PyObject *arguments) {
    PyObject *test;
    bool is_parsed = PyArg_ParseTuple(arguments, "O", &test);
    return is_parsed ? (PyObject *)new_column(nodes, find_innermost, test) : NULL;
}

static bool gives_nodes_of(PyObject *given, const jp_nodes *nodes) {
    const column *other = (column *)given;
    return Py_IS_TYPE(given, jp_column_type) && other->source == nodes && other->find &&
           (!other->into || other->into == nodes);
}

PyObject *jp_nodes_transduce(jp_nodes *nodes, PyObject *arguments) {
    jp_nodes *into;
    PyObject *step, *given_start, *anchors = Py_None, *spend = Py_None;
    if (!PyArg_ParseTuple(arguments, "OO!O|OO", &step, jp_nodes_type, &into, &given_start, &anchors,
                          &spend))
        return NULL;
    if (anchors != Py_None && !gives_nodes_of(anchors, nodes))
        return PyErr_Format(PyExc_ValueError, "anchors are nodes of the tree that is read");
    uint32_t start = jp_number_below(given_start, into->parents.size);
    column *self = start == JP_FAILED ? NULL : new_column(nodes, find_transduced, step);
    if (!self)
        return NULL;
    self->into = (jp_nodes *)Py_NewRef(into);
    self->start = start;
    self->anchors = anchors == Py_None ? NULL : (column *)Py_NewRef(anchors);
    self->spend = spend == Py_None ? NULL : Py_NewRef(spend);
    if (!jp_sparse_set(&self->found, JP_ROOT, start + 1))
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* The type */

static PyObject *locked_item(column *self, Py_ssize_t node) {
    JP_RETURN_LOCKED(item(self, node));
}

static PyObject *locked_subscript(column *self, PyObject *given) {
    Py_ssize_t node = PyLong_AsSsize_t(given);
    return node == -1 && PyErr_Occurred() ? NULL : locked_item(self, node);
}

static PyObject *locked_state(PyObject *self, PyObject *node) {
    JP_RETURN_LOCKED(state_of((column *)self, node));
}

static Py_ssize_t length(column *self) {
    return (Py_ssize_t)self->source->parents.size;
}

/* A column never changes what it refers to, so it is others that break a cycle. */
static int traverse(column *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->given);
    Py_VISIT(self->anchors);
    Py_VISIT(self->spend);
    return 0;
}

static void destroy(column *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->source);
    Py_XDECREF(self->given);
    Py_XDECREF(self->into);
    Py_XDECREF(self->anchors);
    Py_XDECREF(self->spend);
    jp_sparse_free(&self->found);
    jp_sparse_free(&self->passes);
    jp_sparse_free(&self->states);
    jp_pairs_free(&self->transitions);
    jp_vector_free(&self->edits);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {{"state", locked_state, METH_O, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, (void *)destroy},
    {Py_tp_traverse, (void *)traverse},
    {Py_sq_length, (void *)length},
    {Py_sq_item, (void *)locked_item},
    {Py_mp_subscript, (void *)locked_subscript},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec jp_column_spec = {
    "jitprof._trees.Column", sizeof(column), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
