#include "base/hash_table.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/pages.h"

struct jp_table_entry {
    uint64_t key_a, key_b;
    uint32_t number;
};

/* 48 MB, for 1.5 million keys. If a program's usual stacks did not fit, they would be written
 * again and again. */
enum { SMALLEST_CAPACITY = 1 << 8, LARGEST_CAPACITY = 1 << 21 };

static struct jp_table_entry *slot_for(const jp_table *table, uint64_t key_a, uint64_t key_b) {
    for (size_t slot = jp_mix(key_a * 0x9e3779b97f4a7c15u + key_b);; slot++) {
        struct jp_table_entry *entry = &table->entries[slot & (table->capacity - 1)];
        if (!entry->number || (entry->key_a == key_a && entry->key_b == key_b))
            return entry;
    }
}

/* Large ones come straight from the system: malloc would keep those that a table has outgrown. */
static bool is_large(size_t capacity) {
    return capacity > 1 << 12;
}

static struct jp_table_entry *new_entries(size_t capacity) {
    size_t size = capacity * sizeof(struct jp_table_entry);
    return is_large(capacity) ? jp_pages_map(size) : calloc(1, size);
}

static void make_room(jp_table *table) {
    jp_table larger = {.count = table->count};
    larger.capacity = table->capacity ? table->capacity * 2 : SMALLEST_CAPACITY;
    if (larger.capacity <= LARGEST_CAPACITY)
        larger.entries = new_entries(larger.capacity);
    for (size_t i = 0; larger.entries && i < table->capacity; i++) {
        const struct jp_table_entry *entry = &table->entries[i];
        if (entry->number)
            *slot_for(&larger, entry->key_a, entry->key_b) = *entry;
    }
    jp_table_free(table);
    if (larger.entries)
        *table = larger;
}

static bool is_crowded(const jp_table *table) {
    return table->count >= table->capacity / 4 * 3;
}

bool jp_table_is_full(const jp_table *table) {
    return table->capacity == LARGEST_CAPACITY && is_crowded(table);
}

uint32_t jp_table_intern(jp_table *table, uint64_t key_a, uint64_t key_b, uint32_t number) {
    if (is_crowded(table))
        make_room(table);
    if (!table->entries)
        return number;
    struct jp_table_entry *entry = slot_for(table, key_a, key_b);
    if (!entry->number) {
        *entry = (struct jp_table_entry){key_a, key_b, number};
        table->count++;
    }
    return entry->number;
}

uint32_t jp_table_find(const jp_table *table, uint64_t key_a, uint64_t key_b) {
    return table->entries ? slot_for(table, key_a, key_b)->number : 0;
}

void jp_table_free(jp_table *table) {
    if (is_large(table->capacity))
        jp_pages_unmap(table->entries, table->capacity * sizeof *table->entries);
    else
        free(table->entries);
    *table = (jp_table){0};
}
