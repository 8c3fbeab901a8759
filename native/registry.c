#include "registry.h"

#include <errno.h>
#include <stdlib.h>

#include "os.h"
#include "range_index.h"

static jp_range_index libraries, registered;

/* Bumped after the index changes, so a reader that sees the new stamp sees the new index. */
static _Atomic uint64_t changes[JP_LIFETIME_COUNT];

/* Readers count themselves on the current side. A writer turns new readers to the other side and
 * waits for this one to empty, so a steady stream of them cannot starve it. */
static _Atomic unsigned side, readers[2];

/* Under JP_LOCK_REGISTRY. */
static jp_region *retired;
static bool is_held;

unsigned jp_registry_enter(void) {
    unsigned ticket = atomic_load(&side) & 1;
    atomic_fetch_add(&readers[ticket], 1);
    return ticket;
}

void jp_registry_leave(unsigned ticket) {
    atomic_fetch_sub(&readers[ticket], 1);
}

static void await_readers(void) {
    /* Both sides: a reader may have read `side` long before it counted itself. */
    for (int turn = 0; turn < 2; turn++) {
        unsigned old = atomic_fetch_add(&side, 1) & 1;
        /* A write, not a load: a reader that counts itself later then sees every earlier removal.
         */
        while (atomic_fetch_add(&readers[old], 0) != 0)
            jp_os_yield();
    }
}

void jp_registry_await_readers(void) {
    jp_os_lock(JP_LOCK_REGISTRY);
    await_readers();
    jp_os_unlock(JP_LOCK_REGISTRY);
}

const jp_region *jp_registry_find(uintptr_t address) {
    const jp_region *region = jp_range_find(&registered, address, address + 1);
    return region ? region : jp_range_find(&libraries, address, address + 1);
}

uint64_t jp_registry_stamp(enum jp_lifetime lifetime) {
    return (atomic_load(&changes[lifetime]) + 1) * JP_STAMP_STEP + lifetime;
}

static jp_range_index *index_of(const jp_region *region) {
    return region->lifetime == JP_REGISTERED ? &registered : &libraries;
}

int jp_registry_add(jp_region *region) {
    int error = 0;
    jp_os_lock(JP_LOCK_REGISTRY);
    if (jp_range_find(index_of(region), region->start, region->end)) {
        error = EEXIST;
    } else if (!jp_range_insert(index_of(region), region)) {
        error = ENOMEM;
    } else if (region->lifetime == JP_REGISTERED &&
               jp_range_find(&libraries, region->start, region->end)) {
        atomic_fetch_add(&changes[JP_PERMANENT], 1);
        atomic_fetch_add(&changes[JP_UNLOADABLE], 1);
    }
    jp_os_unlock(JP_LOCK_REGISTRY);
    if (error)
        jp_region_free(region);
    return error;
}

static jp_region *take_retired(void) {
    jp_region *taken = retired;
    retired = NULL;
    if (taken)
        await_readers();
    return taken;
}

static void unlock_and_free_unless_held(void) {
    jp_region *taken = is_held ? NULL : take_retired();
    jp_os_unlock(JP_LOCK_REGISTRY);
    jp_registry_free_retired(taken);
}

void jp_registry_remove(jp_region *region) {
    jp_os_lock(JP_LOCK_REGISTRY);
    region->retired_node = jp_range_remove(index_of(region), region);
    atomic_fetch_add(&changes[region->lifetime], 1);
    region->next_retired = retired;
    retired = region;
    unlock_and_free_unless_held();
}

void jp_registry_hold(bool held) {
    jp_os_lock(JP_LOCK_REGISTRY);
    is_held = held;
    unlock_and_free_unless_held();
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

/* The readers and the recorder were threads of the parent. */
static void forget_other_threads(void) {
    atomic_store(&readers[0], 0);
    atomic_store(&readers[1], 0);
    is_held = false;
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    jp_os_on_fork(forget_other_threads);
}
