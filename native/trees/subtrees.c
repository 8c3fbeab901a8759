/* Orders and sums over the paths of some leaves. Their cost follows those paths, not the tree. */
#include "trees/trees.h"

/* The nodes on those paths, in the order in which the paths list them. A position is an index in
 * `nodes`, where the root is first. */
typedef struct {
    jp_vector nodes;
    jp_vector parents, leaves; /* as positions */
    uint32_t *first_child, *next_sibling;
    double *sums; /* by position */
} subtree;

static bool add_path(subtree *part, const jp_nodes *nodes, jp_sparse *positions, uint32_t leaf) {
    size_t first = part->nodes.size;
    uint32_t node = leaf, position;
    for (; !(position = jp_sparse_get(positions, node)) && node; node = nodes->parents.cells[node])
        if (!jp_vector_push(&part->nodes, node))
            return false;
    uint32_t *cells = part->nodes.cells;
    for (size_t low = first, high = part->nodes.size - 1; low < high; low++, high--) {
        uint32_t inner = cells[low];
        cells[low] = cells[high];
        cells[high] = inner;
    }
    for (uint32_t at = (uint32_t)first; at < part->nodes.size; position = at++)
        if (!jp_vector_push(&part->parents, position) || !jp_sparse_set(positions, cells[at], at))
            return false;
    return jp_vector_push(&part->leaves, position);
}

/* Release it in either case. */
static bool select_paths(subtree *part, const jp_nodes *nodes, PyObject *leaves) {
    jp_sparse positions = {0};
    PyObject *listed = PySequence_Tuple(leaves);
    bool is_done =
        listed && jp_vector_push(&part->nodes, JP_ROOT) && jp_vector_push(&part->parents, 0);
    for (Py_ssize_t i = 0; is_done && i < PyTuple_GET_SIZE(listed); i++) {
        uint32_t leaf = jp_number_below(PyTuple_GET_ITEM(listed, i), nodes->parents.size);
        is_done = leaf != JP_FAILED && add_path(part, nodes, &positions, leaf);
    }
    Py_XDECREF(listed);
    jp_sparse_free(&positions);
    return is_done;
}

static PyObject *release(subtree *part, PyObject *result) {
    jp_vector_free(&part->nodes);
    jp_vector_free(&part->parents);
    jp_vector_free(&part->leaves);
    PyMem_Free(part->first_child);
    PyMem_Free(part->next_sibling);
    PyMem_Free(part->sums);
    return result;
}

static void *zeros(size_t count, size_t size) {
    void *cells = PyMem_Calloc(count, size);
    return cells ? cells : (void *)PyErr_NoMemory();
}

static bool link_children(subtree *part) {
    if (!(part->first_child = zeros(part->nodes.size, sizeof(uint32_t))) ||
        !(part->next_sibling = zeros(part->nodes.size, sizeof(uint32_t))))
        return false;
    for (uint32_t at = (uint32_t)part->nodes.size - 1; at; at--) {
        part->next_sibling[at] = part->first_child[part->parents.cells[at]];
        part->first_child[part->parents.cells[at]] = at;
    }
    return true;
}

static PyObject *bytes_of_doubles(const double *cells, size_t count) {
    return PyBytes_FromStringAndSize((const char *)cells, (Py_ssize_t)(count * sizeof *cells));
}

/* Depth first */

/* A list of each child's key and position. */
static PyObject *keyed_children(const subtree *part, uint32_t parent, PyObject *key) {
    PyObject *pairs = PyList_New(0);
    for (uint32_t at = part->first_child[parent]; pairs && at; at = part->next_sibling[at]) {
        PyObject *pair =
            Py_BuildValue("NI", PyObject_CallFunction(key, "I", part->nodes.cells[at]), at);
        if (!pair || PyList_Append(pairs, pair) < 0)
            Py_CLEAR(pairs);
        Py_XDECREF(pair);
    }
    return pairs;
}

