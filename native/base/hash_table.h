/* A hash table from two words to a number other than 0. It starts zeroed. Not for handlers.
 *
 * It only remembers what a recording holds already, so forgetting is harmless: the thing is
 * written once more. When it is full it forgets everything, which bounds its memory. */
#ifndef JP_BASE_HASH_TABLE_H
#define JP_BASE_HASH_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    struct jp_table_entry *entries;
    size_t count, capacity;
} jp_table;

/* The key's number. A new key gets `number`. */
uint32_t jp_table_intern(jp_table *table, uint64_t key_a, uint64_t key_b, uint32_t number);

/* The key's number, or 0. */
uint32_t jp_table_find(const jp_table *table, uint64_t key_a, uint64_t key_b);

/* Whether the next jp_table_intern would forget everything. */
bool jp_table_is_full(const jp_table *table);

/* Leaves it zeroed, ready for use again. */
void jp_table_free(jp_table *table);

#endif
