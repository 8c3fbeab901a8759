/* The loader's list of libraries. Not for handlers. */
#ifndef JP_OS_LOADER_LINUX_H
#define JP_OS_LOADER_LINUX_H

#include <link.h>

#include "os/os.h"

/* dl_iterate_phdr under JP_LOCK_LIBRARIES, which keeps a fork from copying the loader's own lock
 * while that is held. No library is unmapped meanwhile. Returns what the last visit did. */
static inline int jp_os_visit_libraries(int (*visit)(struct dl_phdr_info *, size_t, void *data),
                                        void *data) {
    jp_os_lock(JP_LOCK_LIBRARIES);
    int result = dl_iterate_phdr(visit, data);
    jp_os_unlock(JP_LOCK_LIBRARIES);
    return result;
}

#endif
