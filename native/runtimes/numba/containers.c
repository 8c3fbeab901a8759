/* Hooks for Numba's typed containers, whose storage its `_helperlib` takes from plain malloc. Only
 * that library's calls are redirected. Blocks are unchanged, so they may outlive the hooks. */
#include "runtimes/numba/containers.h"

#include "heap/heap.h"
#include "patch/imports.h"
#include "recorder/alloc_totals.h"

/* Frees are followed first and last, so that no sampled block's is missed. */
enum { FREE, REALLOC, MALLOC, IMPORTS };

static jp_import imports[IMPORTS];
static _Atomic uintptr_t library; /* orders nothing */

static void *storage_malloc(size_t size) {
    void *(*inner)(size_t) = imports[MALLOC].original;
    jp_hook_enter();
    return jp_hook_leave(JP_HEAP_NUMBA, inner(size), size, JP_CALLERS_SP);
}

static void *inner_realloc(void *context, void *block, size_t size) {
    (void)context;
    void *(*inner)(void *, size_t) = imports[REALLOC].original;
    return inner(block, size);
}

static void *storage_realloc(void *block, size_t size) {
    if (size == 0) /* as for a list that is emptied: it frees, and its NULL is no failure */
        jp_hook_free(block);
    return jp_hook_realloc(JP_HEAP_NUMBA, inner_realloc, NULL, block, size, JP_CALLERS_SP);
}

static void storage_free(void *block) {
    void (*inner)(void *) = imports[FREE].original;
    jp_hook_free(block);
    inner(block);
}

static jp_import imports[IMPORTS] = {
    [FREE] = {.name = "free", .hook = storage_free},
    [REALLOC] = {.name = "realloc", .hook = storage_realloc},
    [MALLOC] = {.name = "malloc", .hook = storage_malloc},
};

bool jp_numba_containers_hook(uintptr_t address) {
    atomic_store(&library, address);
    for (int each = 0; each < IMPORTS; each++)
        if (!jp_import_redirect(address, &imports[each]))
            return false;
    return true;
}

void jp_numba_containers_unhook(void) {
    uintptr_t address = atomic_exchange(&library, 0);
    for (int each = IMPORTS; address && each-- > 0;)
        jp_import_restore(address, &imports[each]);
}

void jp_heap_locate_numba(uintptr_t address) {
    jp_alloc_totals_claim_raw(JP_HEAP_NUMBA, address);
}
