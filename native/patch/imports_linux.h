/* Redirecting a function's calls in every library. Not for handlers. */
#ifndef JP_PATCH_IMPORTS_LINUX_H
#define JP_PATCH_IMPORTS_LINUX_H

#include <stddef.h>

#include "patch/imports.h"

/* A number that changes whenever a library is loaded. */
uint64_t jp_imports_load_count(void);

/* The function's address, if exactly one library exports it; otherwise NULL. */
void *jp_imports_only_definition(const char *name);

/* Redirects the slots that lead to an import's original, which the caller has set unless it is to
 * be passed over, and those not bound yet. The library that holds the original is left alone.
 * It does nothing and returns false unless the load count is still this one. It waits for any
 * dlopen that is under way. */
bool jp_imports_redirect_everywhere(const jp_import *imports, size_t count, uint64_t load_count);

#endif
