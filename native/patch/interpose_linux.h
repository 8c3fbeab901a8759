/* Redirecting a function's calls in every library. It is never undone, so a hook must pass calls on
 * unchanged whenever it has nothing to do. The library that defines the function is left alone. Not
 * for handlers. */
#ifndef JP_PATCH_INTERPOSE_LINUX_H
#define JP_PATCH_INTERPOSE_LINUX_H

#include <stddef.h>

#include "patch/imports.h"

enum jp_interposed {
    JP_INTERPOSED,
    JP_INTERPOSED_SO_FAR, /* a library was being loaded, and needs another call */
    JP_NOT_INTERPOSED,    /* the system refuses */
};

/* The two below share one pass, but neither can stand in for the other. Only the C library is sure
 * to stay loaded under changed symbols, and only the first is for the worker, which must not wait
 * for the loader. */

/* For functions of the C library. It also serves libraries that are loaded later, and dlsym, but
 * not the core. It fills in each `original`, and skips a function that this C library lacks. */
enum jp_interposed jp_interpose(jp_import *imports, size_t count);

/* For functions of any library, in the libraries that are loaded now. The caller has set each
 * `original`, or left it NULL to skip that import. It waits for any dlopen that is under way, and
 * then does nothing and returns false unless the load count is still this one. */
bool jp_imports_redirect_everywhere(const jp_import *imports, size_t count, uint64_t load_count);

/* A number that changes whenever a library is loaded. */
uint64_t jp_imports_load_count(void);

/* The function's address, if exactly one library exports it; otherwise NULL. */
void *jp_imports_only_definition(const char *name);

#endif
