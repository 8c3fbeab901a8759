/* Putting a function of ours in the place of one of the C library's, for every library that is
 * loaded now or later, and for dlsym. It is never undone, so a hook must pass calls on unchanged
 * whenever it has nothing to do. The calls of the core and of the C library itself are left alone.
 */
#ifndef JP_PATCH_INTERPOSE_LINUX_H
#define JP_PATCH_INTERPOSE_LINUX_H

#include <stddef.h>

#include "patch/imports.h"

enum jp_interposed {
    JP_INTERPOSED,
    JP_INTERPOSED_SO_FAR, /* a library was being loaded, and needs another call */
    JP_NOT_INTERPOSED,    /* the system refuses */
};

/* It fills in each `original`. A function that this C library lacks is skipped. Not for handlers.
 */
enum jp_interposed jp_interpose(jp_import *imports, size_t count);

#endif
