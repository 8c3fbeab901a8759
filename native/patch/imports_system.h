/* Between imports.c and each platform. */
#ifndef JP_PATCH_IMPORTS_SYSTEM_H
#define JP_PATCH_IMPORTS_SYSTEM_H

#include <stddef.h>

#include "patch/imports.h"

typedef struct {
    jp_import *import;
    bool is_undoing;
    size_t slots, failures; /* the platform counts these */
} jp_import_change;

/* The platform's. It swaps each slot through which the library at `address` calls the import. It
 * holds JP_LOCK_LIBRARIES while a slot's page is made writable. */
void jp_import_change_slots(uintptr_t address, jp_import_change *change);

/* The slot must be writable. One that is not bound leads to a stub in its own library, which would
 * overwrite the hook. */
bool jp_import_swap(const jp_import_change *change, void **slot, bool is_bound);

#endif
