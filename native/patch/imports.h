/* Redirecting the calls that one library makes to others. */
#ifndef JP_PATCH_IMPORTS_H
#define JP_PATCH_IMPORTS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/platform.h"

typedef struct {
    const char *name;
    void *hook;
    void *original; /* set once, before the hook can be called */
} jp_import;

/* Both act on the library that holds `address`, and may be called twice over, while other threads
 * run in it. Not for handlers. The first fails if the library does not import the function, has
 * not bound it yet, or has had it redirected by another tool since an earlier call. */
JP_EXPORT bool jp_import_redirect(uintptr_t address, jp_import *import);
JP_EXPORT void jp_import_restore(uintptr_t address, jp_import *import);

#endif
