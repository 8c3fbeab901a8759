/* The containers of 32-bit numbers that trees are made of. Each starts zeroed. A function that
 * returns false has run out of memory, and has set Python's exception. */
#ifndef JP_TREES_CONTAINERS_H
#define JP_TREES_CONTAINERS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>

#include "base/bytes.h"
#include "base/platform.h"

typedef struct {
    uint32_t *cells;
    size_t size, capacity;
} jp_vector;

bool jp_vector_grow(jp_vector *vector);
void jp_vector_free(jp_vector *vector);

/* A new `bytes` object with the cells. */
PyObject *jp_vector_bytes(const jp_vector *vector);

static inline bool jp_vector_push(jp_vector *vector, uint32_t cell) {
    if (vector->size == vector->capacity && !jp_vector_grow(vector))
        return false;
    vector->cells[vector->size++] = cell;
    return true;
}

/* An endless array of zeros that takes memory only near the cells that were set. */
typedef struct {
    uint32_t **blocks;
    size_t count;
} jp_sparse;

enum { JP_SPARSE_BLOCK = 1024 };

bool jp_sparse_add_block(jp_sparse *array, size_t block);
void jp_sparse_free(jp_sparse *array);

static inline uint32_t jp_sparse_get(const jp_sparse *array, uint32_t index) {
    size_t block = index / JP_SPARSE_BLOCK;
    bool exists = block < array->count && array->blocks[block];
    return exists ? array->blocks[block][index % JP_SPARSE_BLOCK] : 0;
}

static inline bool jp_sparse_set(jp_sparse *array, uint32_t index, uint32_t cell) {
    size_t block = index / JP_SPARSE_BLOCK;
    if (block >= array->count || !array->blocks[block]) {
        if (!cell)
            return true;
        if (!jp_sparse_add_block(array, block))
            return false;
    }
    array->blocks[block][index % JP_SPARSE_BLOCK] = cell;
    return true;
}

/* A hash table from pairs of numbers to numbers other than 0. */
typedef struct {
    struct jp_pair_slot {
        uint32_t first, second, value;
    } *slots;
    size_t size, capacity;
} jp_pairs;

/* The pair must not be in the table. */
bool jp_pairs_add(jp_pairs *table, uint32_t first, uint32_t second, uint32_t value);
void jp_pairs_free(jp_pairs *table);

/* The pair's slot, or the empty one that it would take. The table must have a capacity. */
static inline struct jp_pair_slot *jp_pairs_slot(const jp_pairs *table, uint32_t first,
                                                 uint32_t second) {
    for (size_t at = (size_t)jp_mix((uint64_t)first << 32 | second);; at++) {
        struct jp_pair_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->value || (slot->first == first && slot->second == second))
            return slot;
    }
}

/* 0 if the pair is not in the table. */
static inline uint32_t jp_pairs_get(const jp_pairs *table, uint32_t first, uint32_t second) {
    return table->capacity ? jp_pairs_slot(table, first, second)->value : 0;
}

#endif
