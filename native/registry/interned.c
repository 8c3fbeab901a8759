/* A table that only grows, and takes no lock. An id follows from the name and the place, so equal
 * functions share one however often they are loaded, and it holds in every recording. */
#include "registry/interned.h"

#include <stdatomic.h>

#include "base/bytes.h"
#include "os/os.h"

enum { SLOTS = 1 << 18, MOST_PROBES = 64, ARENA_BYTES = 16 << 20, LONGEST_TEXT = 4096 };

typedef struct {
    uint64_t id;
    jp_function function;
    char text[];
} entry;

typedef struct {
    const entry *_Atomic slots[SLOTS]; /* filling one publishes its entry */
    _Atomic size_t used;               /* orders nothing */
    _Alignas(entry) uint8_t arena[ARENA_BYTES];
} table;

static table *_Atomic interned;

bool jp_interned_prepare(void) {
    table *none = NULL, *fresh = interned ? NULL : jp_pages_map(sizeof *fresh);
    if (fresh && !atomic_compare_exchange_strong(&interned, &none, fresh))
        jp_pages_unmap(fresh, sizeof *fresh);
    return interned != NULL;
}

/* The id's slot, or else the empty one that it would take, or else NULL. */
static const entry *_Atomic *slot_for(table *table, uint64_t id) {
    for (size_t probe = 0; table && probe < MOST_PROBES; probe++) {
        const entry *_Atomic *slot = &table->slots[(id + probe) % SLOTS];
        const entry *found = *slot;
        if (!found || found->id == id)
            return slot;
    }
    return NULL;
}

const jp_function *jp_interned_find(uint64_t id) {
    const entry *_Atomic *slot = slot_for(interned, id);
    const entry *found = slot ? *slot : NULL;
    return found && found->id == id ? &found->function : NULL;
}

uint64_t jitprof_intern_function(const char *name, const char *file, int line) {
    table *table = interned;
    if (!table || !name || !*name || line < 0)
        return 0;
    size_t name_size = strnlen(name, LONGEST_TEXT),
           file_size = file ? strnlen(file, LONGEST_TEXT) : 0;
    uint64_t id = jp_content_id(jp_hash(jp_hash((uint64_t)line, name, name_size), file, file_size));
    if (jp_interned_find(id))
        return id;
    size_t size = (sizeof(entry) + name_size + file_size + 2 + 7) & ~(size_t)7;
    size_t at = atomic_fetch_add_explicit(&table->used, size, memory_order_relaxed);
    if (at > ARENA_BYTES - size)
        return 0;
    entry *added = (entry *)(table->arena + at);
    char *file_copy = added->text + name_size + 1; /* the arena starts zeroed */
    jp_put_raw((uint8_t *)added->text, name, name_size);
    jp_put_raw((uint8_t *)file_copy, file, file_size);
    added->id = id;
    added->function = (jp_function){added->text, file_size ? file_copy : NULL, line};
    for (const entry *_Atomic *slot; (slot = slot_for(table, id));) {
        const entry *found = NULL;
        if (atomic_compare_exchange_strong(slot, &found, added) || found->id == id)
            return id;
    }
    return 0;
}
