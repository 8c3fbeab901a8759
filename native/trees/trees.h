/* The module `jitprof._trees`: the loops over a call tree's nodes. It knows a frame only by its
 * number, and asks Python what to do once for each. jitprof/_trees.pyi describes its functions.
 *
 * Any call into Python may add nodes, which moves their cells, so no pointer is kept across one. */
#ifndef JP_TREES_TREES_H
#define JP_TREES_TREES_H

#include "trees/containers.h"

enum { JP_ROOT = 0 };

/* In the place of a node or a number, when an exception has been set. */
#define JP_FAILED UINT32_MAX

typedef struct {
    PyObject base;
    jp_vector parents, numbers; /* a parent is below its child, but for the root's, which is 0 */
    /* Most nodes are only children, and so never get into the hash table. */
    jp_sparse first_children;
    jp_pairs other_children;
} jp_nodes;

extern PyTypeObject *jp_nodes_type, *jp_column_type;
extern PyType_Spec jp_nodes_spec, jp_column_spec;

/* Without a GIL, one critical section for the whole module stands in for it. */
#ifdef Py_GIL_DISABLED
#define JP_RETURN_LOCKED(call)                                                                     \
    PyObject *result;                                                                              \
    Py_BEGIN_CRITICAL_SECTION(jp_nodes_type);                                                      \
    result = call;                                                                                 \
    Py_END_CRITICAL_SECTION();                                                                     \
    return result
#else
#define JP_RETURN_LOCKED(call) return call
#endif

/* The node for a frame's number below `parent`, which is added if it is new. */
uint32_t jp_nodes_child(jp_nodes *nodes, uint32_t parent, uint32_t number);

/* A Python int, which must be from 0 to below `end`. */
uint32_t jp_number_below(PyObject *number, size_t end);

/* `function(number)`, a number itself, which is called only once for each number in `known`. */
uint32_t jp_ask_once(PyObject *function, jp_sparse *known, uint32_t number);

/* `table[number]`, as a new reference. */
PyObject *jp_table_item(PyObject *table, uint32_t number);

/* The methods of `Nodes` that other files define. Each takes a tuple of arguments. */
typedef PyObject *jp_nodes_method(jp_nodes *nodes, PyObject *arguments);
jp_nodes_method jp_nodes_parents, jp_nodes_mapped, jp_nodes_innermost, jp_nodes_transduce;
jp_nodes_method jp_nodes_depth_first, jp_nodes_path_sums;
jp_nodes_method jp_nodes_subtree_totals, jp_nodes_totals;

#endif
