#include "trees/containers.h"

static bool out_of_memory(void) {
    PyErr_NoMemory();
    return false;
}

bool jp_vector_grow(jp_vector *vector) {
    /* So an index always fits in a cell, with room for the values that mean "none". */
    size_t capacity = 2 * vector->capacity + 64;
    uint32_t *cells =
        capacity < UINT32_MAX ? PyMem_Realloc(vector->cells, capacity * sizeof *cells) : NULL;
    if (!cells)
        return out_of_memory();
    *vector = (jp_vector){cells, vector->size, capacity};
    return true;
}

void jp_vector_free(jp_vector *vector) {
    PyMem_Free(vector->cells);
    *vector = (jp_vector){0};
}

PyObject *jp_vector_bytes(const jp_vector *vector) {
    size_t size = vector->size * sizeof *vector->cells;
    return PyBytes_FromStringAndSize((const char *)vector->cells, (Py_ssize_t)size);
}

bool jp_sparse_add_block(jp_sparse *array, size_t block) {
    if (block >= array->count) {
        size_t count = 2 * block + 1;
        uint32_t **blocks = PyMem_Realloc(array->blocks, count * sizeof *blocks);
        if (!blocks)
            return out_of_memory();
        memset(blocks + array->count, 0, (count - array->count) * sizeof *blocks);
        *array = (jp_sparse){blocks, count};
    }
    array->blocks[block] = PyMem_Calloc(JP_SPARSE_BLOCK, sizeof **array->blocks);
    return array->blocks[block] || out_of_memory();
}

void jp_sparse_free(jp_sparse *array) {
    for (size_t block = 0; block < array->count; block++)
        PyMem_Free(array->blocks[block]);
    PyMem_Free(array->blocks);
    *array = (jp_sparse){0};
}

static bool grow(jp_pairs *table) {
    size_t capacity = table->capacity ? 2 * table->capacity : 16;
    jp_pairs larger = {PyMem_Calloc(capacity, sizeof *table->slots), table->size, capacity};
    if (!larger.slots)
        return out_of_memory();
    for (size_t at = 0; at < table->capacity; at++) {
        struct jp_pair_slot old = table->slots[at];
        if (old.value)
            *jp_pairs_slot(&larger, old.first, old.second) = old;
    }
    jp_pairs_free(table);
    *table = larger;
    return true;
}

bool jp_pairs_add(jp_pairs *table, uint32_t first, uint32_t second, uint32_t value) {
    if (2 * table->size >= table->capacity && !grow(table))
        return false;
    *jp_pairs_slot(table, first, second) = (struct jp_pair_slot){first, second, value};
    table->size++;
    return true;
}

void jp_pairs_free(jp_pairs *table) {
    PyMem_Free(table->slots);
    *table = (jp_pairs){0};
}
