#include "patch/imports_system.h"

#include "base/publish.h"

static bool replace(void **slot, void *old, void *new) {
    return atomic_compare_exchange_strong((void *_Atomic *)slot, &old, new);
}

bool jp_import_swap(const jp_import_change *change, void **slot, bool is_bound) {
    jp_import *import = change->import;
    if (change->is_undoing)
        return replace(slot, import->hook, import->original);
    void *now = atomic_load((void *_Atomic *)slot);
    if (!import->original && is_bound) {
        import->original = now;
        jp_publish_for_hook();
    }
    return now == import->hook ||
           (import->original && replace(slot, import->original, import->hook));
}

bool jp_import_redirect(uintptr_t address, jp_import *import) {
    jp_import_change change = {.import = import};
    jp_import_change_slots(address, &change);
    return change.slots && !change.failures;
}

void jp_import_restore(uintptr_t address, jp_import *import) {
    jp_import_change_slots(address, &(jp_import_change){.import = import, .is_undoing = true});
}