static bool sort_children(subtree *part, uint32_t parent, PyObject *key) {
    uint32_t *link = &part->first_child[parent];
    if (!*link || !part->next_sibling[*link])
        return true;
    PyObject *pairs = keyed_children(part, parent, key);
    bool is_sorted = pairs && PyList_Sort(pairs) == 0;
    for (Py_ssize_t i = 0; is_sorted && i < PyList_GET_SIZE(pairs); i++) {
        *link = (uint32_t)PyLong_AsUnsignedLong(PyTuple_GET_ITEM(PyList_GET_ITEM(pairs, i), 1));
        link = &part->next_sibling[*link];
        *link = 0;
    }
    Py_XDECREF(pairs);
    return is_sorted;
}

/* 0 after the last. */
static uint32_t next_in_depth(const subtree *part, uint32_t at) {
    if (part->first_child[at])
        return part->first_child[at];
    while (at && !part->next_sibling[at])
        at = part->parents.cells[at];
    return part->next_sibling[at];
}

static PyObject *lay_out(subtree *part, const jp_nodes *nodes, PyObject *key) {
    enum { NODES, NUMBERS, PARENTS, COLUMN_COUNT };
    jp_vector columns[COLUMN_COUNT] = {0};
    uint32_t *ranks = zeros(part->nodes.size, sizeof *ranks), at = 0;
    bool is_done = ranks;
    do {
        uint32_t node = part->nodes.cells[at];
        is_done = is_done && sort_children(part, at, key) &&
                  jp_vector_push(&columns[NODES], node) &&
                  jp_vector_push(&columns[NUMBERS], nodes->numbers.cells[node]) &&
                  jp_vector_push(&columns[PARENTS], ranks[part->parents.cells[at]]);
        if (is_done)
            ranks[at] = (uint32_t)columns[NODES].size - 1;
    } while (is_done && (at = next_in_depth(part, at)));
    for (size_t i = 0; is_done && i < part->leaves.size; i++)
        part->leaves.cells[i] = ranks[part->leaves.cells[i]];
    PyObject *result = is_done ? PyTuple_New(COLUMN_COUNT + 1) : NULL;
    for (Py_ssize_t i = 0; result && i <= COLUMN_COUNT; i++) {
        PyObject *cells = jp_vector_bytes(i < COLUMN_COUNT ? &columns[i] : &part->leaves);
        if (cells)
            PyTuple_SET_ITEM(result, i, cells);
        else
            Py_CLEAR(result);
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        jp_vector_free(&columns[i]);
    PyMem_Free(ranks);
    return result;
}

PyObject *jp_nodes_depth_first(jp_nodes *nodes, PyObject *arguments) {
    subtree part = {0};
    PyObject *leaves, *key;
    bool is_linked = PyArg_ParseTuple(arguments, "OO", &leaves, &key) &&
                     select_paths(&part, nodes, leaves) && link_children(&part);
    return release(&part, is_linked ? lay_out(&part, nodes, key) : NULL);
}

/* Sums */

/* Replaces each of the subtree's nodes but the root by `function(its number)`. */
static bool map_frames(subtree *part, const jp_nodes *nodes, PyObject *function) {
    jp_sparse known = {0};
    bool is_done = true;
    for (size_t at = 1; is_done && at < part->nodes.size; at++) {
        uint32_t *cell = &part->nodes.cells[at];
        *cell = jp_ask_once(function, &known, nodes->numbers.cells[*cell]);
        is_done = *cell != JP_FAILED;
    }
    jp_sparse_free(&known);
    return is_done;
}

PyObject *jp_nodes_path_sums(jp_nodes *nodes, PyObject *arguments) {
    subtree part = {0};
    PyObject *leaves, *amount;
    if (!PyArg_ParseTuple(arguments, "OO", &leaves, &amount) ||
        !select_paths(&part, nodes, leaves) || !map_frames(&part, nodes, amount) ||
        !(part.sums = zeros(part.nodes.size + part.leaves.size, sizeof *part.sums)))
        return release(&part, NULL);
    for (size_t at = 1; at < part.nodes.size; at++)
        part.sums[at] = part.sums[part.parents.cells[at]] + part.nodes.cells[at];
    double *of_leaves = part.sums + part.nodes.size;
    for (size_t i = 0; i < part.leaves.size; i++)
        of_leaves[i] = part.sums[part.leaves.cells[i]];
    return release(&part, bytes_of_doubles(of_leaves, part.leaves.size));
}

/* Puts each leaf's weight at its position. */
static bool add_weights(subtree *part, PyObject *weights) {
    PyObject *listed = PySequence_Tuple(weights);
    if (listed && (size_t)PyTuple_GET_SIZE(listed) != part->leaves.size)
        PyErr_SetString(PyExc_ValueError, "each leaf needs one weight");
    else if (listed)
        part->sums = zeros(part->nodes.size, sizeof *part->sums);
    for (size_t i = 0; part->sums && i < part->leaves.size && !PyErr_Occurred(); i++)
        part->sums[part->leaves.cells[i]] += PyFloat_AsDouble(PyTuple_GET_ITEM(listed, i));
    Py_XDECREF(listed);
    return !PyErr_Occurred();
}

static void sum_subtrees(subtree *part) {
    for (size_t at = part->nodes.size - 1; at; at--)
        part->sums[part->parents.cells[at]] += part->sums[at];
}

PyObject *jp_nodes_subtree_totals(jp_nodes *nodes, PyObject *arguments) {
    subtree part = {0};
    PyObject *leaves, *weights;
    double *by_node;
    if (!PyArg_ParseTuple(arguments, "OO", &leaves, &weights) ||
        !select_paths(&part, nodes, leaves) || !add_weights(&part, weights) ||
        !(by_node = zeros(nodes->parents.size, sizeof *by_node)))
        return release(&part, NULL);
    sum_subtrees(&part);
    for (size_t at = 0; at < part.nodes.size; at++)
        by_node[part.nodes.cells[at]] = part.sums[at];
    PyObject *result = bytes_of_doubles(by_node, nodes->parents.size);
    PyMem_Free(by_node);
    return release(&part, result);
}

/* A node adds its subtree to its key, unless an ancestor has that key and so has done it. */
static void add_outermost(const subtree *part, uint32_t *open_counts, double *totals) {
    const uint32_t *keys = part->nodes.cells;
    for (uint32_t at = part->first_child[0]; at;) {
        if (!open_counts[keys[at]]++)
            totals[keys[at]] += part->sums[at];
        if (part->first_child[at]) {
            at = part->first_child[at];
            continue;
        }
        for (; at && !part->next_sibling[at]; at = part->parents.cells[at])
            open_counts[keys[at]]--;
        open_counts[keys[at]] -= at != 0;
        at = part->next_sibling[at];
    }
}

PyObject *jp_nodes_totals(jp_nodes *nodes, PyObject *arguments) {
    subtree part = {0};
    PyObject *leaves, *weights, *key;
    if (!PyArg_ParseTuple(arguments, "OOO", &leaves, &weights, &key) ||
        !select_paths(&part, nodes, leaves) || !add_weights(&part, weights) ||
        !link_children(&part) || !map_frames(&part, nodes, key))
        return release(&part, NULL);
    size_t count = 1;
    for (size_t at = 1; at < part.nodes.size; at++)
        count = part.nodes.cells[at] < count ? count : (size_t)part.nodes.cells[at] + 1;
    double *own = zeros(2 * count, sizeof *own);
    uint32_t *open_counts = own ? zeros(count, sizeof *open_counts) : NULL;
    PyObject *result = NULL;
    if (open_counts) {
        for (size_t at = 1; at < part.nodes.size; at++)
            own[part.nodes.cells[at]] += part.sums[at];
        sum_subtrees(&part);
        add_outermost(&part, open_counts, own + count);
        result = bytes_of_doubles(own, 2 * count);
    }
    PyMem_Free(own);
    PyMem_Free(open_counts);
    return release(&part, result);
}
