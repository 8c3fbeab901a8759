#include "registry/registry.h"

#include <errno.h>
#include <stdlib.h>

#include "os/fork.h"
#include "os/os.h"
#include "registry/range_index.h"

static struct {
    jp_range_index layers[JP_LAYER_COUNT];
    /* Bumped after the index changes, so a reader that sees the new stamp sees the new index. */
    _Atomic uint64_t changes[JP_LIFETIME_COUNT];
    jp_region *retired; /* under JP_LOCK_REGISTRY */
} registry;

/* The readers and the recorder are threads that a forked child does not have. */
static struct {
    /* Readers count themselves on the current side, which orders their reads before any free. A
     * writer sends new ones to the other side and waits for this one to empty, so they cannot
     * starve it. */
    _Atomic unsigned side, count[2];
    bool is_held; /* under JP_LOCK_REGISTRY */
} readers;
JP_ZERO_ON_FORK(readers);

unsigned jp_registry_enter(void) {
    unsigned ticket = atomic_load(&readers.side) & 1;
    atomic_fetch_add(&readers.count[ticket], 1);
    return ticket;
}

void jp_registry_leave(unsigned ticket) {
    atomic_fetch_sub(&readers.count[ticket], 1);
}

static void await_readers(void) {
    /* Both sides: a reader may have read `side` long before it counted itself. */
    for (int pass = 0; pass < 2; pass++) {
        unsigned old = atomic_fetch_add(&readers.side, 1) & 1;
        /* A write, not a load: a reader that counts itself later then sees every earlier removal.
         */
        while (atomic_fetch_add(&readers.count[old], 0) != 0)
            jp_os_yield();
    }
}

void jp_registry_await_readers(void) {
    jp_os_lock(JP_LOCK_REGISTRY);
    await_readers();
    jp_os_unlock(JP_LOCK_REGISTRY);
}

static const jp_region *find_from(enum jp_layer layer, uintptr_t start, uintptr_t end) {
    const jp_region *region = NULL;
    for (; !region && layer < JP_LAYER_COUNT; layer++)
        region = jp_range_find(&registry.layers[layer], start, end);
    return region;
}

const jp_region *jp_registry_find(uintptr_t address) {
    return find_from(0, address, address + 1);
}

const jp_region *jp_registry_find_under(const jp_region *region, uintptr_t address) {
    return find_from(region->layer + 1, address, address + 1);
}

jp_region *jp_registry_find_in(enum jp_layer layer, uintptr_t start, uintptr_t end) {
    return jp_range_find(&registry.layers[layer], start, end);
}

uint64_t jp_registry_stamp(enum jp_lifetime lifetime) {
    return (atomic_load(&registry.changes[lifetime]) + 1) * JP_STAMP_STEP + lifetime;
}

static jp_region *take_retired(void) {
    jp_region *taken = registry.retired;
    registry.retired = NULL;
    if (taken)
        await_readers();
    return taken;
}

static void unlock_and_free_unless_held(void) {
    jp_region *taken = readers.is_held ? NULL : take_retired();
    jp_os_unlock(JP_LOCK_REGISTRY);
    jp_registry_free_retired(taken);
}

static void retire(jp_region *region) {
    region->retired_node = jp_range_remove(&registry.layers[region->layer], region);
    atomic_fetch_add(&registry.changes[region->lifetime], 1);
    region->next_retired = registry.retired;
    registry.retired = region;
}

static bool overlaps_another(const jp_region *region, const jp_region *old) {
    jp_range_index *index = &registry.layers[region->layer];
    const jp_region *first = jp_range_find(index, region->start, region->end);
    return first && (first != old ||
                     (old->end < region->end && jp_range_find(index, old->end, region->end)));
}

int jp_registry_replace(jp_region *old, jp_region *region) {
    jp_range_node *node = jp_range_node_for(region);
    jp_os_lock(JP_LOCK_REGISTRY);
    int error = !node ? ENOMEM : overlaps_another(region, old) ? EEXIST : 0;
    if (!error) {
        if (old)
            retire(old);
        jp_range_insert(&registry.layers[region->layer], node);
        bool hides_others = find_from(region->layer + 1, region->start, region->end);
        for (int lifetime = 0; hides_others && lifetime < JP_LIFETIME_COUNT; lifetime++)
            atomic_fetch_add(&registry.changes[lifetime], 1);
    }
    unlock_and_free_unless_held();
    if (error) {
        free(node);
        jp_region_free(region);
    }
    return error;
}

void jp_registry_remove(jp_region *region) {
    jp_os_lock(JP_LOCK_REGISTRY);
    retire(region);
    unlock_and_free_unless_held();
}

void jp_registry_hold(bool held) {
    jp_os_lock(JP_LOCK_REGISTRY);
    readers.is_held = held;
    unlock_and_free_unless_held();
}

bool jp_registry_is_held(void) {
    jp_os_lock(JP_LOCK_REGISTRY);
    bool held = readers.is_held;
    jp_os_unlock(JP_LOCK_REGISTRY);
    return held;
}

jp_region *jp_registry_take_retired(void) {
    jp_os_lock(JP_LOCK_REGISTRY);
    jp_region *taken = take_retired();
    jp_os_unlock(JP_LOCK_REGISTRY);
    return taken;
}

void jp_registry_free_retired(jp_region *region) {
    while (region) {
        jp_region *next = region->next_retired;
        free(region->retired_node);
        jp_region_free(region);
        region = next;
    }
}
